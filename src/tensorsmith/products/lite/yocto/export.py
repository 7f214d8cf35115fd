"""Write a Yocto layer for a request."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tensorsmith.host.model import Host
from tensorsmith.products.lite.yocto import folder, render
from tensorsmith.products.lite.yocto.choose import Layer, choose
from tensorsmith.products.lite.yocto.sources import Sources, find
from tensorsmith.request.model import Request
from tensorsmith.standalone.files import GIB
from tensorsmith.system.context import Context

_JOB_BYTES = 2 << 30  # for one compile with debug information


@dataclass(frozen=True)
class ExportedLayer:
    """A layer that was written to `path`."""

    path: Path
    layer: Layer
    sources: Sources
    files: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        """The form that `--json` prints."""
        return _described(self.layer, self.sources) | {"path": str(self.path), "files": list(self.files)}


def write_layer(
    ctx: Context,
    request: Request,
    path: Path,
    release: str | None,
    host: Host | None,
    *,
    camera: bool,
    force: bool,
) -> ExportedLayer:
    """Choose, read the sources and write the layer. The compile is sized for `host`, if there is one."""
    layer = choose(request, release, camera=camera)
    found = find(ctx, layer.choices)
    if found.version != layer.version:  # a git ref's is known only now
        layer = choose(replace(request, version=found.version), release, camera=camera)
    if found.missing:
        layer = _warned(
            layer,
            f"The dependencies of {request.ref or layer.version} could not be read ({found.missing.rstrip('.')}). "
            "This recipe lets CMake download them, so it does not build with BB_NO_NETWORK, and their licences "
            "are not listed. Export again with upstream in reach, or leave the version out.",
        )
    contents = render.render(layer, found, _jobs(request, host))
    leftovers = folder.write(path, contents, force=force)
    notes = [f"{name} is from an earlier export and was edited, so it stays." for name in leftovers]
    if any(map(str.isspace, str(path))):
        notes.append("BitBake cannot work under a path with a space in it. Move the layer before building.")
    return ExportedLayer(path, _warned(layer, *notes), found, tuple(sorted(contents)))


def _jobs(request: Request, host: Host | None) -> int | None:
    """None leaves it to BitBake, which takes every core."""
    memory = request.memory or (int(host.memory_gib * GIB) if host and host.memory_gib else None)
    limits = [host.cores if host else None, max(memory // _JOB_BYTES, 1) if memory else None]
    return request.jobs or min(filter(None, limits), default=None)


def _warned(layer: Layer, *warnings: str) -> Layer:
    return replace(layer, choices=replace(layer.choices, warnings=(*layer.choices.warnings, *warnings)))


def _described(layer: Layer, sources: Sources) -> dict[str, Any]:
    return {
        "format": "yocto",
        "product": "lite",
        "version": layer.version,
        "proof": layer.choices.proof,
        "board": layer.board.name,
        "machine": layer.machine,
        "yocto_release": layer.release.name,
        "pinned": not sources.missing,
        "warnings": list(layer.choices.warnings),
    }
