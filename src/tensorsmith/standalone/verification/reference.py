"""What the operators should give, in plain NumPy. Images are NHWC and filters OHWI."""

import numpy as np

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401


def windows(x, size, stride=1, same=True, dilation=1, fill=0.0):
    # type: (Any, int, int, bool, int, float) -> list[Any]
    """For each filter position, row by row, the input pixel it meets at every output pixel."""
    span = (size - 1) * dilation + 1
    if same:
        totals = [max((-(-n // stride) - 1) * stride + span - n, 0) for n in x.shape[1:3]]
        padding = [(0, 0)] + [(total // 2, total - total // 2) for total in totals] + [(0, 0)]
        x = np.pad(x, padding, mode="constant", constant_values=fill)
    rows, columns = x.shape[1] - span + 1, x.shape[2] - span + 1
    starts = range(0, span, dilation)
    return [x[:, i : i + rows : stride, j : j + columns : stride] for i in starts for j in starts]


def conv(x, filters, stride=1, same=True, dilation=1):
    # type: (Any, Any, int, bool, int) -> Any
    """A convolution."""
    patches = np.concatenate(windows(x, filters.shape[1], stride, same, dilation), axis=3)
    return np.tensordot(patches, filters.reshape(len(filters), -1), axes=(3, 1))


def depthwise(x, filters, stride=1):
    # type: (Any, Any, int) -> Any
    """A depthwise convolution; ``filters`` is 1 x H x W x (channels x multiplier)."""
    x = np.repeat(x, filters.shape[3] // x.shape[3], axis=3)
    taps = filters.reshape(-1, filters.shape[3])
    return sum(view * tap for view, tap in zip(windows(x, filters.shape[1], stride), taps))


def transpose_conv(x, filters, stride):
    # type: (Any, Any, int) -> Any
    """A transposed convolution without padding."""
    size = filters.shape[1]
    rows, columns = ((n - 1) * stride + 1 for n in x.shape[1:3])
    out = np.zeros((len(x), rows + size - 1, columns + size - 1, len(filters)))
    for i in range(size):
        for j in range(size):
            out[:, i : i + rows : stride, j : j + columns : stride] += x.dot(filters[:, i, j].T)
    return out


def resize(x, size, align_corners):
    # type: (Any, tuple[int, int], bool) -> Any
    """Bilinear resizing, with aligned corners or else half-pixel centres."""
    for axis, new in zip((1, 2), size):
        old, steps = x.shape[axis], np.arange(new)
        at = steps * (old - 1) / (new - 1) if align_corners else (steps + 0.5) * old / new - 0.5
        weights = np.maximum(0, 1 - abs(np.clip(at, 0, old - 1)[:, None] - np.arange(old)))
        x = np.moveaxis(np.tensordot(weights, x, axes=(1, axis)), 0, axis)
    return x


def softmax(x):
    # type: (Any) -> Any
    """Softmax over the last axis."""
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def mismatch(got, expected, tolerance):
    # type: (Any, Any, float) -> str
    """How ``got`` differs from ``expected`` by more than ``tolerance``; empty if it does not."""
    got, expected = np.asarray(got, np.float64), np.asarray(expected, np.float64)
    if got.shape != expected.shape:
        return "the result has shape %s, not %s" % (got.shape, expected.shape)
    if not np.isfinite(got).all():
        return "the result holds NaN or infinity"
    error = abs(got - expected).max()
    if error <= tolerance:
        return ""
    return "the result is off by %.3g, where %.3g is allowed" % (error, tolerance)
