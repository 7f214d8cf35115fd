"""Compare a plan with the record of what has been compiled."""

from collections.abc import Iterator, Sequence

from tensorsmith.catalog import distro, proofs, versions
from tensorsmith.catalog.load import table
from tensorsmith.catalog.proofs import Build
from tensorsmith.resolve.case import Case
from tensorsmith.resolve.choices import BoardChoice, Choice, Proof
from tensorsmith.resolve.request import Request
from tensorsmith.resolve.weighing import Objection, Weight, label, title

_SOURCES = {"distro": "Debian's sources", "upstream": "upstream's sources"}
_NOT_RUN = "this rests on upstream's and packagers' files; it has not been run"


def _sources_of(request: Request, engine: str, version: str, arch: str, glibc: str | None) -> str:
    """Return where a release's sources come from: `distro` or `upstream`."""
    if request.sources != "auto":
        return request.sources
    own_tree = request.source or request.ref
    from_debian = engine == "cmake" and not own_tree and distro.builds_lite(version, arch, glibc)
    return "distro" if from_debian else "upstream"


def _planned_sources(case: Case, board: BoardChoice | None = None) -> str:
    glibc = board.compiler_from.glibc if board and board.compiler_from else case.target.glibc
    return _sources_of(case.request, case.engine, case.version, case.target.arch, glibc)


def built_releases(request: Request) -> list[str]:
    """List the releases that gave a verified wheel from the sources that a request would use, newest first."""
    engine = request.engine or table("products")[request.product]["engines"][0]
    found = {
        build.version
        for build in proofs.builds(request.product, engine)
        if build.extent == "full"
        and build.sources == _sources_of(request, engine, build.version, build.arch, None)
    }
    return sorted(found, key=versions.key, reverse=True)


def outside_proven_range(case: Case, compiler: Choice) -> Iterator[Objection]:
    """Object to a compiler that is older or newer than all those that have built these sources in full.

    For an architecture that has no build of its own, the compilers of the others are the best evidence.
    """
    compiled = [build for build in _same_sources(case) if build.extent != "toolchain"]
    own = _same_route(case, compiled)
    builds = own if any(build.extent == "full" for build in own) else compiled
    span = _compiler_range(builds, compiler.name)
    if not any(build.extent == "full" for build in builds):
        return
    if span and versions.matches(compiler.version, span):
        if compiler.origin != "host" and not _extents(builds, compiler):
            # Where one has to be provided anyway, a version on record is better than its neighbour.
            yield Objection(Weight.FIXABLE, f"no build with {label(compiler)} is on record", warns=False)
        return
    ranges = {name: _compiler_range(builds, name) for name in ("gcc", "clang")}
    known = " and ".join(f"{title(name)} {versions.describe(spec)}" for name, spec in ranges.items() if spec)
    asked = case.request.compiler
    # `--compiler gcc` leaves the version open, so another GCC may stand in.
    may_give_way = not asked or (asked == compiler.name and span)
    text = f"{case.subject} has been built with {known}, not {label(compiler)}"
    yield Objection(Weight.DOUBT if may_give_way else Weight.NOTE, text)


def proof_of(case: Case, compiler: Choice, board: BoardChoice | None) -> tuple[Proof, str]:
    """Say how far this very plan is proven, and what that rests on."""
    request = case.request
    changes = (request.patches, request.pin_deps, request.override_repos, request.system_libs)
    if request.source or request.ref or any(changes):
        return "documented", "the sources differ from the release's own, so no recorded build covers them"
    if claimed := _claimed_by_user(case, board):
        return claimed, "your catalog says so"

    major = versions.major(compiler.version)
    name = f"{title(compiler.name)} {major}"
    sources = _SOURCES[_planned_sources(case, board)]
    what = f"{sources} with {name}, {'cross-compiled for' if board else 'on'} {case.target.arch}"
    builds = _same_route(case, _same_sources(case, board))
    extents = _extents(builds, compiler)
    if "full" in extents:
        return "built", f"{what}, have given a verified wheel"
    span = _compiler_range(builds, compiler.name)
    if "files" in extents and span and versions.matches(major, span):
        return (
            "built",
            f"{what}: the sensitive files compile, and an older and a newer one gave verified wheels",
        )

    release = _same_release(case)
    if any(build.extent == "toolchain" for build in _same_route(case, release)):
        return (
            "toolchain",
            "configure and the canary have passed on this release; its full compile has not been run",
        )
    return "documented", f"{what}, have not been built in full" if release else _NOT_RUN


def _same_release(case: Case) -> list[Build]:
    return [b for b in proofs.builds(case.request.product, case.engine) if b.version == case.version]


def _same_sources(case: Case, board: BoardChoice | None = None) -> list[Build]:
    sources = _planned_sources(case, board)
    return [build for build in _same_release(case) if build.sources == sources]


def _same_route(case: Case, builds: Sequence[Build]) -> list[Build]:
    """Keep the builds for the plan's architecture that were native, or cross, as the plan is."""
    return [b for b in builds if (b.arch, b.cross) == (case.target.arch, bool(case.request.board))]


def _extents(builds: Sequence[Build], compiler: Choice) -> set[str]:
    """Return how much was compiled with a compiler's major version."""
    wanted = compiler.name, versions.major(compiler.version)
    return {b.extent for b in builds if (b.compiler, versions.major(b.compiler_version)) == wanted}


def _compiler_range(builds: Sequence[Build], name: str) -> str:
    """Return the range of one compiler's major versions in the full builds; empty if it is in none."""
    full = [build for build in builds if build.compiler == name and build.extent == "full"]
    majors = sorted({versions.key(build.compiler_version)[0] for build in full})
    if len(majors) > 1:
        return f">={majors[0]},<={majors[-1]}"
    return str(majors[0]) if majors else ""


def _claimed_by_user(case: Case, board: BoardChoice | None) -> Proof | None:
    """Read the `[[products.proof]]` rows that a user's catalog may hold, which name no compiler or sources."""
    for row in table("products").get("proof", ()):
        if (row["product"], row["engine"], row["version"]) != (
            case.request.product,
            case.engine,
            case.version,
        ):
            continue
        if board is None:
            applies = "boards" not in row
        else:
            systems = {system and system.name for system in (board.compiler_from, board.python_from)}
            applies = board.board.name in row.get("boards", ()) and systems == {row.get("system")}
        if applies:
            level: Proof = row["level"]
            return level
    return None
