"""`export` and `export_yocto`."""

import dataclasses
import tempfile
from pathlib import Path

from tensorsmith.api.planning import plan
from tensorsmith.api.shared import Machine, StrPath, check_catalog, load_host, open_context
from tensorsmith.build import pipeline
from tensorsmith.export import FORMATS
from tensorsmith.plan.model import Plan, make_plan
from tensorsmith.products.lite.yocto.export import ExportedLayer, write_layer
from tensorsmith.request.model import Request
from tensorsmith.request.normalise import normalise, without_secrets
from tensorsmith.resolve.release import names_release
from tensorsmith.standalone import credentials
from tensorsmith.standalone.errors import (
    UsageError,
    did_you_mean,
)
from tensorsmith.standalone.session import Reporter
from tensorsmith.standalone.tensorflow.tree import is_folder
from tensorsmith.standalone.trees import unpack
from tensorsmith.system.userinput import user_path


@dataclasses.dataclass(frozen=True)
class Export:
    """The text of an exported file, and the plan that it carries out."""

    text: str
    plan: Plan


def export(what: Plan | Request, format: str = "shell") -> Export:
    """Write a plan as a `shell` script, a `slurm` job, a `dockerfile` or an `apptainer` definition."""
    if format not in FORMATS:
        raise UsageError(f"There is no export format {format!r}.", did_you_mean(format, FORMATS))
    chosen = _with_known_release(plan(what) if isinstance(what, Request) else what)
    if (public := without_secrets(chosen.choices.request)) != chosen.choices.request:
        warning = f"Logins and tokens are not exported. To run it, put the whole addresses in {credentials.VARIABLE}."
        warnings = (*chosen.choices.warnings, warning)
        chosen = make_plan(dataclasses.replace(chosen.choices, request=public, warnings=warnings))
    return Export(FORMATS[format].render(chosen), chosen)


def export_yocto(
    request: Request,
    out: StrPath,
    *,
    release: str | None = None,
    camera: bool = False,
    host: Machine | None = None,
    force: bool = False,
    cache: StrPath | None = None,
    reporter: Reporter | None = None,
) -> ExportedLayer:
    """Write a Yocto layer for the request's board into the folder `out`."""
    check_catalog()
    request, path = normalise(request), user_path(out)
    with open_context(
        cache, reporter, offline=request.offline, sources=request.sources, mirror=request.mirror
    ) as ctx:
        return write_layer(ctx, request, path, release, load_host(host), camera=camera, force=force)


def _with_known_release(chosen: Plan) -> Plan:
    """A build plans again once it has the tree. A script cannot, so the release has to be certain now."""
    request = chosen.choices.request
    if request.ref and not request.version and not names_release(request.ref):
        raise UsageError(
            f"An exported build cannot find out which release {request.ref} is.",
            f"Name the release as well, as in `{request.product} {chosen.choices.version} --ref {request.ref}`.",
        )
    if not request.source or chosen.choices.tree or is_folder(request.source):
        return chosen
    with tempfile.TemporaryDirectory(prefix="tensorsmith-") as folder:
        unpack(Path(request.source), Path(folder, "tree"))
        return pipeline.replanned(chosen, Path(folder, "tree"))
