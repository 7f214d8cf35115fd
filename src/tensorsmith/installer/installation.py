"""From what the user asked for to a verified environment, or to the command that comes next."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tensorsmith.build import pipeline
from tensorsmith.checks.verify import Verification
from tensorsmith.host.model import Host
from tensorsmith.installer import routes
from tensorsmith.installer.apply import apply
from tensorsmith.installer.destination import Destination
from tensorsmith.installer.routes import Route
from tensorsmith.standalone.errors import Finding, TensorsmithError, UsageError
from tensorsmith.system.context import Context

NEW_PREFIX = "tensorflow-env"  # the folder that a suggested command names


@dataclass(frozen=True)
class Installation:
    """The route that was chosen and why. Once it is installed, `python` and `verification` are set."""

    route: str  # "official", "built", "conda" or "build"
    requirements: tuple[str, ...]
    why: str
    findings: tuple[Finding, ...]
    python_version: str
    command: str  # the one that installs it
    prefix: Path | None = None
    python: Path | None = None
    verification: Verification | None = None

    def to_json(self) -> dict[str, Any]:
        """The form that `install --json` prints."""
        return {
            "route": self.route,
            "requirements": list(self.requirements),
            "why": self.why,
            "findings": [finding.to_json() for finding in self.findings],
            "python_version": self.python_version,
            "command": self.command,
            "installed": self.verification is not None,
            "prefix": self.prefix and str(self.prefix),
            "python": self.python and str(self.python),
            "verification": self.verification and self.verification.to_json(),
        }


@dataclass(frozen=True)
class Installer:
    """One `install`. `words` are its arguments, other than those that name the destination and the route."""

    words: Sequence[str]
    destination: Destination
    host: Host  # the machine that the result is for

    def describe(self, route: Route, *, forced: bool = False) -> Installation:
        """What taking a route would do."""
        destination, words = self.destination, ["tensorsmith", "install", *self.words]
        if destination.existing and route.fits(destination):
            prefix: Path | None = destination.existing.prefix
            words += [] if destination.is_active else ["--python", str(destination.existing.python.path)]
        else:
            prefix = destination.new
            chosen = None if destination.existing else destination.base or destination.python
            words += [*(["--python", str(chosen)] if chosen else []), "--prefix", str(prefix or NEW_PREFIX)]
        words += ["--route", route.name] if forced else []
        words += ["--build"] if route.name == "build" else []
        command = shlex.join(words)
        return Installation(
            route.name, route.requirements, route.why, route.findings, route.python, command, prefix
        )

    def check_destination(self, route: Route, command: str) -> None:
        """Refuse a route that has no environment to go into."""
        if route.fits(self.destination):
            return
        if self.destination.existing:
            kind = "a conda environment of its own" if route.name == "conda" else f"Python {route.python}"
            message = f"{route.why} It needs {kind}, so it cannot go into {self.destination.existing.prefix}."
            raise UsageError(message, f"Run `{command}`, or keep this environment with --route build.")
        base = self.destination.base
        of_version = f" of Python {self.destination.python}" if self.destination.python else ""
        problem = f"{base} is in no environment" if base else f"No environment{of_version} is active"
        raise UsageError(
            f"{problem}, and tensorsmith never installs into a system Python.",
            f"Activate an environment, or make one with `{command}`.",
        )

    def install(
        self, ctx: Context, route: Route, later: Iterator[Route], here: Host, out: Path
    ) -> Installation:
        """Take a route. If that fails, the error offers the next of `later`."""
        described = self.describe(route)
        if route.plan:
            built = pipeline.run(route.plan, pipeline.context_for(route.plan, ctx.cache, ctx.reporter), out)
            assert built.wheel
            route = routes.of_wheel(built.wheel, self.host, [route.python])
        try:
            environment, result = apply(ctx, route, self.destination, here)
        except UsageError:
            raise
        except TensorsmithError as error:
            message = f"Could not install {route.what}: {error.message} The environment is as it was."
            following = next(later, None)
            fix = error.fix
            if following:
                fix += (
                    f" The next route is {following.what}: `{self.describe(following, forced=True).command}`."
                )
            raise TensorsmithError(message, fix.strip(), error.findings) from error
        return replace(
            described,
            requirements=route.requirements,
            findings=(*described.findings, *result.findings),
            python=environment.python.path,
            verification=result,
        )
