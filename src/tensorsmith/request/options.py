"""The table of choices, from which flags, variables, configuration keys and their checks all come."""

import os
import shlex
from typing import Any, Literal, NamedTuple

from tensorsmith.catalog import boards, products
from tensorsmith.request import values
from tensorsmith.request.model import TOOLS, Request
from tensorsmith.standalone.credentials import public_data


def _board(text: str) -> str:
    return boards.board(text).name


def _system(text: str) -> str:
    return boards.system(text).name


class Option(NamedTuple):
    """How one field of a Request is spelled and read."""

    name: str  # the flag, without its dashes
    metavar: str  # empty for a switch
    help: str
    read: values.Reader
    many: str = ""  # for a list: its field in Request
    commas: bool = False  # a list whose items may also be joined by commas
    # Which builds act on it: `all`, or those whose engine lists it. Any other build warns of an `optional` one,
    # and refuses an `essential` one, since it would make something else than was asked for.
    scope: Literal["all", "optional", "essential"] = "optional"
    needs: str = ""  # the flags without one of which it does nothing
    private: bool = False  # may hold a credential, so it is never echoed

    @property
    def field(self) -> str:
        """Its field in Request."""
        return self.many or self.name.replace("-", "_")

    @property
    def variable(self) -> str:
        """Its environment variable."""
        return "TENSORSMITH_" + self.name.replace("-", "_").upper()

    def is_set(self, request: Request) -> bool:
        """Whether a request asks for something with it."""
        value = getattr(request, self.field)
        return bool(value) and not (self.scope == "essential" and value in ("none", "auto"))

    def is_foreign_to(self, product: products.Product) -> bool:
        """Whether every build of a product would refuse it."""
        return self.scope == "essential" and not product.takes(self.name)


def _gpu(name: str, metavar: str, text: str, read: values.Reader) -> Option:
    return Option(name, metavar, text, read, scope="essential")


def _common(name: str, metavar: str, text: str, read: values.Reader, **more: Any) -> Option:
    return Option(name, metavar, text, read, scope="all", **more)


def _engine(text: str) -> str:
    return str(
        values.one_of(*{name for product in products.all_products() for name in product.engines})(text)
    )


VERSION = Option(
    "version",
    "VERSION",
    "a release, a series or latest (default: the newest that fits; for Lite, that has been built)",
    values.release,
)

