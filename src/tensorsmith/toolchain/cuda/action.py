"""The action that provides CUDA, cuDNN or NCCL in a build or an exported script."""

from dataclasses import dataclass
from pathlib import Path

from tensorsmith.catalog import nvidia
from tensorsmith.plan import placeholders
from tensorsmith.plan.actions import Action
from tensorsmith.plan.calls import Invocation
from tensorsmith.plan.choices import Choices
from tensorsmith.standalone import cuda_layout, debian_packages
from tensorsmith.standalone.errors import NoPlanError
from tensorsmith.store import conda
from tensorsmith.system.context import Context
from tensorsmith.system.template import Template, Text, cat, ref, sh, variable
from tensorsmith.toolchain.cuda import registries
from tensorsmith.toolchain.cuda.provide import fingerprint, from_path, from_registry, provide
from tensorsmith.toolchain.cuda.registries import Component

PLACEHOLDERS = {"cuda": placeholders.CUDA, "cudnn": placeholders.CUDNN, "nccl": placeholders.NCCL}


_HOME = ref("nvidia_home")


def cuda_actions(choices: Choices) -> tuple[Action, ...]:
    """Bind CUDA, CUDNN and NCCL, each unless it is not chosen or Bazel downloads it."""
    if choices.cuda is None:
        return ()
    return tuple(
        ProvideNvidia(
            Component(kind, c.version, "" if kind == "cuda" else choices.cuda.version), c.origin, c.path
        )
        for kind, c in (("cuda", choices.cuda), ("cudnn", choices.cudnn), ("nccl", choices.nccl))
        if c and c.origin not in ("hermetic", "source")
    )


@dataclass(frozen=True)
class ProvideNvidia(Action):
    """Assemble one component and bind its placeholder. `origin` and `path` are those of the plan's choice."""

    wanted: Component
    origin: str
    path: str | None = None

    def describe(self) -> str:
        where = self.path or ("the installed one" if self.origin == "host" else "packages")
        return f"Assemble {self.wanted} from {where}"

    def inputs(self, ctx: Context) -> list[str]:
        return [fingerprint(self.wanted.kind, Path(self.path), self.wanted.version)] if self.path else []

    def run(self, ctx: Context) -> None:
        wanted = self.wanted
        if self.path:
            prefix = from_path(ctx, wanted, Path(self.path))
        elif self.origin == "host":
            prefix = provide(ctx, wanted.kind, wanted.version, "host", wanted.cuda)
        else:
            prefix = from_registry(ctx, wanted, self._registries())
        ctx.bind(PLACEHOLDERS[wanted.kind], prefix)

    def shell(self) -> list[str]:
        kind, version = self.wanted.kind, self.wanted.version
        out = conda.shell_folder(f"{kind}-{version}", self.wanted.cuda, self.origin, self.path)
        lines: list[str] = []
        sources: tuple[Text, ...]
        if self.path:
            sources = (self.path,)
        elif self.origin == "host":
            sources = (f"/usr/local/cuda-{self.wanted.cuda or version}", "/usr/local/cuda", "/usr")
            lines, sources = (
                [f"{variable(_HOME)}=${{{kind.upper()}_HOME:-/usr/local/cuda}}"],
                (_HOME, *sources),
            )
        else:
            unpacked = conda.shell_folder(f"{kind}-files", str(self.wanted), self.origin)
            lines, sources = self._fetch_lines(unpacked), (unpacked,)
        assembly = Invocation(cuda_layout.assemble_first, kind=kind, sources=sources, out=out, wanted=version)
        notice = f"{self.wanted} is NVIDIA's and comes under {nvidia.packaging().licences[kind]}."
        return [
            *lines,
            assembly.shell(),
            f"echo {sh(notice)} >&2",
            f"{variable(PLACEHOLDERS[kind])}={sh(out)}",
        ]

    def definitions(self) -> list[str]:
        functions = (cuda_layout.assemble_first, debian_packages.unpacked)
        return [text for function in functions for text in Invocation(function).definitions()]

    def _fetch_lines(self, folder: Template) -> list[str]:
        try:
            suppliers = registries.suppliers(self.wanted, self._registries()).values()
        except NoPlanError as error:
            return [f"echo {sh(error.message, error.fix)} >&2; exit {error.exit_code}"]
        done = sh(cat(folder, ".complete"))
        fetch = " ||\n    ".join(supplier.shell(folder) for supplier in suppliers)
        return [f"if [ ! -e {done} ]; then", f"  {fetch}", f"  touch {done}", "fi"]

    def _registries(self) -> str:
        """The plan names the registry to try first; the others stand in for it."""
        return "download" if self.origin == "download" else "auto"
