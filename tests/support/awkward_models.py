"""Seeded models that reach the corners of tensorsmith's changes to XNNPACK."""

import random

import numpy as np

from tensorsmith.standalone.verification import fusions, layers, reference
from tensorsmith.standalone.verification.flatbuffer import Table, byte
from tensorsmith.standalone.verification.graph import Graph


def depthwise(g, chance):
    """Whole and partial blocks of channels, and rows longer than one run of pixels."""
    channels = chance.choice([1, 15, 16, 17, 31, 32, 33, 64, 100])
    x = g.input(chance.randint(1, 2), chance.randint(1, 6), chance.choice([1, 7, 32, 33, 70]), channels)
    size, stride = chance.randint(2, 5), chance.randint(1, 2)
    return layers.depthwise(g, x, size, stride, chance.choice([layers.NONE, layers.RELU6]))


def large_product(g, chance):
    """More than 1 MB of weights, with rows and columns that fill no kernel."""
    columns = chance.randint(1050, 1200)
    if size := chance.choice([0, 1, 3]):
        return layers.conv(g, g.input(1, 5, chance.randint(3, 9), 1031 // size**2), columns, size)
    return layers.dense(g, g.input(chance.randint(2, 40), 1031), columns)


def batch_product(g, chance):
    """Operands of different ranks, broadcast either way; the second may be constant or transposed."""
    batch = [chance.randint(2, 3) for _ in range(3)]
    left, right = ([chance.choice([1, n]) for n in batch][chance.randint(0, 3) :] for _ in range(2))
    rows, depth, columns = (chance.choice([1, 5, 37]) for _ in range(3))
    transpose = chance.random() < 0.5
    a, shape = g.input(*left, rows, depth), (*right, *((columns, depth) if transpose else (depth, columns)))
    b = g.constant(g.random.uniform(-1, 1, shape)) if chance.random() < 0.5 else g.input(*shape)
    return layers.matmul(g, a, b, transpose=transpose)


def mean_of_features(g, chance):
    x = g.input(*(chance.choice([1, 3, 5]) for _ in range(chance.choice([1, 2, 4]))), chance.choice([1, 67]))
    axis = chance.choice([-1, x.value.ndim - 1])
    mean = layers.reduce(g, "MEAN", layers.unary(g, "GELU", x), (axis,), keep=chance.random() < 0.5)
    return layers.binary(g, "MUL", mean, mean)


def extreme_root(g, chance):
    """An estimate that is then refined turns 0, infinity and the largest numbers into NaN or worse."""
    extreme = np.full(37, chance.choice([0.0, 3e38, np.inf]))
    x = layers.binary(g, "MAXIMUM", g.input(37), g.constant(extreme))
    x = layers.binary(g, "MINIMUM", x, g.constant(extreme))
    with np.errstate(divide="ignore"):
        return layers.unary(g, chance.choice(["SQRT", "RSQRT"]), x)


def _tail(g, chance, y):
    """What may follow a layer, each part by chance. A result that is also an output must not be fused away."""
    outputs = []
    if g.quantized:
        return [y]
    if chance.random() < 0.6:
        *outer, channels = y.value.shape
        residual = g.input(*outer, chance.choice([channels, chance.randint(1, channels)]))
        if residual.value.shape != y.value.shape:
            residual = fusions.widened(g, residual, channels)
        y = layers.binary(
            g, "ADD", *chance.sample([y, residual], 2), chance.choice([layers.NONE, layers.RELU])
        )
    steps = [
        fusions.prelu,
        fusions.leaky_relu,
        fusions.swish,
        lambda g, x: layers.binary(g, "MAXIMUM", x, g.constant(np.array([chance.uniform(-1, 1)]))),
        lambda g, x: layers.binary(g, "MINIMUM", g.constant(np.array([chance.uniform(-1, 1)])), x),
        lambda g, x: layers.unary(g, chance.choice(["HARD_SWISH", "LOGISTIC", "TANH", "GELU", "RELU6"]), x),
    ]
    for step in chance.sample(steps, chance.randint(0, 3)):
        if chance.random() < 0.15:
            outputs.append(y)
        y = step(g, y)
    return [*outputs, y]


def fused_convolution(g, chance):
    """Both kinds of product, every width of panel, and images that fill no tile."""
    size, dilation, same = chance.choice([1, 1, 2, 3, 5]), chance.choice([1, 1, 2]), chance.random() < 0.6
    least = 1 if same else (size - 1) * dilation + 1
    height, width = (least + chance.choice([0, 1, 4, 12]) for _ in range(2))
    x = g.input(chance.randint(1, 2), height, width, chance.choice([1, 3, 8, 17, 40]))
    channels = chance.choice([1, 2, 5, 8, 9, 16, 23, 32, 47, 64, 81, 150])
    stride = chance.randint(1, 3) if dilation == 1 else 1
    activation = chance.choice([layers.NONE, layers.NONE, layers.RELU6])
    y = layers.conv(g, x, channels, size, stride, activation, same=same, dilation=dilation)
    return _tail(g, chance, y)


def fused_depthwise(g, chance):
    channels = chance.choice([7, 8, 9, 16, 17, 24, 40])
    x = g.input(chance.randint(1, 2), chance.randint(1, 6), chance.choice([1, 4, 5, 9, 17, 24, 43]), channels)
    return _tail(g, chance, layers.depthwise(g, x, chance.choice([3, 5]), chance.randint(1, 2)))


def fused_dense(g, chance):
    x = g.input(chance.choice([1, 2, 5, 49, 100]), chance.choice([1, 15, 64, 333]))
    return _tail(g, chance, layers.dense(g, x, chance.choice([1, 3, 8, 20, 65, 300])))


def special_values(g, chance):
    """Infinity and NaN must reach the windows that hold them, and no others."""
    shape = (1, 9, 21, chance.choice([3, 19]))
    special = np.zeros(shape)
    special[0, chance.randrange(9), chance.randrange(21), 0] = chance.choice([np.inf, -np.inf, np.nan])
    with np.errstate(invalid="ignore"):
        x = layers.binary(g, "ADD", g.input(*shape), g.constant(special))
        if channels := chance.choice([0, 1, 6, 37]):
            return layers.conv(g, x, channels, 3)
        return layers.depthwise(g, x, 3)


def computed_shape(g, chance):
    x = layers.conv(g, g.input(chance.randint(1, 3), 4, chance.randint(1, 5), 7), 9, 3)
    return layers.dense(g, fusions.flattened(g, x), 11)


def computed_shape_from_data(g, chance):
    """The convolution comes before a shape that is known only in the run, and the dense layer after it."""
    x = layers.conv(g, g.input(2, 4, chance.randint(1, 5), 7), 9, 3)
    g.inputs.append(g.tensor(np.array([1, 1], np.int32), None))
    wanted = np.array([-1, 9], np.int32)
    difference = g.apply("SUB", [g.inputs[1], g.inputs[1]], wanted * 0, byte(layers.NONE))
    shape = g.apply("ADD", [difference, g.integers(wanted)], wanted, byte(layers.NONE))
    rows = layers.dense(g, g.apply("RESHAPE", [x, shape], x.value.reshape(wanted)), 11)
    return [rows, x]


def reduction(g, chance):
    x = g.input(*(chance.choice([1, 3, 18]) for _ in range(chance.choice([2, 3, 5]))))
    axes = chance.sample(range(-x.value.ndim, 0), chance.randint(1, x.value.ndim - 1))
    return layers.reduce(g, chance.choice(["MEAN", "SUM"]), x, tuple(axes), keep=chance.random() < 0.5)


def padding(g, chance):
    x = g.input(*(chance.choice([1, 2, 7]) for _ in range(chance.randint(1, 5))))
    widths = [chance.choice([(0, 0), (0, 0), (1, 0), (2, 3)]) for _ in x.value.shape]
    return layers.move(g, "PAD", x, np.pad(x.value, widths), widths)


def resampling(g, chance):
    x = g.input(
        chance.randint(1, 2), chance.randint(2, 9), chance.randint(2, 9), chance.choice([1, 7, 8, 29])
    )
    if chance.random() < 0.5:
        return layers.pool(g, "MAX_POOL_2D", x, chance.randint(2, 5), chance.randint(1, 2))
    size, align = (chance.randint(2, 19), chance.randint(2, 19)), chance.random() < 0.5
    options = (None, None, byte(align), byte(not align))
    return layers.move(g, "RESIZE_BILINEAR", x, reference.resize(x.value, size, align), size, options=options)


def narrow_transposed(g, chance):
    return layers.transpose_conv(g, g.input(1, 4, 5, 19), chance.randint(1, 33), 3, chance.randint(1, 2))


def channel_scales(g, chance):
    """Layers that only later converters write in 8 bits."""
    if chance.random() < 0.5:
        x = g.input(*chance.choice([(1,), (5,), (2, 3)]), chance.choice([67, 128]))
        return layers.dense(
            g, x, chance.choice([17, 64]), chance.choice([layers.NONE, layers.RELU]), per_channel=True
        )
    x = g.input(chance.randint(1, 2), chance.randint(1, 5), chance.randint(1, 9), chance.choice([19, 32]))
    return layers.transpose_conv(g, x, chance.choice([17, 32]), chance.randint(2, 4), chance.randint(1, 2))


# For comparison with LiteRT: tflite-runtime 2.14.0 cannot run them all.
NEWER_PLAN = [(channel_scales, "dynamic", 30), (channel_scales, "int8", 30)]
PLAN = [
    (fused_convolution, "float32", 300),
    *(
        (build, precision, 50)
        for build in (fused_convolution, fused_dense)
        for precision in ("int8", "dynamic")
    ),
    (fused_depthwise, "float32", 120),
    (fused_dense, "float32", 80),
    (special_values, "float32", 40),
    *((padding, precision, 30) for precision in ("float32", "int8")),
    (resampling, "float32", 60),
    (narrow_transposed, "float32", 15),
    (computed_shape_from_data, "float32", 5),
    (reduction, "float32", 40),
    (batch_product, "int8", 20),
    *((computed_shape, precision, 5) for precision in ("float32", "dynamic")),
    (depthwise, "int8", 80),
    *((large_product, precision, 5) for precision in ("float32", "int8", "dynamic")),
    (batch_product, "float32", 80),
    (mean_of_features, "float32", 30),
    (extreme_root, "float32", 20),
]


def write(folder, plan=PLAN):
    """Write every model into `folder`, and return the paths."""
    paths = []
    for build, precision, count in plan:
        for seed in range(count):
            graph = Graph(precision)
            paths.append(folder / f"{build.__name__}-{precision}-{seed}.tflite")
            built = build(graph, random.Random(seed))
            paths[-1].write_bytes(graph.serialize(built if isinstance(built, list) else [built]))
    return paths


def with_open_input():
    """A model that leaves one dimension open. The file gives it as 1, which is too small for its filter."""
    g = Graph("float32")
    output = layers.conv(g, g.input(1, 32, 8, 4), 4, 5, same=False)
    shape, signature = np.array([1, 1, 8, 4], np.int32), np.array([1, -1, 8, 4], np.int32)
    g._tensors[0] = Table(shape, None, 0, "x", None, None, None, signature)
    return g.serialize([output])
