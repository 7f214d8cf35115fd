"""Every file of a layer, as text."""

import shlex

from tensorsmith.catalog.load import table
from tensorsmith.catalog.yocto import Repository
from tensorsmith.export.yocto import fetching, recipe
from tensorsmith.export.yocto.choose import Layer
from tensorsmith.export.yocto.sources import Sources
from tensorsmith.export.yocto.syntax import template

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
            licence=fetching.common_licence("MIT"),
            camera='IMAGE_INSTALL += "kernel-modules v4l-utils"' if layer.camera else "",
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
    return layer.machine not in table("yocto")["camera"]["without_start_x"]


def _settings(layer: Layer, jobs: int | None) -> str:
    """What local.conf needs besides the machine."""
    return template(
        "settings.conf.in",
        layer.release,
        board="" if layer.board.generic else 'ENABLE_UART ?= "1"',
        camera='VIDEO_CAMERA = "1"' if layer.camera and _has_start_x(layer) else "",
        jobs=template("jobs.conf.in", layer.release, jobs=str(jobs)) if jobs else "",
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
    release, generic = layer.release, layer.board.generic
    camera = "camera.md.in" if _has_start_x(layer) else "camera-auto.md.in"
    return template(
        "README.md.in",
        release,
        version=layer.version,
        release=release.name,
        board=layer.board.title,
        machine=layer.machine,
        image=IMAGE,
        warnings="".join(
            f"> {note}\n\n" for note in (layer.choices.newer_releases, *layer.choices.warnings) if note
        ),
        by_hand="\n".join(_by_hand(layer)),
        boot=template(
            "qemu.md.in" if generic else "card.md.in", release, image=IMAGE, file=image_file(layer)
        ),
        camera=template(camera, release) if layer.camera else "",
        offline="" if sources.missing else template("offline.md.in", release, image=IMAGE),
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
