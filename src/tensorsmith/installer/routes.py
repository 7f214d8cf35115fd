"""The ways to a working environment, cheapest first. Choosing among them needs no network."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tensorsmith.build import lockfile
from tensorsmith.catalog import conda_builds, releases, toolchains
from tensorsmith.catalog.releases import OfficialWheel
from tensorsmith.checks import audit, doctor, environments, wheel_file
from tensorsmith.host.model import Host, Tool
from tensorsmith.installer.destination import Destination
from tensorsmith.plan import runtime
from tensorsmith.plan.model import Plan
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import Finding, NoPlanError, UsageError, has_error

NAMES = ("official", "built", "conda", "build")


@dataclass(frozen=True)
class Route:
    """One way. `requirements` are for pip, or on the route `conda` for conda."""

    name: str
    what: str  # "the official tensorflow 2.22.0"
    why: str
    python: str
    requirements: tuple[str, ...]
    package: str | None = None  # what one imports
    findings: tuple[Finding, ...] = ()
    links: Mapping[str, str] = field(default_factory=dict)  # symbolic links to make in site-packages
    wheel: Path | None = None
    partial: bool = False  # the wheel has only some operators
    plan: Plan | None = None
    conda_cpu: str | None = None  # what conda's packages are chosen for

    def fits(self, destination: Destination) -> bool:
        """Whether it can be installed there. If not, it needs a new environment."""
        if destination.existing:
            return self.name != "conda" and versions.agree(self.python, destination.existing.python.version)
        return destination.new is not None


@dataclass
class Search:
    """Finds the routes to a product for a host. `passed_over` gathers the reasons against cheaper ones."""

    product: str
    version: str | None
    host: Host
    destination: Destination
    out: Path
    plan_for: Callable[[str | None], Plan]  # a build for that Python
    passed_over: list[Finding] = field(default_factory=list)

    def routes(self, only: str | None = None, *, forced: bool = True) -> Iterator[Route]:
        """The routes in order, or those of one name. Each is worked out only when it is asked for."""
        finders: list[tuple[str, Callable[[], Route | None]]] = [
            ("official", lambda: self._official(self._pythons())),
            ("built", self._built),
            ("official", lambda: self._official(self._other_pythons())),
            ("conda", lambda: self._conda(asked_for=forced and only == "conda")),
            ("build", self._build),
        ]
        for name, find in finders:
            if only in (None, name) and (route := find()):
                reasons = tuple(dict.fromkeys(self.passed_over))
                why = " ".join([route.why, *(reason.message for reason in reasons)])
                yield replace(route, why=why, findings=(*route.findings, *reasons))

    def routes_after(self, failed: Route) -> Iterator[Route]:
        """The routes that remain once one has failed."""
        for name in NAMES[NAMES.index(failed.name) + 1 :]:
            yield from self.routes(name, forced=False)

    def _pythons(self) -> list[str]:
        """The Python that is fixed; else the host's, its default first."""
        if self.destination.python:
            return [self.destination.python]
        installed = [
            tool.version for tool in self.host.tools("python") if versions.matches(tool.version, ">=3")
        ]
        return installed or self._other_pythons()

    def _other_pythons(self) -> list[str]:
        """Those that a new environment could have, unless the user chose its Python."""
        if self.destination.python and not self.destination.existing:
            return []
        offered = {version for offer in toolchains.offers("python") for version in offer.versions}
        return sorted(offered, key=versions.key, reverse=True)

    def _is_wanted(self, version: str) -> bool:
        return not self.version or versions.matches(version, self.version)

    def _official(self, pythons: Sequence[str]) -> Route | None:
        wheels = self._official_wheels()
        if pythons == self._pythons():
            pairs = [(wheel, python) for python in pythons for wheel in wheels]
            asked = " ".join(filter(None, [self.product, self.version]))
            none = Finding("no-official-wheel", "warning", f"No official wheel of {asked} is known.")
            self.passed_over += doctor.against(wheels[0], self.host, Tool(pythons[0])) if wheels else [none]
        else:
            pairs = [(wheel, python) for wheel in wheels for python in pythons]
        for wheel, python in pairs:
            if not any(doctor.against(wheel, self.host, Tool(python))):
                slow = doctor.slow_start(wheel, self.host)
                gpu = " and its GPU" if wheel.cuda and self.host.gpus else ""
                series = versions.series(python)
                why = f"With Python {series}, the official {wheel} runs on this machine{gpu}."
                return Route(
                    "official",
                    f"the official {wheel}",
                    why,
                    series,
                    tuple(runtime.for_official(wheel, self.host)),
                    wheel.package.replace("-", "_"),
                    tuple(slow),
                    wheel.links if self.host.gpus else {},
                )
        return None

    def _official_wheels(self) -> list[OfficialWheel]:
        """The catalog lists one release for each set of needs. Another is judged like the next one listed."""
        wheels = [wheel for wheel in releases.official().wheel if wheel.product == self.product]
        if listed := [wheel for wheel in wheels if self._is_wanted(wheel.version)]:
            return listed
        release = releases.release(self.version or "")
        later = [
            w for w in wheels if w.package == w.product and versions.matches(w.version, f">={release.series}")
        ]
        if not later or release.like:
            return []
        version = release.latest if self.version == release.series else self.version
        facts: dict[str, Any] = {"version": version}
        if versions.series(later[-1].version) != release.series:
            facts |= {"python": release.python, "cuda": release.cuda, "cudnn": None, "links": {}}
        return [replace(later[-1], **facts)]

    def _built(self) -> Route | None:
        """The newest wheel in `out` that `build` verified, that is whole, and that suits the host."""
        for path in sorted(self.out.glob("*.whl"), key=lambda path: -path.stat().st_mtime):
            request = _lock_of(path).get("request", {})
            if request.get("product") == self.product and not request.get("ops_from"):
                with suppress(UsageError, NoPlanError):
                    route = of_wheel(path, self.host, self._pythons())
                    if self._is_wanted(request.get("version") or wheel_file.read(path).version):
                        return replace(route, why=f"{path} is already built, and suits this machine.")
        return None

    def _conda(self, *, asked_for: bool) -> Route | None:
        builds = [
            build
            for build in conda_builds.table().build
            if build.product == self.product
            and self._is_wanted(build.version)
            and self.host.arch in build.glibc
            and (not self.host.glibc or versions.matches(self.host.glibc, f">={build.glibc[self.host.arch]}"))
            and not any(problem.cause == "no-glibc" for problem in self.host.problems)
        ]
        if builds and self.host.gpus:
            message = "conda-forge's build for any CPU does not use the GPU."
            self.passed_over.append(Finding("no-gpu-support", "warning", message, "--route conda takes it."))
            builds = builds if asked_for else []
        chosen = None if self.destination.existing else self.destination.python
        for build in builds:
            python = next(
                (v for v in self._pythons() if versions.matches(v, build.python)), build.newest_python
            )
            if not chosen or python == chosen:
                what, python = f"conda-forge's {build.package} {build.version}", versions.series(python)
                why = f"{what} runs on any {self.host.arch} CPU, so nothing has to be compiled."
                return Route(
                    "conda",
                    what,
                    why,
                    python,
                    (*build.specs, f"python {python}.*"),
                    build.package,
                    conda_cpu=build.cpu,
                )
        return None

    def _build(self) -> Route | None:
        python = self.destination.python
        try:
            plan = self.plan_for(python and versions.series(python))
        except NoPlanError as error:
            self.passed_over.append(Finding("no-plan", "warning", error.message, error.fix))
            return None
        choices = plan.choices
        time = choices.estimate.time_in_words
        what = f"a build of {choices.product} {choices.version}"
        why = f"It takes {what} for this machine, which should last {time}."
        python = versions.series(choices.python.version)
        return Route("build", what, why, python, runtime.for_build(choices), plan=plan)


