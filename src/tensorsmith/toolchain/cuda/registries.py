"""Where NVIDIA's files come from when they are not installed. Each supplier gives a folder in the cache."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path

from tensorsmith.catalog import nvidia
from tensorsmith.plan.calls import Invocation
from tensorsmith.standalone import archive, debian_packages, versions
from tensorsmith.standalone.cuda_layout import TITLES
from tensorsmith.standalone.errors import NoPlanError
from tensorsmith.standalone.files import digest
from tensorsmith.standalone.names import fill_names
from tensorsmith.store import conda, pypi
from tensorsmith.store.debian import package_set
from tensorsmith.system.context import Context
from tensorsmith.system.template import Template, sh


@dataclass(frozen=True)
class Component:
    """`kind` is `cuda`, `cudnn` or `nccl`. `cuda` is the toolkit release that a library is for."""

    kind: str
    version: str
    cuda: str = ""

    def __str__(self) -> str:
        return f"{TITLES[self.kind]} {self.version}" + (f" for CUDA {self.cuda}" if self.cuda else "")


@dataclass(frozen=True)
class Supplier(ABC):
    """A registry."""

    wanted: Component

    @abstractmethod
    def serves(self) -> bool:
        """Whether the registry may have it, as far as the catalog knows."""

    @abstractmethod
    def fetch(self, ctx: Context) -> Path:
        """The folder with the unpacked packages."""

    @abstractmethod
    def shell(self, folder: Template) -> str:
        """One Bash command that makes the same at `folder`."""


class Conda(Supplier):
    """conda-forge."""

    def serves(self) -> bool:
        return self.wanted.kind != "cuda" or versions.matches(
            self.wanted.version, nvidia.packaging().conda.toolkits
        )

    def fetch(self, ctx: Context) -> Path:
        kind, specs = self.wanted.kind, self._specs()
        if kind == "cuda":
            return conda.prefix(ctx, "cuda-conda", specs)
        own = nvidia.packaging().conda.cudnn if kind == "cudnn" else nvidia.packaging().conda.nccl
        builds = [p for name in own for p in conda.solve(ctx, specs) if p.name == name]
        exact = [f"{p.name} {p.version} {_build_string(p.file)}" for p in builds]
        return conda.prefix(ctx, f"{kind}-conda", exact, deps=False)

    def shell(self, folder: Template) -> str:
        return f"ts_conda {sh(folder, *self._specs())}"

    def _specs(self) -> list[str]:
        wanted, facts = self.wanted, nvidia.packaging().conda
        if wanted.kind == "cuda":
            return [f"cuda-version {versions.series(wanted.version)}.*", *facts.cuda]
        tie = next(spec for span, spec in facts.tie.items() if versions.matches(wanted.cuda, span))
        return [
            f"{wanted.kind} {wanted.version}.*",
            fill_names(tie, series=versions.series(wanted.cuda), major=versions.major(wanted.cuda)),
        ]


class Debian(Supplier):
    """Debian's non-free packages of the toolkit."""

    def serves(self) -> bool:
        return self.wanted.kind == "cuda" and self._release() is not None

    def fetch(self, ctx: Context) -> Path:
        ctx.activity(f"Fetch and unpack Debian's {self.wanted}")
        return Path(self._unpacking().run(ctx))

    def shell(self, folder: Template) -> str:
        return f'{{ unpacked=$({self._unpacking().shell()}) && ln -sfn "$unpacked" {sh(folder)}; }}'

    def _release(self) -> str | None:
        known = nvidia.packaging().debian.toolkits
        return next(
            (release for release in known if versions.matches(release, versions.series(self.wanted.version))),
            None,
        )

    def _unpacking(self) -> Invocation:
        facts, release = nvidia.packaging().debian, str(self._release())
        own = facts.toolkits[release]
        wanted = package_set((*facts.packages, *own.packages), own.suite, components=facts.components)
        return Invocation(
            debian_packages.unpacked,
            name=f"cuda-debian-{release}",
            sets=[asdict(wanted)],
            unwanted=facts.unwanted,
        )


class PyPI(Supplier):
    """NVIDIA's wheels of cuDNN and NCCL."""

    def serves(self) -> bool:
        return self.wanted.kind != "cuda" and versions.matches(self.wanted.cuda, nvidia.packaging().pypi.cuda)

    def fetch(self, ctx: Context) -> Path:
        (wheel,) = pypi.wheels(ctx, [self._requirement()], deps=False)

        def unpack(folder: Path) -> None:
            ctx.activity(f"Unpack {wheel.name}")
            archive.extract(wheel, folder)

        name = f"{self.wanted.kind}-pypi-{wheel.name.split('-')[1]}-{digest(wheel.parent.name)}"
        return ctx.cache.ensure(conda.KIND, name, unpack)

    def shell(self, folder: Template) -> str:
        return f"uv pip install --quiet --no-deps --target {sh(folder, self._requirement())}"

    def _requirement(self) -> str:
        wanted = self.wanted
        name = fill_names(nvidia.packaging().pypi.name, kind=wanted.kind, major=versions.major(wanted.cuda))
        return f"{name}=={wanted.version}.*"


SUPPLIERS: dict[str, type[Supplier]] = {"conda": Conda, "debian": Debian, "pypi": PyPI}


def suppliers(wanted: Component, origin: str) -> dict[str, Supplier]:
    """The registries to try, in order. `origin` is one of them, `download` for all but conda's, or `auto`."""
    names = {"auto": list(SUPPLIERS), "download": ["debian", "pypi", "conda"]}.get(origin, [origin])
    found = {name: supplier for name in names if (supplier := SUPPLIERS[name](wanted)).serves()}
    if not found:
        where = f"by {origin}" if origin in SUPPLIERS else "by a package registry"
        raise NoPlanError(f"{wanted} is not served {where}.", instead(wanted))
    return found


def instead(wanted: Component) -> str:
    """The next step when no registry has what is wanted."""
    if wanted.kind != "cuda":
        return f"Try another version, or give the path of NVIDIA's archive (--{wanted.kind} or --from)."
    facts = nvidia.packaging()
    return (
        f"CUDA {', '.join(facts.debian.toolkits)} can come from Debian, and "
        f"{facts.conda.toolkits} from conda-forge. For another, run NVIDIA's installer with "
        "`--silent --toolkit --toolkitpath=DIR`, which needs no root, and give DIR (--cuda or --from)."
    )


def _build_string(file: str) -> str:
    return file.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]