GROUPS: dict[str, tuple[Option, ...]] = {
    "toolchain": (
        _common("python", "3.11|PATH", "the Python that the wheel is for", values.python),
        _common("compiler", "gcc@11|clang@18|PATH", "the C++ compiler", values.compiler),
        Option(
            "bazel",
            "VERSION",
            "the Bazel version",
            values.tool("bazel", "6.5.0", paths=False),
            scope="essential",
        ),
        _common("engine", "cmake|bazel", "what builds Lite (default: cmake)", _engine),
    ),
    "GPU": (
        _gpu("gpu", "auto|none|6.1,12.0", "compute capabilities or product names", values.gpus),
        _gpu("cuda", "11.8|PATH", "the CUDA toolkit", values.tool("cuda", "11.8", none=True)),
        _gpu("cudnn", "8.9|PATH", "cuDNN: a version, folder or archive", values.tool("cudnn", "8.9")),
        _gpu("nccl", "2.22|PATH|none", "NCCL, for several GPUs", values.tool("nccl", "2.22", none=True)),
        _gpu("cuda-compiler", "nvcc|clang", "what compiles GPU code", values.one_of("nvcc", "clang")),
        _gpu(
            "cuda-mode",
            "local|hermetic",
            "a toolkit on this machine, or one that Bazel downloads (from 2.18)",
            values.one_of("local", "hermetic"),
        ),
    ),
    "target": (
        _common("cpu", "native|x86_64_v3|NAME", "the CPU to tune for", str.lower),
        Option(
            "cpu-feature",
            "NAME",
            "a feature beyond --cpu, for kernels that are chosen at run time",
            values.word,
            "cpu_features",
            commas=True,
        ),
        Option("board", "BOARD", "cross-build Lite for a board, such as rpi4-64", _board, scope="essential"),
        Option("target-os", "OS", "the board's OS release, such as trixie", _system, scope="essential"),
    ),
    "resources": (
        _common("jobs", "N", "parallel compiles (default: from cores and memory)", values.count),
        _common("memory", "6G", "the memory that the build may use", values.size),
    ),
    "the wheel": (
        Option("name", "NAME", "the package's name", values.package_name),
        _common("with", "FEATURE", "turn a feature on", values.word, many="with_features", commas=True),
        _common(
            "without", "FEATURE", "turn a feature off", values.word, many="without_features", commas=True
        ),
        Option("copt", "FLAG", "a compiler flag, as in --copt=-O2; comes last", values.line, "copts"),
        Option("bazel-arg", "ARG", "an option for Bazel; comes last", values.line, "bazel_args"),
        Option("cxx-abi", "0|1", "the value of _GLIBCXX_USE_CXX11_ABI", values.one_of("0", "1")),
        Option("cxx-std", "17|gnu++17", "the C++ standard", values.cxx_standard),
        Option("plain", "", "build as upstream's script does, without tuning", values.switch),
        Option(
            "ops-from", "MODEL", "compile only these models' ops", values.path, "ops_from", scope="essential"
        ),
    ),
    "sources": (
        _common(
            "sources",
            "auto|upstream|distro",
            "where sources and toolchains come from",
            values.one_of("auto", "upstream", "distro"),
        ),
        Option("source", "PATH", "your own tree: a folder or archive, never modified", values.path),
        Option("ref", "REF", "a git branch, tag or commit, in place of a release", values.git_ref),
        Option(
            "repository",
            "URL",
            "the git repository that holds --ref",
            values.location,
            private=True,
            needs="ref",
        ),
        _common(
            "mirror",
            "URL",
            "download from URL/host/path; add ,direct to fall back",
            values.mirrors,
            private=True,
        ),
        _common("offline", "", "use only what is in the cache", values.switch),
        Option("patch", "FILE", "a patch to apply to the tree", values.path, "patches"),
        Option("system-libs", "NAME", "use the system's copy", values.word, "system_libs", commas=True),
        Option(
            "pin-dep",
            "NAME=VERSION|ARCHIVE",
            "change the pin of one of the tree's dependencies",
            values.pair("NAME=VERSION or NAME=ARCHIVE", values.version_or_archive),
            "pin_deps",
        ),
        Option(
            "override-repo",
            "NAME=DIR",
            "take a Bazel repository from a folder",
            values.pair("NAME=DIR", values.path),
            "override_repos",
        ),
    ),
    "shared caches": (
        Option("ccache-dir", "DIR", "a ccache store for CMake builds", values.path),
        Option("remote-cache", "URL", "a Bazel remote cache", values.line, private=True),
        Option("remote-executor", "URL", "a Bazel remote execution service", values.line, private=True),
        Option(
            "remote-header",
            "NAME=VALUE",
            "a header for the remote services; never logged",
            values.pair("NAME=VALUE", values.line),
            "remote_headers",
            private=True,
            needs="remote-cache remote-executor",
        ),
    ),
}
OPTIONS = tuple(option for group in GROUPS.values() for option in group)


_BRING_CODE = (
    "copt", "bazel-arg", "source", "repository", "patch", "pin-dep", "override-repo",
    "mirror", "ccache-dir", "remote-cache", "remote-executor",
)  # fmt: skip


def find(key: str) -> Option | None:
    """Look an option up by its flag or its field, whichever the case, with `-` or `_`."""
    key = key.strip().lower().replace("-", "_")
    return next((o for o in (VERSION, *OPTIONS) if key in (o.field, o.name.replace("-", "_"))), None)


def words_for(option: Option, value: Any) -> list[str]:
    """Spell one option's value as command-line words."""
    flag, words = f"--{option.name}", []
    if option.name == "memory":
        value = f"{value >> 20}M" if value % (1 << 30) else f"{value >> 30}G"
    for item in map(str, value if option.many else [value]):
        words += [flag] if value is True else [f"{flag}={item}"] if item[0] == "-" else [flag, item]
    return words


def arguments(request: Request) -> list[str]:
    """Spell a request as command-line words, less its secrets."""
    words = [request.product, *filter(None, [request.version])]
    for option in OPTIONS:
        value = getattr(request, option.field)
        if value and option.name != "remote-header" and (option.name, value) != ("sources", "auto"):
            words += words_for(option, public_data(value))
    return words


def brings_code(option: Option, value: Any) -> bool:
    """Whether a choice names a program, a raw flag, or a place from which code comes."""
    if option.field in TOOLS:
        return os.path.isabs(value or "")
    return bool(value) and option.name in _BRING_CODE


def command(verb: str, request: Request, *extra: str) -> str:
    """Spell a request as a command that can be pasted into a shell."""
    return shlex.join(["tensorsmith", verb, *arguments(request), *extra])


def engine_for(request: Request) -> products.Engine | None:
    """The engine that a request means, or the variant that one of its flags selects; None if there is none."""
    product = products.get(request.product)
    name = request.engine or product.engines[0]
    given = {option.name for option in OPTIONS if option.is_set(request)}
    variants = (
        each for each in product.engine.values() if each.variant_of == name and each.chosen_by in given
    )
    return next(variants, product.engine.get(name))
