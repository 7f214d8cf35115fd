import dataclasses
import hashlib
import io
import json
import platform
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorsmith.build import bundle as bundles
from tensorsmith.plan.actions import Action
from tensorsmith.products.lite import recipe as lite
from tensorsmith.standalone import git, store
from tensorsmith.standalone.cache import MARKER
from tensorsmith.standalone.errors import ChecksumError, UsageError
from tensorsmith.standalone.files import sha256_file
from tensorsmith.system.cache import Cache, default_root
from tests.released.surface import STORED
from tests.support.archives import commit, tar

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


def members_of(bundle):
    with tarfile.open(bundle) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def repack(members, path, *, plan=None):
    """Write a bundle whose list of hashes agrees with whatever it holds, as a forger would."""
    manifest = json.loads(members["bundle.json"])
    content = {name: data for name, data in members.items() if name != "bundle.json"}
    manifest["sha256"] = {name: hashlib.sha256(data).hexdigest() for name, data in content.items()}
    manifest["plan"] = manifest["plan"] if plan is None else plan
    path.write_bytes(tar({"bundle.json": json.dumps(manifest), **content}))
    return path


def altered(members, name, content, **marker):
    folder = name.rpartition("/")[0]
    info = json.loads(members[f"{folder}/{MARKER}"])["info"] | marker
    return members | {name: content, f"{folder}/{MARKER}": json.dumps({"format": 1, "info": info}).encode()}


RELEASED = members_of(STORED / "bundle.tar")
PAYLOADS = [name for name in RELEASED if name.endswith((".gz", ".txt", ".whl"))]


@given(
    name=st.sampled_from(PAYLOADS),
    content=st.binary(max_size=20),
    fix_marker=st.booleans(),
    cached=st.booleans(),
)
@settings(max_examples=40)
def test_an_altered_entry_is_refused_or_never_used_or_named_as_unpinned(
    tmp_path_factory, name, content, fix_marker, cached
):
    folder = tmp_path_factory.mktemp("import")
    cache = Cache(folder / "cache")
    if cached:
        bundles.add_to(cache, STORED / "bundle.tar")
    marker = {"sha256": hashlib.sha256(content).hexdigest()} if fix_marker else {}
    try:
        taken = bundles.add_to(cache, repack(altered(RELEASED, name, content, **marker), folder / "a.tar"))
    except UsageError:
        assert (cache.root / name).exists() == cached
    else:
        assert "unpinned.txt" in name and any("unpinned.txt" in title for title in taken.on_trust)
        assert bool(taken.kept) == cached
    if cached:
        assert (cache.root / name).read_bytes() == RELEASED[name]
    cache.release()


def test_a_lock_file_holds_what_has_no_pin(ctx, server):
    ctx.sources, (url, _) = "upstream", server.put("a.txt", b"good")
    path = store.fetch(ctx, url).path
    ctx.locked, ctx.offline = ctx.records, True
    path.write_bytes(b"evil")
    forged = {"file": path.name, "sha256": hashlib.sha256(b"evil").hexdigest()}
    path.with_name(MARKER).write_text(json.dumps({"info": forged}))
    with pytest.raises(ChecksumError):
        store.fetch(ctx, url)


def test_a_lock_file_holds_the_files_of_a_commit(ctx, server):
    ctx.sources = "upstream"
    commit(server.root / "repository", {"a.c": "good"})
    path = git.fetch(ctx, f"{server.url}/repository", "main", name="tree")
    ctx.locked, ctx.offline = ctx.records, True
    path.write_bytes(tar({"tree/a.c": "evil"}))
    path.with_name(MARKER).write_text(json.dumps({"info": {"file": path.name, "sha256": sha256_file(path)}}))
    with pytest.raises(ChecksumError, match="content"):
        git.fetch(ctx, f"{server.url}/repository", "main", name="tree")


def test_a_pinned_file_is_checked_at_each_use_whatever_its_marker_says(ctx, server):
    ctx.sources, (url, sha256) = "upstream", server.put("a.txt", b"good")
    path = store.fetch(ctx, url, sha256).path
    path.write_bytes(b"evil")
    path.with_name(MARKER).write_text(json.dumps({"info": {"file": path.name, "sha256": sha256_file(path)}}))
    assert store.fetch(ctx, url, sha256).path.read_bytes() == b"good"


@pytest.mark.parametrize("file", ["/etc/passwd", "../../cache.json"])
def test_a_marker_that_names_another_path_is_refused(cli, tmp_path, file):
    members = altered(RELEASED, PAYLOADS[0], RELEASED[PAYLOADS[0]], file=file)
    ran = cli("cache", "import", repack(members, tmp_path / "a.tar"))
    assert ran.code == 2 and "altered" in ran.err


def test_a_bundle_with_no_plan_is_damaged(cli, tmp_path):
    ran = cli("cache", "import", repack(RELEASED, tmp_path / "a.tar", plan={}))
    assert ran.code == 2 and "damaged" in ran.err


def test_a_bundle_for_another_architecture_is_refused_at_once(cli, recipe, tmp_path):
    other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
    (tmp_path / "node.toml").write_text(f'arch = "{other}"')
    ran = cli("cache", "bundle", "lite", "2.14.1", "--host", tmp_path / "node.toml")
    assert ran.code == 2 and f"Make it on a machine that is {other}" in ran.err and recipe.ran == []
