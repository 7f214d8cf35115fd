"""Every file of a layer, as text."""

import shlex

from tensorsmith.products.lite.yocto import bitbake, recipe
from tensorsmith.products.lite.yocto.bitbake import template
from tensorsmith.products.lite.yocto.choose import Layer
from tensorsmith.products.lite.yocto.sources import Sources
from tensorsmith.products.lite.yocto.tables import Repository, yocto

IMAGE = "tensorflow-lite-image"
KAS_FILE = "kas.yml"
FRAGMENT = "conf/tflite-local.conf"


def render(layer: Layer, sources: Sources, jobs: int | None = None) -> dict[str, str | bytes]:
    """The files by path within the layer. `jobs` limits the interpreter's parallel compiles."""
    release, settings = layer.release, _settings(layer, jobs)
    needs = "core" + (" openembedded-layer raspberrypi" if layer.camera else "")
    files: dict[str, str | bytes] = {
        "README.md": _readme(layer, sources),
        KAS_FILE: _kas(layer, settings),
        "conf/layer.conf": template("layer.conf.in", release, release=release.name, needs=needs),
        FRAGMENT: template("local.conf.in", release, machine=layer.machine, settings=settings),
        f"recipes-core/images/{IMAGE}.bb": template(
            "image.bb.in",
            release,
            licence=bitbake.common_licence("MIT"),
            camera=layer.camera,
        ),
        **recipe.files(layer, sources),
    }
    if layer.camera:
        lines = " ".join(_camera_lines(layer))
        files["recipes-bsp/bootfiles/rpi-config_%.bbappend"] = template("camera.bb.in", release, lines=lines)
    return files


def image_file(layer: Layer) -> str:
    """The image that a build leaves, relative to the build folder."""
    suffix = ".rootfs" if layer.release.has("rootfs_suffix") else ""
    kind = "qemuboot.conf" if layer.board.generic else "wic.bz2"
    return f"tmp/deploy/images/{layer.machine}/{IMAGE}-{layer.machine}{suffix}.{kind}"


def _camera_lines(layer: Layer) -> list[str]:
    """Each goes to the top in turn, so the last ends up first."""
    memory = "gpu_mem=${@d.getVar('GPU_MEM') or 128}"
    return [memory, "start_x=1"] if _has_start_x(layer) else ["camera_auto_detect=1"]


def _has_start_x(layer: Layer) -> bool:
    return layer.machine not in yocto().camera.without_start_x


def _settings(layer: Layer, jobs: int | None) -> str:
    """What local.conf needs besides the machine."""
    return template(
        "settings.conf.in",
        layer.release,
        generic=layer.board.generic,
        start_x=layer.camera and _has_start_x(layer),
        jobs=jobs,
    )


def _kas(layer: Layer, settings: str) -> str:
    return template(
        "kas.yml.in",
        layer.release,
        machine=layer.machine,
        image=IMAGE,
        repositories="\n".join(map(_kas_repository, layer.repositories)),
        settings="\n".join(f"    {line}".rstrip() for line in settings.splitlines()),
    )


def _kas_repository(repository: Repository) -> str:
    lines = [f"url: {repository.url}", f'branch: "{repository.branch}"']
    lines += [f'commit: "{repository.commit}"'] if repository.commit else []
    lines += [f"path: sources/{repository.name}", "layers:"]
    lines += [f'  "{name}":' for name in repository.layers] or ['  ".": disabled']
    return "\n    ".join([f"  {repository.name}:", *lines])


def _readme(layer: Layer, sources: Sources) -> str:
    return template(
        "README.md.in",
        layer.release,
        version=layer.version,
        release=layer.release.name,
        board=layer.board.title,
        generic=layer.board.generic,
        machine=layer.machine,
        image=IMAGE,
        file=image_file(layer),
        notes=filter(None, (layer.choices.newer_releases, *layer.choices.warnings)),
        by_hand="\n".join(_by_hand(layer)),
        camera=layer.camera,
        start_x=_has_start_x(layer),
        pinned=not sources.missing,
    )


def _by_hand(layer: Layer) -> list[str]:
    """The commands that do what kas does."""
    repositories, lines = layer.repositories, []
    for each in repositories:
        lines.append(shlex.join(["git", "clone", "--branch", each.branch, each.url, f"sources/{each.name}"]))
        lines += [f"git -C sources/{each.name} checkout {each.commit}"] if each.commit else []
    templates = "$PWD/sources/meta-yocto/meta-poky/conf/templates/default"
    lines += [f'export TEMPLATECONF="{templates}"'] if layer.release.has("split_poky") else []
    lines.append(f". sources/{repositories[0].name}/oe-init-build-env build")
    lines += [
        f"bitbake-layers add-layer ../sources/{each.name}/{name}".removesuffix("/.")
        for each in repositories
        for name in each.layers
        if name not in ("meta", "meta-poky")
    ]
    return [
        *lines,
        "bitbake-layers add-layer ..",
        f"cat ../{FRAGMENT} >> conf/local.conf",
        f"bitbake {IMAGE}",
    ]
