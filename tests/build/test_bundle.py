import dataclasses
import hashlib
import io
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tensorsmith.plan.actions import Action
from tensorsmith.products.lite import recipe as lite
from tensorsmith.standalone import store
from tensorsmith.system.cache import default_root

FILES = {"source": b"the tree", "provision": b"a compiler", "verify": b"numpy"}


@dataclass(frozen=True)
class Needs(Action):
    """A fake of an action that downloads one file."""

    url: str
    sha256: str

    def describe(self):
        return "Fetch a file"

    def run(self, ctx):
        store.fetch(ctx, self.url, self.sha256)

    prefetch = run

    def shell(self):
        return []


@pytest.fixture
def bundle(cli, recipe, monkeypatch, tmp_path):
    """A bundle, after which the server is gone and the cache is another, empty one."""
    needs = {}
    for name, content in FILES.items():
        (tmp_path / f"{name}.bin").write_bytes(content)
        needs[name] = Needs((tmp_path / f"{name}.bin").as_uri(), hashlib.sha256(content).hexdigest())

    def steps(choices):
        return [
            dataclasses.replace(step, actions=(*filter(None, [needs.get(step.name)]), *step.actions))
            for step in recipe.steps(choices)
        ]

    monkeypatch.setattr(lite, "steps", steps)
    cli("build", "lite", "2.14.1", "--until", "source")
    unrelated = default_root() / "downloads" / "unrelated"
    unrelated.mkdir()
    (unrelated / ".tensorsmith.json").write_text("{}")
    (tmp_path / "source.bin").unlink()  # so it must come from the first cache
    recipe.ran.clear()
    made = cli("cache", "bundle", "lite", "2.14.1", "--json").json
    assert (made["entries"], recipe.ran) == (3, ["source", "provision"])
    assert len(list(default_root().glob("downloads/*/*.bin"))) == 3
    for name in ("provision", "verify"):
        (tmp_path / f"{name}.bin").unlink()
    monkeypatch.setenv("TENSORSMITH_CACHE", str(tmp_path / "other cache"))
    recipe.ran.clear()
    return Path(made["path"])


def test_a_bundle_builds_offline_and_all_that_is_missing_is_named_first(cli, recipe, bundle):
    build = ("build", "lite", "2.14.1", "--offline", "--json")
    message = cli(*build).json["error"]["message"]
    assert "source.bin" in message and "provision.bin" in message and recipe.ran == []
    assert cli("cache", "import", bundle).code == 0
    next(default_root().glob("downloads/*/verify.bin")).write_text("corrupt")
    assert "verify.bin" in cli(*build).json["error"]["message"] and "compile" not in recipe.ran
    assert cli("cache", "import", bundle).code == 0
    assert cli(*build).code == 0 and recipe.ran == ["source", "provision", "compile", "package", "verify"]


def tar_of(name, content):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        header = tarfile.TarInfo(name)
        header.size = len(content)
        tar.addfile(header, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda data: data.replace(b"a compiler", b"A compiler"), "provision.bin is missing or altered"),
        (lambda data: data[: len(data) // 2], "bundle"),
        (lambda data: data.replace(b'"format": 1,\n "plan"', b'"format": 2,\n "plan"'), "newer format"),
        (lambda data: tar_of("notes.txt", b"x"), "not a bundle"),
        (lambda data: b"text", "bundle"),
    ],
)
def test_a_damaged_bundle_imports_nothing(cli, bundle, damage, said):
    bundle.write_bytes(damage(bundle.read_bytes()))
    ran = cli("cache", "import", bundle)
    assert ran.code == 2 and said in ran.err and not list(default_root().glob("downloads/*"))


def test_a_users_file_is_not_replaced(cli, recipe):
    Path("thesis.tar").write_text("mine")
    assert cli("cache", "bundle", "lite", "--out", "thesis.tar").code == 2
    assert Path("thesis.tar").read_text() == "mine"
