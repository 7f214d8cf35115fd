"""The products, as the `product.toml` in each one's folder declares them, and the record of what was built."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tensorsmith.catalog.parsing import parse_fields
from tensorsmith.catalog.releases import Release
from tensorsmith.catalog.rows import NO_RANGE, Conditional, Range, Row, Span, Version, first
from tensorsmith.catalog.table import PRODUCT_FILE, Data, Table, product_folders, read_data
from tensorsmith.standalone.errors import UsageError, did_you_mean
from tensorsmith.standalone.names import fill_names

Proof = Literal["built", "toolchain", "documented"]


@dataclass(frozen=True, kw_only=True)
class Engine(Row):
    """One way to build a product."""

    key_field = "name"

    name: str
    recipe: str  # the module, in the product's folder, that makes the steps
    variant_of: str = ""  # the engine that it takes the place of, and whose name users know it by
    chosen_by: str = ""  # the flag that selects such a variant
    releases: Range = NO_RANGE  # those that it can build, if not all of the product's
    model_folders: bool = False  # whether a model for --ops-from may be a folder
    tools: tuple[Literal["bazel", "cuda"], ...] = ()  # besides a compiler and Python
    options: tuple[str, ...] = ()  # the flags that it acts on, besides those that every build takes
    not_with_plain: tuple[str, ...] = ()  # those of them that do nothing beside --plain
    packages: tuple[str, ...] = ()  # pip requirements of the build
    release_packages: bool = False  # whether it also needs those that the release lists
    any_python: bool = False  # whether a Python that upstream did not test is likely to work
    memory_share: float = 0.9  # of the machine's memory; the rest is left to the system and the engine
    compiles: str = ""  # the name by which a known fault says that it `affects` this build
    compiles_as: str = ""  # another product with the same compile, whose record then chooses the compiler
    debian_sources: bool = (
        False  # whether `--sources auto` takes Debian's files where they are known to build
    )


@dataclass(frozen=True, kw_only=True)
class Library(Row):
    """One shared library of a product: lib<name>.so."""

    name: str
    description: str = ""
    language: Literal["c", "c++"] = "c"
    soversion: str = "{major}"  # may also hold {minor}
    exports: tuple[str, ...] = ()  # patterns for its public symbols, as mangled; none if they are not known
    other_names: Mapping[str, str] = field(
        default_factory=dict
    )  # what to say to those who ask for a relative
    aliases: tuple[str, ...] = ()  # other names for pkg-config and find_package
    links: tuple[str, ...] = ()  # the product's libraries that its users link as well, where they were built
    cflags: tuple[str, ...] = ()
    client: str = ""  # the program that verify builds, in the product's folder; none if only others use it
    runs_models: bool = False  # the client runs the .tflite models that it is sent, and checks nothing itself

    def soname(self, version: str) -> str:
        """The name under which programs look for it."""
        major, minor = version.split(".")[:2]
        return f"lib{self.name}.so." + fill_names(self.soversion, major=major, minor=minor)


@dataclass(frozen=True, kw_only=True)
class CondaBuild(Row):
    """A release of a product that conda-forge has built."""

    version: Version
    packages: tuple[str, ...]
    arch: str = "x86_64"
    gpus: Range | None = None  # the compute capabilities of its CUDA build, if one is known


@dataclass(frozen=True, kw_only=True)
class Product(Row):
    """Something that `build` makes."""

    key_field = "name"
    rest_field = "release_changes"

    name: str
    title: str
    artifact: Literal["wheel", "library"]
    releases: Range
    engines: tuple[str, ...]  # the default first
    engine: Mapping[str, Engine]
    release_changes: Mapping[str, Any]  # by engine: the keys of a release that differ for this product
    library: tuple[Library, ...] = ()
    other_names: Mapping[str, str] = field(
        default_factory=dict
    )  # what to say to those who ask for a relative
    aliases: tuple[str, ...] = ()
    too_old: str = ""  # why earlier releases cannot be built
    default_release: Literal["newest", "built"] = "newest"
    conda: tuple[CondaBuild, ...] = ()  # newest first
    position: int = 100  # in lists of products

    def __post_init__(self) -> None:
        for name in (*self.engines, *self.release_changes):
            if name not in self.engine:
                raise ValueError(f"unknown key or engine {name!r}. {did_you_mean(name, self.engine)}")
            self.changes_for(name)

    def changes_for(self, engine: str) -> dict[str, Any]:
        """The fields of a Release that have other values when this product is built with an engine."""
        return parse_fields(self.release_changes.get(engine, {}), Release)

    def takes(self, option: str) -> bool:
        """Whether any of its engines acts on a flag."""
        return any(option in engine.options for engine in self.engine.values())


@dataclass(frozen=True, kw_only=True)
class Cost(Conditional):
    """What a cold build takes. `per_arch` is what each GPU architecture adds to `cpu_minutes`."""

    product: str
    engine: str
    plain: bool | None = None  # None for builds both with and without --plain
    cpu_minutes: Span
    per_arch: Span = (0, 0)
    most_jobs: int | None = None  # beyond which the build gets no faster
    base_gib: float
    job_gib: Span
    largest_job_gib: float = 0  # what the largest file takes to compile, if more than `job_gib`
    disk_gib: Span
    cuda_disk_gib: Span = (0, 0)


@dataclass(frozen=True, kw_only=True)
class Claim(Row):
    """A user's own statement that a release builds. It names no compiler or sources."""

    product: str
    engine: str
    version: Version
    level: Literal["built", "toolchain"]
    boards: tuple[str, ...] = ()
    system: str | None = None


