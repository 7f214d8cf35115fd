"""Install what a route names, and verify it. After a failure the environment is as it was."""

import os
from contextlib import ExitStack
from pathlib import Path

from packaging.utils import canonicalize_name

from tensorsmith.checks import verify
from tensorsmith.checks.child import Expected, Python
from tensorsmith.checks.verify import Verification
from tensorsmith.diagnose import explain_text
from tensorsmith.host.model import Host
from tensorsmith.installer import destination as destinations
from tensorsmith.installer.destination import Destination, Environment
from tensorsmith.installer.routes import Route
from tensorsmith.standalone import process, versions
from tensorsmith.standalone.errors import CommandError, TensorsmithError
from tensorsmith.standalone.files import digest, locked
from tensorsmith.store import conda, packages, pypi
from tensorsmith.system.context import Context
from tensorsmith.toolchain import python as pythons


def apply(
    ctx: Context, route: Route, destination: Destination, here: Host
) -> tuple[Environment, Verification]:
    """Install on this machine, `here`, into a destination that the route fits."""
    with ExitStack() as stack:
        prefix = destination.existing.prefix if destination.existing else destination.new
        assert prefix
        ctx.cache.prepare()
        lock = ctx.cache.lock_path("envs", f"install-{digest(str(prefix.resolve()))}", "run")
        stack.enter_context(locked(lock, lambda: ctx.notice(f"Waiting for another install into {prefix}")))
        # Another install may have made it meanwhile.
        environment = destination.existing or destinations.find(None, prefix).existing
        if environment:
            stack.enter_context(destinations.restored_on_failure(environment))
        else:
            stack.enter_context(destinations.removed_on_failure(prefix))
            environment = _create(ctx, route, prefix, destination.base, here)
        if route.name != "conda":
            _install_with_pip(ctx, route, environment)
        ctx.activity(f"Verify {route.package} in {prefix}")
        expected = Expected(package=route.package, partial=route.partial)
        python = Python(str(environment.python.path), as_user=True)
        result = verify.check(ctx, python, expected, has_gpu=bool(here.gpus))
        if not result.ok:
            raise TensorsmithError("it fails its checks.", "", result.findings)
        return environment, result


def _create(ctx: Context, route: Route, prefix: Path, base: Path | None, here: Host) -> Environment:
    """A virtual environment of an installed Python; failing that, a conda one, which holds its own."""
    installed = (tool.path for tool in here.tools("python") if versions.agree(tool.version, route.python))
    found = base or next(filter(None, installed), None)
    if route.name == "conda":
        conda.install_into(ctx, prefix, [*route.requirements, "pip"], route.conda_cpu)
    elif found and pythons.uv_takes(route.python):
        pythons.environment(ctx, found, ["pip"], at=prefix.resolve())
    else:
        conda.install_into(ctx, prefix, [f"python {route.python}.*", "pip"])
    environment = destinations.describe(pypi.interpreter(prefix / "bin/python"))
    assert environment
    return environment


def _install_with_pip(ctx: Context, route: Route, environment: Environment) -> None:
    program = pypi.pip(ctx, environment.python)
    settings = pypi.for_install(pypi.user_settings())
    with packages.scratch(ctx, f"install-{digest(str(environment.prefix))}") as scratch:
        settings |= {
            "PIP_REQUIRE_VIRTUALENV": "0",
            "PIP_NO_INPUT": "1",
            "PIP_USER": "0",
            "TMPDIR": str(scratch),
        }
        options = ["--disable-pip-version-check", "--progress-bar=off", "--prefer-binary", "--no-compile"]
        if ctx.offline:
            options += ["--no-index", "--find-links", pypi.cached_wheels(ctx, scratch / "cached")]
            settings |= {"PIP_FIND_LINKS": "", "PIP_CONFIG_FILE": os.devnull}
        options += pypi.location_overrides(program, process.clean_env(settings))
        try:
            # pip would keep another build of the same version, and mix the files of a differently named one.
            if earlier := _to_replace(route, environment):
                ctx.activity(f"Remove {', '.join(earlier)}")
                ctx.run([*program, "uninstall", "--yes", *earlier], env=settings, cwd=scratch)
            ctx.activity(f"Install {' '.join(route.requirements)}")
            output = ctx.run(
                [*program, "install", *options, *route.requirements], env=settings, cwd=scratch
            ).output
        except CommandError as error:
            output = ctx.mask(error.output)
            known = [finding for finding in explain_text(output) if finding.cause != "unknown"]
            reason = next((line for line in reversed(output.splitlines()) if "ERROR" in line), error.message)
            raise TensorsmithError(f"pip failed: {reason.removeprefix('ERROR: ')}", "", known) from None
    for line in output.splitlines():
        if line.endswith("which is incompatible."):
            ctx.notice(f"warning: {line}")
    for name, target in route.links.items():
        for link in (site / name for site in environment.site_packages):
            if link.parent.is_dir() and not os.path.lexists(link):
                link.symlink_to(target)


def _to_replace(route: Route, environment: Environment) -> list[str]:
    """The distributions that hold the route's package, unless that is the official one that pip will upgrade."""
    holders = [
        record.parent.name.partition("-")[0]
        for site in environment.site_packages
        for record in site.glob("*.dist-info/RECORD")
        if f"\n{route.package}/__init__.py,".encode() in b"\n" + record.read_bytes()
        and (route.wheel or (record.parent / "direct_url.json").exists() or _is_rival(record, route))
    ]
    return sorted(holders)


def _is_rival(record: Path, route: Route) -> bool:
    return canonicalize_name(record.parent.name.partition("-")[0]) != canonicalize_name(route.package or "")
