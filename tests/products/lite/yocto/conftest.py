import pytest


@pytest.fixture
def export(cli, tmp_path):
    """Export into tmp_path/layer. The result also has `folder`, `recipe` and `text(name)`."""

    def run(*words, board="rpi4-64", out=None):
        folder = out or tmp_path / "layer"
        ran = cli("export", "yocto", "lite", *words, "--board", board, "--out", folder, "--json")
        ran.folder, ran.text = folder, lambda name: (folder / name).read_text()
        recipes = list(folder.glob("recipes-framework/*/python3-*.bb"))
        ran.recipe = recipes[0].read_text() if recipes else None
        return ran

    return run
