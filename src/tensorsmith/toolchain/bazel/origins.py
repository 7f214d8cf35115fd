"""Where a Bazel can come from (a release, conda-forge or its source), and the rule sets that it would download."""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from tensorsmith.catalog import bazel as catalog
from tensorsmith.plan.calls import Invocation
from tensorsmith.plan.placeholders import JOBS
from tensorsmith.standalone import archive, bazel, debian_packages, files, versions
from tensorsmith.standalone.bazel import (
    Bazel,
    check_launcher,
    date_ahead,
    from_release,
    release_file,
    set_up_conda,
    write_launcher,
)
from tensorsmith.standalone.errors import ChecksumError, NoPlanError, TensorsmithError, UsageError
from tensorsmith.store import conda, modules
from tensorsmith.store.debian import package_set
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text, ref

_VERSION = re.compile(r"\d{1,3}(\.\d{1,3}){0,2}(rc\d{1,3})?", re.ASCII)
_TOOLS = ("zip", "unzip", "python")


def provide(ctx: Context, version: str, origin: str = "auto") -> Path:
    """Return the launcher of a Bazel. `origin` is `auto`, `download`, `conda`, `source` or a dist archive."""
    bazel = obtain(ctx, version, origin)
    modules.publish(ctx, "bazel", bazel.version, bazel.prefix, paths={"PATH": [bazel.program.parent]})
    return bazel.program


def obtain(ctx: Context, version: str, origin: str = "auto") -> Bazel:
    """`version` if it is available, else another of its family, with a warning."""
    if not _VERSION.fullmatch(version):
        raise UsageError(f"{version!r} is not a Bazel version.", "Write one such as 6.5.0, or 6.")
    if origin == "auto":
        bazel = _first_that_works(ctx, version)
    elif origin in _ORIGINS:
        bazel = _ORIGINS[origin](ctx, version)
    elif os.path.isfile(origin):
        bazel = bootstrap(ctx, version, Path(origin))
    else:
        raise UsageError(f"{origin} is not a file.", "Give auto, download, conda, source or a dist archive.")
    if not versions.matches(bazel.version, version.partition("rc")[0]):
        ctx.notice(
            f"Warning: Bazel {version} is not available, so {bazel.version}, of the same major, is used."
        )
    return bazel


def _first_that_works(ctx: Context, version: str) -> Bazel:
    upstream = ctx.sources != "distro" and len(versions.key(version)) == 3
    locked = (ctx.recorded("toolchains", "bazel") or {}).get("origin")
    order = [locked] if locked in _ORIGINS else list(_ORIGINS) if upstream else ["conda"]
    failures = []
    for origin in order:
        try:
            return _ORIGINS[origin](ctx, version)
        except ChecksumError:
            raise
        except TensorsmithError as error:
            if len(order) == 1:
                raise
            ctx.log(f"No Bazel {version} by way of {origin}: {error.message}")
            failures.append(error.message)
    raise TensorsmithError(
        f"Bazel {version} could not be provided. {' '.join(failures)}",
        "Check the network, or put that Bazel on PATH.",
    )


def official(ctx: Context, version: str) -> Bazel:
    """The release's own binary."""
    if not (url := catalog.binary_url(version, os.uname().machine)):
        raise NoPlanError(f"Bazel has no release binary for {os.uname().machine}.", "Use --from source.")
    return Bazel(version, "download", from_release(ctx, url, version))


def conda_specs(version: str) -> list[str]:
    """What to ask conda-forge for: that version, and else another of its family."""
    return [f"bazel {wanted}.*" for wanted in (version.partition("rc")[0], catalog.family(version))]


def from_conda(ctx: Context, version: str) -> Bazel:
    """conda-forge's build, with its JDK."""
    spec, family = conda_specs(version)
    try:
        conda.solve(ctx, [spec])
    except TensorsmithError:
        spec = family
    prefix = conda.prefix(
        ctx,
        "bazel",
        [spec],
        finish=lambda folder: set_up_conda(ctx, str(folder)),
        check=lambda folder: check_launcher(ctx, folder),
    )
    date_ahead(prefix)  # a copy or a bundle may have lost the dates
    return Bazel(conda.installed(prefix)["bazel"], "conda", prefix)


def from_source(ctx: Context, version: str) -> Bazel:
    """Bootstrapped from the release's dist archive."""
    return bootstrap(ctx, version, release_file(ctx, catalog.dist_url(version), version).path)


_ORIGINS = {"download": official, "conda": from_conda, "source": from_source}


