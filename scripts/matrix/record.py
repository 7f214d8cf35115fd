"""Write the matrix's results into the catalog's proofs.toml, and the table in the manual."""

import json
import platform
import re
import tomllib
from typing import Any

from scripts.matrix.cases import CHECKOUT, Case, all_cases
from scripts.matrix.runs import Passed
from tensorsmith.catalog.table import DATA
from tensorsmith.standalone import versions

PROOFS = DATA / "proofs.toml"
PAGE = CHECKOUT / "docs/lite.md"
_TABLE = re.compile(r"(?s)(?<=<!-- The matrix writes this table. -->\n\n).*?\n(?=\n)")
_SOURCE = "scripts/matrix, case "
_EXTENTS = {"full": "verified wheel", "files": "sensitive files"}

Row = dict[str, Any]


def row_of(case: Case, passed: Passed) -> Row:
    """Describe what ran, which for a default command is the planner's choice."""
    plan = passed.plan
    machine = platform.freedesktop_os_release()
    own_system = f"{machine['NAME'].removesuffix(' GNU/Linux')} {machine.get('VERSION_ID', '')}".strip()
    return {
        "product": plan["product"],
        "engine": plan["engine"],
        "version": plan["version"],
        "sources": passed.sources,
        "compiler": plan["compiler"]["name"],
        "compiler_version": plan["compiler"]["version"],
        "arch": passed.arch,
        "cross": plan["board"] is not None,
        "python": versions.series(plan["python"]["version"]),
        "cpu": plan["cpu"],
        "distribution": case.system.title if case.system else own_system,
        "extent": case.extent,
        "source": _SOURCE + case.name,
    }


def with_result(rows: list[Row], case: Case, row: Row | None) -> list[Row]:
    """Replace a case's row, or drop it if the case failed. Rows that are not the matrix's stay, at the end."""
    by_source = {each["source"]: each for each in rows} | {_SOURCE + case.name: row}
    ours = [by_source.get(_SOURCE + each.name) for each in all_cases()]
    return [*filter(None, ours), *(each for each in rows if not each["source"].startswith(_SOURCE))]


def read() -> list[Row]:
    """The rows of proofs.toml."""
    return list(tomllib.loads(PROOFS.read_text(encoding="utf-8"))["build"])


def write(rows: list[Row]) -> None:
    """Rewrite proofs.toml below its opening comment, and the manual's table."""
    comment = PROOFS.read_text(encoding="utf-8").partition("\n[[build]]")[0]
    blocks = ["".join(f"{key} = {json.dumps(value)}\n" for key, value in row.items()) for row in rows]
    PROOFS.write_text("\n[[build]]\n".join([comment, *blocks]), encoding="utf-8")
    PAGE.write_text(page(rows), encoding="utf-8")


def page(rows: list[Row]) -> str:
    """The manual's page, with a line in its table for each run of Lite's CMake build."""
    lines = [
        "| Case | Compiler | Wheel for | Python | Built on | Extent |",
        "|---|---|---|---|---|---|",
    ]
    by_cmake = [row for row in rows if (row["product"], row["engine"]) == ("lite", "cmake")]
    for row in sorted(by_cmake, key=_table_order):
        _, is_case, name = row["source"].partition(_SOURCE)
        cells = (
            f"`{name}`" if is_case else "none",
            f"{'GCC' if row['compiler'] == 'gcc' else 'Clang'} {row['compiler_version']}",
            f"{row['arch']}, {row['cpu']} (cross)" if row["cross"] else row["cpu"],
            row["python"],
            row["distribution"],
            _EXTENTS[row["extent"]],
        )
        lines.append(f"| {' | '.join(cells)} |")
    return _TABLE.sub("\n".join(lines) + "\n", PAGE.read_text(encoding="utf-8"))


def _table_order(row: Row) -> tuple[object, ...]:
    return row["cross"], row["arch"], row["compiler"] != "gcc", versions.key(row["compiler_version"])
