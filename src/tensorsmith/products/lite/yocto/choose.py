"""Decide what a layer is for: the TensorFlow release, the Yocto release and the board. No I/O."""

from dataclasses import dataclass, replace

from tensorsmith.catalog import boards, products
from tensorsmith.catalog.boards import Board
from tensorsmith.catalog.rows import matching
from tensorsmith.plan.choices import Choice, Choices
from tensorsmith.products.lite.yocto import tables
from tensorsmith.products.lite.yocto.tables import YoctoRelease, yocto
from tensorsmith.request.model import Request
from tensorsmith.resolve.board import board_host
from tensorsmith.resolve.release import default_releases, known_versions, newer_releases, versions_to_try
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import NoPlanError, UsageError, did_you_mean


@dataclass(frozen=True)
class Layer:
    """Everything decided about a layer. `choices` describes Yocto's toolchain to the Lite recipe's code."""

    choices: Choices
    release: YoctoRelease
    board: Board
    machine: str
    camera: bool = False

    @property
    def version(self) -> str:
        """The TensorFlow release."""
        return self.choices.version

    @property
    def repositories(self) -> list[tables.Repository]:
        """The other layers' repositories."""
        return self.release.repositories(raspberry_pi=not self.board.generic)


def choose(request: Request, release_name: str | None = None, *, camera: bool = False) -> Layer:
    """Fill in what the request leaves open, and refuse what cannot work."""
    board, machine = _board(request, camera)
    version = _version(request)
    name = (release_name or "").strip().lower()
    _check_age(version, name, board)
    release = _default(version, machine) if release_name is None else _named(name)
    if machine in release.lacks:
        raise NoPlanError(
            f"meta-raspberrypi has no {machine} machine in {release.name}.",
            f"Use --yocto-release {_default(version, machine).name}.",
        )
    why = f"Yocto {release.name} builds it."
    target = board_host(board)
    choices = Choices(
        "lite",
        version,
        request,
        build_host=target,
        target=target,
        python=Choice("python", release.python, "source", why),
        compiler=Choice("gcc", release.gcc, "source", why),
        engine="cmake",
        cpu=board.cpu,
        cpu_flags=board.flags,
        cpu_features=frozenset(board.features),
        newer_releases="" if request.version or request.ref else newer_releases("lite", version),
    )
    layer = Layer(choices, release, board, machine, camera)
    return replace(layer, choices=replace(choices, warnings=tuple(_warnings(layer))))


def _board(request: Request, camera: bool) -> tuple[Board, str]:
    if request.product != "lite":
        raise UsageError("A Yocto layer is written for Lite only.", "Run `tensorsmith export yocto lite`.")
    if not request.board:
        names = ", ".join(board.name for board in boards.all_boards())
        raise UsageError("A Yocto layer is for one board, and none is named.", f"Add --board: {names}.")
    board = boards.board(request.board)
    if not board.yocto_machine:
        raise UsageError(f"{board.name} has no Yocto machine.", "Give it a yocto_machine in your catalog.")
    if camera and board.generic:
        raise UsageError(
            f"--camera sets up a Raspberry Pi's camera, and {board.name} is no Raspberry Pi.",
            "Leave --camera out, or name a board such as rpi4-64.",
        )
    return board, board.yocto_machine


def _version(request: Request) -> str:
    if request.version or request.ref:
        return versions_to_try(replace(request, sources="upstream"), None)[0][0]
    pinned = yocto().pins
    built = [version for version in default_releases(replace(request, sources="auto")) if version in pinned]
    return versions.newest(built or pinned)


def _check_age(version: str, name: str, board: Board) -> None:
    """Refuse a TensorFlow or Yocto release from before the oldest supported, and offer the nearest pair."""
    lite, oldest = products.get("lite"), tables.all_releases()[0]
    old_lite = not versions.matches(version, lite.releases)
    old_yocto = name in yocto().unsupported.releases or (
        name[:1].isdigit() and versions.key(name)[:2] < versions.key(oldest.number)
    )
    if not (old_lite or old_yocto):
        return
    reasons = [f"TensorFlow {version} is long out of support: {lite.too_old}."] if old_lite else []
    if old_yocto:
        reasons.append(f"Yocto {name} is long out of support: layers start at {oldest.name}.")
    usable = next(each for each in tables.all_releases() if board.yocto_machine not in each.lacks)
    nearest = known_versions("lite")[-1] if old_lite else version
    release = f" --yocto-release {usable.name if old_yocto else name}" if name else ""
    command = "`tensorsmith export yocto lite {} --board " + board.name + "{}`"
    current = versions.newest(yocto().pins)
    raise NoPlanError(
        " ".join(reasons),
        f"The nearest is {command.format(nearest, release)}. "
        f"For a Yocto release that is still maintained, take {command.format(current, '')}.",
    )


def _named(name: str) -> YoctoRelease:
    releases = tables.all_releases()
    if name == "latest":
        return releases[-1]
    for release in releases:
        if name in (release.name, release.number) or name.startswith(f"{release.number}."):
            return release
    names = [release.name for release in releases]
    raise UsageError(f"--yocto-release: {name!r} is not a known Yocto release.", did_you_mean(name, names))


def _default(version: str, machine: str) -> YoctoRelease:
    usable = [release for release in tables.all_releases() if machine not in release.lacks]
    return max(
        reversed(usable), key=lambda each: (each.is_suited_to(version), each.maintained, bool(each.commits))
    )


def _warnings(layer: Layer) -> list[str]:
    release, version = layer.release, layer.version
    pair, better = f"TensorFlow {version} on {release.name}", _default(version, layer.machine)
    advice = f" {better.name} suits it." if better != release else ""
    warnings = [
        f"{pair} is known not to build: {reason}.{advice}"
        for reason in [row.reason for row in matching(yocto().known_bad, layer.choices.facts)]
    ]
    if not warnings and not release.is_suited_to(version):
        tools = f"GCC {release.gcc}, Python {release.python}"
        warnings.append(f"No build of {pair} ({tools}) is on record.{advice}")
    if not release.maintained:
        warnings.append(f"Yocto {release.name} is no longer maintained, and gets no security fixes.")
    if loose := [repository.name for repository in layer.repositories if not repository.commit]:
        warnings.append(
            f"No commit of {', '.join(loose)} is on record for {release.name}, so kas.yml names the "
            "branch. Run `kas lock kas.yml` to fix the commits."
        )
    warnings += [
        f"No {release.name} branch of {repository.name} is on record. kas.yml takes master, which BitBake "
        f"refuses unless it declares {release.name}."
        for repository in layer.repositories
        if repository.branch == "master"
    ]
    return warnings