def of_wheel(path: Path, host: Host, pythons: Sequence[str] | None) -> Route:
    """The route that installs one wheel, for the first of `pythons` that takes it; with None, for any."""
    wheel = wheel_file.read_runtime(path.absolute())
    pythons = pythons or [*(tool.version for tool in host.tools("python")), *wheel.python_versions()]
    python = next((version for version in pythons if wheel.fits_python(version)), None)
    if python is None:
        message = (
            f"{path.name} is for Python {' or '.join(wheel.python_versions())}, not {', '.join(pythons)}."
        )
        raise UsageError(message, "Give another --python, or --prefix DIR for a new environment.")
    findings = audit.audit(
        wheel.path, replace(host, installed={**host.installed, "python": (Tool(python),)})
    ).findings
    if has_error(findings):
        raise NoPlanError(f"{path.name} will not work on this machine.", "", findings)
    return Route(
        "built",
        path.name,
        f"{path.name} was named, and its audit finds nothing that would stop it.",
        versions.series(python),
        (environments.requirement(wheel, host), *wheel.limits()),
        wheel.package,
        tuple(finding for finding in findings if finding.severity == "warning"),
        wheel=wheel.path,
        partial=bool(_lock_of(path).get("request", {}).get("ops_from")),
    )


def _lock_of(wheel: Path) -> dict[str, Any]:
    """The lock file that a successful build left beside a wheel; empty without one."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        lock: dict[str, Any] = json.loads(lockfile.path_for(wheel).read_bytes())
        if lock["wheel"]["file"] == wheel.name and lock["request"]["product"] and lock.get("verified", True):
            return lock
    return {}
