"""Build Lite on each distribution and with each compiler, and rewrite the table of what is proven.

It asks only the package registries and this machine's Debian mirror, unless TENSORSMITH_MIRROR names more.
"""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from scripts.matrix import record, runs
from scripts.matrix.agreement import Reference
from scripts.matrix.cases import Case, CaseError, all_cases
from tensorsmith.standalone.errors import TensorsmithError


def chosen_cases(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Case]:
    """The cases that the command line names, in its order; else all of them, or CI's."""
    known = {case.name: case for case in all_cases()}
    if unknown := [name for name in options.cases if name not in known]:
        parser.error(f"there is no case {unknown[0]!r}; choose from {', '.join(known)}")
    cases = [known[name] for name in options.cases or known]
    return [case for case in cases if case.ci or not options.ci]


def use_defaults(scratch: Path) -> None:
    """Drop the user's own choices. With an empty folder as the mirror, no public archive is asked."""
    kept = ("CACHE", "CCACHE_DIR", "CONDA_CHANNEL", "DEBIAN_MIRROR", "JOBS", "MEMORY", "MIRROR")
    for name in list(os.environ):
        if name.startswith("TENSORSMITH_") and name.removeprefix("TENSORSMITH_") not in kept:
            del os.environ[name]
    os.environ["XDG_CONFIG_HOME"] = str(scratch / "no-config")
    os.environ["TENSORSMITH_MIRROR"] = os.environ.get("TENSORSMITH_MIRROR") or str(scratch / "empty-mirror")


def run_case(case: Case, folder: Path, reference: Reference) -> runs.Passed | None:
    """Run a case and print how it went. A failed case's folder is kept."""
    print(f"{case.name}: running", flush=True)
    folder.mkdir()
    try:
        if case.extent == "full":
            passed = runs.full_build(case, folder, folder / "log.txt", reference)
        else:
            passed = runs.sensitive_files(case)
    except CaseError as error:
        print(f"{case.name}: FAILED. {error} See {folder}", flush=True)
        return None
    except TensorsmithError as error:
        print(f"{case.name}: FAILED. {error.message} {error.fix}", flush=True)
        return None
    print(f"{case.name}: {passed.summary}", flush=True)
    shutil.rmtree(folder)
    return passed


def main() -> int:
    """Run the cases. The status is 1 if any failed."""
    parser = argparse.ArgumentParser(prog="python -m scripts.matrix", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="names from cases.toml (default: all)")
    parser.add_argument("--ci", action="store_true", help="run only CI's cases, and record nothing")
    parser.add_argument("--list", action="store_true", help="print the cases and stop")
    options = parser.parse_args()
    cases = chosen_cases(parser, options)
    if options.list:
        for case in cases:
            print(
                f"{case.name:15} {case.extent:6} {case.system.title if case.system else ' '.join(case.flags)}"
            )
        return 0

    scratch = Path(tempfile.mkdtemp(prefix="tensorsmith-matrix-")).resolve()
    use_defaults(scratch)
    reference, failed = Reference(scratch / "models"), []
    for case in cases:
        passed = run_case(case, scratch / case.name, reference)
        if not passed:
            failed.append(case.name)
        if not options.ci:
            record.write(record.with_result(record.read(), case, passed and record.row_of(case, passed)))
    if failed:
        print(f"Failed: {' '.join(failed)}")
        return 1
    shutil.rmtree(scratch)
    return 0


if __name__ == "__main__":
    sys.exit(main())
