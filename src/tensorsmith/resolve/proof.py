"""Compare a plan with the record of what has been compiled."""

from collections.abc import Iterator, Sequence

from tensorsmith.catalog import distro, products
from tensorsmith.catalog.products import Engine, Proof, RecordedBuild
from tensorsmith.plan.choices import BoardChoice, Choice
from tensorsmith.request.model import Request
from tensorsmith.request.options import engine_for
from tensorsmith.resolve.context import ReleaseContext
from tensorsmith.resolve.scoring import Objection, Weight, label, title
from tensorsmith.standalone import versions

_SOURCES = {"distro": "Debian's sources", "upstream": "upstream's sources"}
_NOT_RUN = "the choices follow upstream's and packagers' files"


def _debian_serves(request: Request, engine: Engine, version: str, arch: str, glibc: str | None) -> bool:
    """Whether Debian's files are known to build a release. A tree of the user's says what it depends on."""
    own_tree = request.source or request.ref
    return engine.debian_sources and not own_tree and distro.builds_lite(version, arch, glibc)


def takes_debians(context: ReleaseContext, board: BoardChoice | None) -> bool:
    """Whether `--sources auto` means Debian's files for this plan."""
    glibc = board.compiler_from.glibc if board and board.compiler_from else context.target.glibc
    return _debian_serves(context.request, context.engine, context.version, context.target.arch, glibc)


def _sources(request: Request, debian_serves: bool) -> str:
    if request.sources != "auto":
        return request.sources
    return "distro" if debian_serves else "upstream"


def built_releases(request: Request) -> list[str]:
    """List the releases that gave a verified wheel from the sources that a request would use, newest first."""
    engine = engine_for(request)
    if engine is None:
        return []
    found = {
        build.version
        for build in products.recorded_builds(request.product, engine.name)
        if build.extent == "full"
        and build.sources
        == _sources(request, _debian_serves(request, engine, build.version, build.arch, None))
    }
    return sorted(found, key=versions.key, reverse=True)


def outside_proven_range(context: ReleaseContext, compiler: Choice) -> Iterator[Objection]:
    """Object to a compiler that is older or newer than all those that have built these sources in full.

    For an architecture that has no build of its own, the compilers of the others are the best evidence.
    """
    recorded = _same_sources(context, product=context.engine.compiles_as)
    compiled = [build for build in recorded if build.extent != "toolchain"]
    own = _same_route(context, compiled)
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
    asked = context.request.compiler
    # `--compiler gcc` leaves the version open, so another GCC may stand in.
    may_give_way = not asked or (asked == compiler.name and span)
    text = f"{context.subject} has been built with {known}, not {label(compiler)}"
    yield Objection(Weight.DOUBT if may_give_way else Weight.NOTE, text)


def proof_of(context: ReleaseContext, compiler: Choice, board: BoardChoice | None) -> tuple[Proof, str]:
    """Say how far this very plan is proven, and what that rests on."""
    request = context.request
    changes = (request.patches, request.pin_deps, request.override_repos, request.system_libs)
    if request.source or request.ref or any(changes):
        return "documented", "the sources differ from the release's own, so no recorded build covers them"
    if claimed := _claimed_by_user(context, board):
        return claimed, "your catalog says so"

    major = versions.major(compiler.version)
    name = f"{title(compiler.name)} {major}"
    sources = _SOURCES[_sources(context.request, takes_debians(context, board))]
    what = f"{sources} with {name}, {'cross-compiled for' if board else 'on'} {context.target.arch}"
    builds = _same_route(context, _same_sources(context, board))
    extents = _extents(builds, compiler)
    if "full" in extents:
        return "built", f"{what}, have given a verified {products.get(request.product).artifact}"
    span = _compiler_range(builds, compiler.name)
    if "files" in extents and span and versions.matches(major, span):
        return (
            "built",
            f"{what}: the sensitive files compile, and an older and a newer one gave verified wheels",
        )

    release = _same_release(context)
    if any(build.extent == "toolchain" for build in _same_route(context, release)):
        return (
            "toolchain",
            "configure and a short trial compile have passed on this release, but no full compile",
        )
    return "documented", f"{what}, have not been built in full" if release else _NOT_RUN


def _same_release(context: ReleaseContext, product: str = "") -> list[RecordedBuild]:
    return [
        b
        for b in products.recorded_builds(product or context.request.product, context.engine.name)
        if b.version == context.version
    ]


def _same_sources(
    context: ReleaseContext, board: BoardChoice | None = None, product: str = ""
) -> list[RecordedBuild]:
    sources = _sources(context.request, takes_debians(context, board))
    return [build for build in _same_release(context, product) if build.sources == sources]


def _same_route(context: ReleaseContext, builds: Sequence[RecordedBuild]) -> list[RecordedBuild]:
    """Keep the builds for the plan's architecture that were native, or cross, as the plan is."""
    return [b for b in builds if (b.arch, b.cross) == (context.target.arch, bool(context.request.board))]


def _extents(builds: Sequence[RecordedBuild], compiler: Choice) -> set[str]:
    """Return how much was compiled with a compiler's major version."""
    wanted = compiler.name, versions.major(compiler.version)
    return {b.extent for b in builds if (b.compiler, versions.major(b.compiler_version)) == wanted}


def _compiler_range(builds: Sequence[RecordedBuild], name: str) -> str:
    """Return the range of one compiler's major versions in the full builds; empty if it is in none."""
    full = [build for build in builds if build.compiler == name and build.extent == "full"]
    majors = sorted({versions.key(build.compiler_version)[0] for build in full})
    if len(majors) > 1:
        return f">={majors[0]},<={majors[-1]}"
    return str(majors[0]) if majors else ""


def _claimed_by_user(context: ReleaseContext, board: BoardChoice | None) -> Proof | None:
    """Read the `[[products.proof]]` rows that a user's catalog may hold, which name no compiler or sources."""
    for row in products.table().proof:
        if (row.product, row.engine, row.version) != (
            context.request.product,
            context.engine.name,
            context.version,
        ):
            continue
        if board is None:
            applies = not row.boards
        else:
            systems = {system and system.name for system in (board.compiler_from, board.python_from)}
            applies = board.board.name in row.boards and systems == {row.system}
        if applies:
            return row.level
    return None
