"""The tflite_runtime wheel, built with upstream's Bazel rules."""

from tensorsmith.catalog.eras import Feature
from tensorsmith.catalog.faults import fixes_with_needs
from tensorsmith.catalog.rows import matching
from tensorsmith.checks.steps import audit_step
from tensorsmith.engines.bazel import bazel_build
from tensorsmith.engines.bazel.command import OUTPUT_ROOT
from tensorsmith.plan.actions import Action, Link, Run, WriteFile
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import CC, PYTHON, SOURCE, WORK
from tensorsmith.products.lite.cmake import compile_flags
from tensorsmith.products.lite.recipe import lite_verify_step, package_step
from tensorsmith.products.lite.tables import lite_by_bazel, lite_settings
from tensorsmith.sources.changes import fix_actions
from tensorsmith.sources.tree import tree_actions
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UsageError
from tensorsmith.standalone.names import fill_names
from tensorsmith.system.template import Text, cat, ref
from tensorsmith.toolchain.provision import provision_actions

_NUMPY = WORK / "numpy-headers"
_NUMPY_INCLUDE = ref("numpy_include")
_NUMPY_BUILD = """\
package(default_visibility = ["//visibility:public"])

cc_library(name = "numpy_headers", hdrs = glob(["include/**/*.h"]), includes = ["include"])

py_library(name = "pkg")
"""


def steps(choices: Choices) -> tuple[Step, ...]:
    """From source to a verified wheel."""
    if choices.request.ops_from:
        raise UsageError("--ops-from needs the CMake engine.", "Use --engine cmake.")
    lite, module = lite_by_bazel(), lite_settings().target
    library = SOURCE / f"bazel-bin/{lite.package}/{module}.so"
    numpy = [package for package in lite_settings().packages if package.startswith("numpy")]
    own_numpy = versions.matches(choices.version, lite.numpy_1)
    fixes = fixes_with_needs([*lite.fixes, *choices.fixes])
    repairs = [action for fix in fixes for action in fix_actions(fix)]
    build = bazel_build(
        choices,
        [f"//{lite.package}:{module}"],
        build_options(choices),
        repos={"pypi_numpy": _NUMPY} if own_numpy else {},
    )
    return (
        Step("source", (*tree_actions(choices), *repairs), outputs=(SOURCE,)),
        Step("provision", provision_actions(choices, numpy), needs=()),
        Step("configure", _numpy_repository() if own_numpy else (), outputs=(_NUMPY,) if own_numpy else ()),
        Step("compile", (build,), outputs=(library,)),
        package_step(choices, library, [OUTPUT_ROOT / build.name / "external"]),
        audit_step(choices),
        lite_verify_step(choices),
    )


def build_options(choices: Choices) -> list[Text]:
    """Bazel's options for the module. The user's --copt flags come last."""
    local = choices.compiler.origin != "hermetic"
    options: list[Text] = [
        fill_names(flag, python=versions.series(choices.python.version))
        for row in matching(lite_by_bazel().options, choices.facts)
        if local or not row.local_compiler
        for flag in row.flags
    ]
    options.append(cat("--repo_env=PYTHON_BIN_PATH=", PYTHON))
    if local:
        options.append(cat("--repo_env=CC=", CC))
    if choices.static_libstdcxx:
        options += [
            "--repo_env=BAZEL_LINKOPTS=-static-libgcc",
            "--repo_env=BAZEL_LINKLIBS=-l%:libstdc++.a:-lm",
        ]
    cmake_only = compile_flags(choices, cxx=False)
    cxx = [flag for flag in compile_flags(choices, cxx=True) if flag not in cmake_only]
    options += [f"--{kind}={flag}" for kind in ("cxxopt", "host_cxxopt") for flag in cxx]
    options += [option for fix in fixes_with_needs(choices.fixes) for option in fix.options]
    copts = [f"--copt={flag}" for flag in (*choices.cpu_flags, *choices.request.copts)]
    return [*options, *_feature_options(choices), *copts]


def features(version: str | None, arch: str) -> dict[str, Feature]:
    """What --with and --without may name."""
    return {
        name: Feature(name=name, default=True, answer=define)
        for name, define in lite_by_bazel().features.items()
    }


def _feature_options(choices: Choices) -> list[str]:
    defines = lite_by_bazel().features
    return [f"--define={defines[name]}={str(on).lower()}" for name, on in choices.request.features.items()]


def _numpy_repository() -> tuple[Action, ...]:
    ask = (PYTHON, "-c", "import numpy; print(numpy.get_include())")
    return (
        Run(
            ask, "Find NumPy 2's headers, with which the module loads under NumPy 1 too", bind=_NUMPY_INCLUDE
        ),
        WriteFile(_NUMPY / "WORKSPACE", "\n"),
        WriteFile(_NUMPY / "BUILD", _NUMPY_BUILD),
        Link(_NUMPY / "include", _NUMPY_INCLUDE),
    )