@dataclass(frozen=True, kw_only=True)
class Products(Row):
    """The products by name, and their costs."""

    rest_field = "by_name"

    by_name: Mapping[str, Product]
    cost: tuple[Cost, ...]
    proof: tuple[Claim, ...] = ()


@dataclass(frozen=True, kw_only=True)
class RecordedBuild(Row):
    """One run. Its `extent` is a verified result, the sensitive files alone, or configure and the canary."""

    product: str
    engine: str
    version: Version
    sources: Literal["distro", "upstream"]
    compiler: Literal["gcc", "clang"]
    compiler_version: Version
    arch: str  # of the result
    cross: bool
    python: Version
    cpu: str
    distribution: str  # of the machine that built
    extent: Literal["full", "files", "toolchain"]


@dataclass(frozen=True, kw_only=True)
class Proofs(Row):
    """The record of what has been compiled."""

    build: tuple[RecordedBuild, ...]


def _from_product_files() -> Data:
    data: Data = {"cost": []}
    for name, folder in product_folders().items():
        data[name] = dict(read_data(folder / PRODUCT_FILE))
        data["cost"] += [row | {"product": name} for row in data[name].pop("cost", ())]
    return data


table = Table("products", Products, built_in=_from_product_files)
proofs = Table("proofs", Proofs)


def all_products() -> list[Product]:
    """Every product, in the order in which to list them."""
    return sorted(table().by_name.values(), key=lambda product: product.position)


def names() -> list[str]:
    """The names of all products."""
    return [product.name for product in all_products()]


def get(name: str) -> Product:
    """A product by its name or an alias, in any case."""
    word = name.strip().lower().replace("_", "-")
    for product in all_products():
        if word in (product.name, *product.aliases):
            return product
    advice = next(
        (product.other_names[word] for product in all_products() if word in product.other_names), None
    )
    raise UsageError(f"Unknown product {name!r}.", advice or did_you_mean(word, names()))


def cost(product: str, engine: str, version: str, *, plain: bool) -> Cost:
    """What a build takes."""
    rows = [row for row in table().cost if (row.product, row.engine) == (product, engine)]
    return first((row for row in rows if row.plain in (None, plain)), {"tf": [version]})


def recorded_builds(product: str, engine: str) -> list[RecordedBuild]:
    """List the recorded runs of one recipe."""
    return [row for row in proofs().build if (row.product, row.engine) == (product, engine)]
