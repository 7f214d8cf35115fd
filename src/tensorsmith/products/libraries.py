"""The last steps of every product that is a library: package, audit and verify."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorsmith.catalog import products
from tensorsmith.checks import library_audit, library_file
from tensorsmith.checks.child import Expected
from tensorsmith.checks.library_setting import for_target
from tensorsmith.checks.library_verify import FOLDER, Setting, client_actions
from tensorsmith.checks.steps import Unchecked, WriteChecks, cannot_run, conclude, planned_target
from tensorsmith.host.model import Host
from tensorsmith.plan.actions import Action, BuildOnlyCheck, Remove
from tensorsmith.plan.calls import Call, Invocation
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import ARTIFACT, SOURCE, WORK
from tensorsmith.standalone import library_client
from tensorsmith.standalone.errors import Finding
from tensorsmith.standalone.pack_library import pack_library
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text


@dataclass(frozen=True)
class PackLibrary(Call):
    """Add links, package files and licences to `stage`, pack it, and bind ARTIFACT."""

    stage: Text
    archive: Text
    product: str
    version: str
    packages: tuple[Mapping[str, Any], ...]
    dependencies: tuple[Text, ...]
    run_path: bool

    def describe(self) -> str:
        return "Pack the libraries, with their headers, licences, and files for pkg-config and CMake"

    def invocation(self) -> Invocation:
        return Invocation(pack_library, ARTIFACT, tree=SOURCE, **vars(self))


@dataclass(frozen=True)
class UnpackLibrary(Call):
    """Unpack ARTIFACT into a fresh folder."""

    minor = True
    folder: Text

    def describe(self) -> str:
        return "Unpack the archive"

    def invocation(self) -> Invocation:
        return Invocation(library_client.unpack, archive=ARTIFACT, folder=self.folder)


@dataclass(frozen=True)
class AuditLibrary(BuildOnlyCheck):
    """Check the sonames and symbols, and that what the libraries need is what the target has."""

    target: Host
    here: bool

    def describe(self) -> str:
        return "Compare what the libraries need with what the target has"

    def run(self, ctx: Context) -> None:
        archive, work = ctx.path(ARTIFACT), str(ctx.path(WORK))
        with library_file.opened(ctx, archive, "audit") as installed:
            result = library_audit.audit(
                archive.name, installed, self.target, here=self.here, build_folder=work
            )
        findings = list(result.findings)
        if self.target.gpus and not result.contents.gpu_code:
            message = "CUDA was planned, and the libraries hold no GPU code."
            findings.append(Finding("cpu-only-build", "error", message, "Check --bazel-arg and --without."))
        ctx.record("checks", "audit", result.to_json())
        for line in result.unchecked:
            ctx.log(f"Not compared: {line}")
        conclude(ctx, findings, "The library would not work on the target")


def packages_of(product: str, version: str, cflags: Sequence[str] = ()) -> tuple[dict[str, Any], ...]:
    """A product's libraries as `pack_library.Package` takes them. `cflags` are for their users' C++."""
    return tuple(
        {
            "name": library.name,
            "soname": library.soname(version),
            "description": library.description,
            "language": library.language,
            "names": [library.name, *library.aliases] if library.client else [],
            "links": list(library.links),
            "cflags": [*library.cflags, *(cflags if library.language == "c++" else ())],
        }
        for library in products.get(product).library
    )


def package_step(
    choices: Choices,
    stage: Text,
    *,
    before: Sequence[Action] = (),
    dependencies: Sequence[Text] = (),
    cflags: Sequence[str] = (),
) -> Step:
    """Pack the folder `stage`, which the actions `before` fill with include/ and lib/lib<name>.so.<version>.

    Each of `dependencies` is a folder of third-party source folders, whose licences the archive carries.
    """
    abi = [f"-D_GLIBCXX_USE_CXX11_ABI={choices.request.cxx_abi}"] if choices.request.cxx_abi else []
    pack = PackLibrary(
        stage,
        WORK / f"dist/{choices.product}-{choices.version}-linux-{choices.target.arch}.tar.gz",
        choices.product,
        choices.version,
        packages_of(choices.product, choices.version, [*cflags, *abi]),
        tuple(dependencies),
        run_path=not choices.board,  # a folder of the machine that links means nothing on a board
    )
    return Step("package", (*before, pack), outputs=(ARTIFACT,))


def audit_step(choices: Choices) -> Step:
    """Audit against the target as planned."""
    here = choices.target == choices.build_host and not choices.cuda
    return Step("audit", (AuditLibrary(planned_target(choices), here),))


def verify_step(
    choices: Choices,
    names: Sequence[str],
    *,
    expected: Expected | None = None,
    static: bool = False,
    env: Mapping[str, Text] | None = None,
    unchecked: Sequence[Action] = (),
) -> Step:
    """Unpack the archive afresh, and build and run the client of each library in `names`."""
    prefix = FOLDER / "prefix"
    provide, setting = for_target(choices, Setting(prefix, expected or Expected(), env=env or {}))
    if not setting.launcher and (reason := cannot_run(choices)):
        return Step(
            "verify",
            (Unchecked("running the library", reason, "Run `tensorsmith verify ARCHIVE` on the target."),),
        )
    libraries = [library for library in products.get(choices.product).library if library.name in names]
    actions = [*provide, UnpackLibrary(prefix)]
    if any(library.runs_models for library in libraries):
        actions.append(WriteChecks())
    for library in libraries:
        actions += client_actions(choices.product, library, setting, static=static)
    return Step("verify", (*actions, *unchecked, Remove(FOLDER)))