# The rule sets that Bazel would download for any C++ build, and where Debian's packages have them.
_DEBIAN_RULES = {
    "bazel_skylib": "usr/share/bazel/tools/skylib",
    "rules_cc": "usr/share/bazel/rules/cc",
    "rules_java": "usr/share/bazel/rules/java",
    "rules_proto": "usr/share/bazel/rules/proto",
}
_RULE_PACKAGES = ("bazel-skylib", "bazel-rules-cc", "bazel-rules-java", "bazel-rules-proto")
RULES = ref("bazel_rules")


def rule_sets(version: str) -> Invocation:
    """The call that binds RULES to a folder of rule sets, for builds whose downloads are off."""
    sets, added = [asdict(package_set(_RULE_PACKAGES))], _forwarding_files(version)
    return Invocation(debian_packages.unpacked, RULES, name="bazel-rules", sets=sets, extra_files=added)


def rule_folders(version: str) -> dict[str, Text]:
    """Each of those rule sets' folder, by repository name."""
    places = _DEBIAN_RULES | {row.repository: row.repository for row in catalog.native_rules(version)}
    return {name: RULES / place for name, place in places.items()}


def _forwarding_files(version: str) -> dict[str, str]:
    files: dict[str, str] = {}
    for row in catalog.native_rules(version):
        file = Path(row.repository, row.file)
        macros = (f"def {rule}(**attributes):\n    native.{rule}(**attributes)\n" for rule in row.rules)
        files |= {f"{row.repository}/WORKSPACE": "\n", str(file.with_name("BUILD")): "\n"}
        files[str(file)] = "\n".join(macros)
    return files


def bootstrap(ctx: Context, version: str, dist: Path) -> bazel.Bazel:
    """Bootstrap with a JDK that this release takes, and keep that JDK to run it with."""
    tools = conda.prefix(ctx, "openjdk", [f"openjdk {catalog.bootstrap(version).jdk}.*", *_TOOLS])
    java = next(home for home in (tools / "lib/jvm", tools) if (home / "bin/javac").exists())
    name = f"bazel-{version}-source-{files.sha256_file(dist)[:8]}"
    final = ctx.cache.entry(bazel.KIND, name)

    def make(folder: Path) -> None:
        tree = _unpack(dist, folder / "source")
        path = f"{java}/bin:{os.environ.get('PATH', os.defpath)}:{tools}/bin"
        built = compile_tree(ctx, version, tree, {"JAVA_HOME": str(java), "PATH": path})
        built.rename(folder / "bazel-real")
        files.remove(folder / "source")
        write_launcher(folder, final / "bazel-real", {"JAVA_HOME": str(java)})

    def check(folder: Path) -> None:
        check_launcher(ctx, folder)

    return bazel.Bazel(version, "source", ctx.cache.ensure(bazel.KIND, name, make, check))


def _unpack(dist: Path, folder: Path) -> Path:
    archive.extract(dist, folder)
    scripts = [*folder.glob("compile.sh"), *folder.glob("*/compile.sh")]
    if not scripts or not (scripts[0].parent / "derived").is_dir():
        raise UsageError(
            f"{dist.name} is no dist archive: it lacks {'derived/' if scripts else 'compile.sh'}.",
            "Give the release's bazel-VERSION-dist.zip. A plain source archive lacks the generated files.",
        )
    return scripts[0].parent


def compile_tree(ctx: Context, version: str, tree: Path, env: Mapping[str, str]) -> Path:
    """Run a tree's compile.sh and return the binary. EXTRA_BAZEL_ARGS in `env` come after ours."""
    jobs = ctx.bindings.get(JOBS.name) or str(len(os.sched_getaffinity(0)))
    args = [*catalog.bootstrap(version).args, f"--jobs={jobs}", env.get("EXTRA_BAZEL_ARGS", "")]
    (tree / "tmp").mkdir(exist_ok=True)
    settings = {
        # A static libstdc++ lets the result run without this compiler's module loaded.
        "BAZEL_LINKOPTS": "-static-libstdc++:-static-libgcc",
        "BAZEL_LINKLIBS": "-l%:libstdc++.a:-lm",
        "BAZEL_JAVAC_OPTS": "-J-Xmx2g",
        "EMBED_LABEL": version,
        "TMPDIR": str(tree / "tmp"),
        **env,
        "EXTRA_BAZEL_ARGS": " ".join(args).strip(),
    }
    ctx.activity(f"Bootstrap Bazel {version}")
    ctx.run(["bash", "./compile.sh"], cwd=tree, env=settings)
    if not (built := tree / "output/bazel").is_file():
        raise TensorsmithError("compile.sh ended without making output/bazel.", "Read its output in the log.")
    return built
