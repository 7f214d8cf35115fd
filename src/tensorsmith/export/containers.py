"""A plan as a Dockerfile or an Apptainer definition: the exported script, planned again for a bare image."""

import base64
import dataclasses
from pathlib import Path

from tensorsmith.catalog import toolchains
from tensorsmith.catalog.toolchains import Image
from tensorsmith.export.shell import comment, header, script
from tensorsmith.host.model import Host
from tensorsmith.plan.actions import here_document
from tensorsmith.plan.model import Plan, make_plan
from tensorsmith.request.model import Request
from tensorsmith.request.normalise import tool_paths
from tensorsmith.resolve.resolver import resolve
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UsageError
from tensorsmith.system.template import sh

_SCRIPT = "/opt/build.sh"
_SPLITTERS = "¦‖†‡"


def dockerfile(plan: Plan) -> str:
    """A Dockerfile whose last stage holds only the result."""
    image, inside = _planned_for_image(plan)
    data = toolchains.images()
    opening, _, rest = here_document(_script(inside)).partition("\n")
    usage = "Build with `docker build --output dist -f THIS_FILE .`; a second try continues from the first's cache."
    return f"""\
# syntax=docker/dockerfile:1
{header(inside)}
#
{comment(usage)}

FROM {data.tools.micromamba} AS micromamba
FROM {data.tools.uv} AS uv

FROM {image.name} AS build
# The distribution withdraws old versions of these tools, so pinning them would break this file.
# hadolint ignore=DL3008,DL3041
RUN {data.install[image.manager]}
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY --from=uv /uv /usr/local/bin/
COPY {opening} {_SCRIPT}
{rest}

RUN --mount=type=cache,target=/cache TS_CACHE=/cache TS_OUT=/dist bash {_SCRIPT}

FROM scratch
COPY --from=build /dist/ /
"""


def apptainer(plan: Plan) -> str:
    """A definition whose image runs the build, as the user and in the current folder."""
    image, inside = _planned_for_image(plan)
    data = toolchains.images()
    # Apptainer reads a line that starts with % as a section and double braces as a variable, wherever they are.
    text = _script(inside)
    splitter = next((mark for mark in _SPLITTERS if mark not in text), None)
    if splitter is None:
        raise UsageError(
            f"A choice holds all of {_SPLITTERS}, which this export needs for itself.", "Leave one out."
        )
    guarded = "".join(f"|{line}\n" for line in _split_braces(text, splitter).split("\n")[:-1])
    usage = "Run `apptainer build --fakeroot build.sif THIS_FILE`, then `apptainer run build.sif`."
    return f"""\
Bootstrap: docker
From: {data.tools.micromamba}
Stage: micromamba

Bootstrap: docker
From: {image.name}
Stage: build

%files from micromamba
    /bin/micromamba /usr/local/bin/micromamba

%post
    {data.install[image.manager]}
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix /opt/uv uv
    ln -s /opt/uv/bin/uv /usr/local/bin/uv
    sed -e 's/^|//' -e 's/{splitter}//g' > {_SCRIPT} {here_document(guarded)}

%runscript
    exec bash {_SCRIPT} "$@"

%help
{comment(usage).replace("# ", "    ")}
"""


def _split_braces(text: str, splitter: str) -> str:
    while "{{" in text:
        text = text.replace("{{", f"{{{splitter}{{")
    return text


def _planned_for_image(plan: Plan) -> tuple[Image, Plan]:
    """The newest image whose glibc the target has, and the plan for the same wheel built in it."""
    choices, host = plan.choices, plan.choices.build_host
    _refuse_local_folders(choices.request)
    images = list(toolchains.images().image)
    if choices.request.sources == "distro" or choices.request.board:
        images = [image for image in images if image.os.startswith("debian")]
    glibc = choices.target.glibc or "0"
    image = next((each for each in images if versions.matches(each.glibc, f"<={glibc}")), images[-1])
    bare = Host(host.arch, image.os, image.glibc, image.glibcxx, host.cpu, host.cpu_features)
    bare = dataclasses.replace(bare, cores=host.cores, memory_gib=host.memory_gib)
    request = dataclasses.replace(choices.request, python=versions.series(choices.python.version))
    request = request if request.ref else dataclasses.replace(request, version=choices.version)
    target = None if request.board else dataclasses.replace(choices.target, installed={})
    return image, make_plan(resolve(request, bare, target, choices.tree))


def _refuse_local_folders(request: Request) -> None:
    named = {f"--{name}": path for name, path in tool_paths(request).items() if name != "python"}
    named |= {"--source": request.source or "", "--ccache-dir": request.ccache_dir or ""}
    named |= {"--override-repo": next(iter(request.override_repos), "")}
    for flag, path in named.items():
        if path:
            fix = f"Leave {flag} out or give a version, or use `export shell`."
            raise UsageError(f"{flag} {path} is on this machine, where a container cannot see it.", fix)


def _script(plan: Plan) -> str:
    """The script, carrying the user's patches and models, since a container may not see them."""
    request = plan.choices.request
    archives = (item.partition("=")[2] for item in request.pin_deps)
    # Of a SavedModel's folder, the build needs only the graph.
    models = (f"{model}/saved_model.pb" if Path(model).is_dir() else model for model in request.ops_from)
    paths = [*request.patches, *models, *(path for path in archives if path.startswith("/"))]
    lines = []
    for path in paths:
        content = here_document(base64.encodebytes(Path(path).read_bytes()).decode())
        lines += [
            f"if [ ! -e {sh(path)} ]; then",
            f"  mkdir -p {sh(str(Path(path).parent))}",
            f"  base64 -d > {sh(path)} {content}",
            "fi",
        ]
    return script(
        plan, prologue="\n".join(["# Your files, put where the steps expect them.", *lines]) if lines else ""
    )
