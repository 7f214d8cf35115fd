"""The package is copied into exported scripts and into other Pythons, where nothing else of tensorsmith is."""

import ast
from pathlib import Path

import pytest

from tensorsmith import standalone

ROOT = Path(standalone.__file__).parent
RUN_BY_THE_WHEELS_PYTHON = ("verification", "fastbuild")


@pytest.mark.parametrize("name", sorted(str(path.relative_to(ROOT)) for path in ROOT.rglob("*.py")))
def test_a_module_parses_as_old_python_and_imports_nothing_of_the_rest(name):
    oldest = (3, 7) if name.startswith(RUN_BY_THE_WHEELS_PYTHON) else (3, 8)
    tree = ast.parse((ROOT / name).read_text(), feature_version=oldest)
    imports = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert [line for line in imports if "tensorsmith" in line] == []
