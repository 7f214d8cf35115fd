"""Write docs/compatibility.md from the catalog: `python scripts/compatibility.py`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tensorsmith.catalog import faults, nvidia, releases, toolchains
from tensorsmith.catalog.rows import RANGE_CONDITIONS, Row
from tensorsmith.standalone import versions
from tensorsmith.standalone.versions import describe

PAGE = Path(__file__).parents[1] / "docs" / "compatibility.md"

_INTRODUCTION = """# Compatibility

This page is generated from the catalog by `python scripts/compatibility.py`; edit
`src/tensorsmith/catalog/data/` instead, where every fact has its source. A † marks a value that no
source confirmed. [Planning](planning.md) explains how the tables are used."""


def _grid(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    escaped = ([cell.replace("|", "\\|").replace("<", "&lt;") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


def _cell(row: Row, key: str, *, is_range: bool = False) -> str:
    if not (value := getattr(row, key)):
        return ""
    text = describe(value) if is_range else ", ".join(value) if isinstance(value, tuple) else str(value)
    return f"{text}†" if key in row.unconfirmed else text


def _releases() -> list[str]:
    rows = list(releases.table().series.values())[::-1]
    tested = [
        [row.latest, _cell(row, "python", is_range=True)]
        + [_cell(row, key) for key in ("compiler", "cxx", "bazel", "cuda", "cudnn")]
        for row in rows
    ]
    keys = ("gcc_fit", "clang_fit", "bazel_fit", "cuda_fit", "cudnn_fit", "cuda_downloads")
    fitting = [[versions.series(row.latest), *(_cell(row, k, is_range=True) for k in keys)] for row in rows]
    return [
        "## What upstream tested",
        _grid(["Release", "Python", "Compiler", "C++", "Bazel", "CUDA", "cuDNN"], tested),
        "## What the planner chooses from",
        "These are inferred from what upstream tested and packagers shipped. Known faults narrow them.",
        _grid(["Series", "GCC", "Clang", "Bazel", "CUDA", "cuDNN", "CUDA that Bazel downloads"], fitting),
    ]


def _nvidia() -> list[str]:
    keys = ("driver", "driver_floor", "gcc", "clang")
    cuda = [
        [
            series,
            *(_cell(row, key) for key in keys),
            describe(row.archs),
        ]
        for series, row in nvidia.cuda_releases().series.items()
    ]
    cudnn = [
        [_cell(row, k, is_range=True) for k in ("versions", "cuda", "archs")]
        for row in nvidia.cudnn_lines().line
    ]
    head = ["CUDA", "Its driver", "Oldest driver", "Newest GCC", "Newest Clang", "Compute capability"]
    return [
        "## CUDA",
        _grid(head, cuda),
        "## cuDNN",
        "The first row that matches counts.",
        _grid(["cuDNN", "CUDA", "Compute capability"], cudnn),
    ]


def _faults() -> list[str]:
    rows = []
    for fault in faults.table().fault:
        when = {
            k: describe("|".join(v)) if k in RANGE_CONDITIONS else " or ".join(v)
            for k, v in fault.when.items()
        }
        span = when.pop("tf", "any") + ("†" if fault.unconfirmed else "")
        conditions = "; ".join(f"{name} {value}".removesuffix(" any") for name, value in when.items())
        outcome = {"refuse": "refused", "avoid": "avoided", "note": "warning"}[fault.level]
        rows.append([span, conditions, fault.reason, outcome + (f"; fix `{fault.fix}`" if fault.fix else "")])
    return ["## Known faults", _grid(["Releases", "With", "Fault", "Outcome"], rows)]


def _supply() -> list[str]:
    rows = []
    for tool in ("python", "gcc", "clang", "bazel", "cuda", "cudnn", "nccl"):
        for offer in toolchains.offers(tool):
            listed = ", ".join(offer.versions) or describe(offer.range or "")
            needs = [" or ".join(offer.when.get("arch", ())), offer.glibc and f"glibc {offer.glibc}"]
            needs += [offer.cuda and f"CUDA {describe(offer.cuda)}", "" if offer.jetson else "not Jetson"]
            where = "; ".join(filter(None, needs)) + ("†" if offer.unconfirmed else "")
            rows.append([tool, offer.origin, listed, where, "yes" if offer.registry else "no"])
    return [
        "## What can be provided",
        _grid(["Tool", "Origin", "Versions", "Where", "With `--sources distro`"], rows),
    ]


def _official() -> list[str]:
    rows = [
        [
            f"{row.package} {row.version}",
            describe(row.python),
            ", ".join(f"{arch} {glibc}" for arch, glibc in row.glibc.items()),
            _cell(row, "cuda"),
            _cell(row, "gpu_code") + "".join(f"; PTX for {arch}" for arch in row.ptx),
        ]
        for row in releases.official().wheel
    ]
    return [
        "## Official wheels",
        "`doctor` checks a machine against these. The x86-64 TensorFlow wheels also need AVX.",
        _grid(["Wheel", "Python", "glibc", "CUDA", "GPU code"], rows),
    ]


def render() -> str:
    """Return the page."""
    return "\n\n".join([_INTRODUCTION, *_releases(), *_nvidia(), *_faults(), *_supply(), *_official()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
