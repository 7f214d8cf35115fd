"""Archives unpack faithfully, stay in their folder and within limits, and fail cleanly when damaged."""

import errno
import io
import os
import random
import sys
import zipfile
from importlib import import_module
from tarfile import CHRTYPE, LNKTYPE, SYMTYPE

import pytest

from tensorsmith.standalone.archive import extract, is_archive
from tensorsmith.standalone.confined import ArchiveError, Limits
from tensorsmith.standalone.errors import TensorsmithError
from tests.support.archives import content, deb, tar

FILES = {"top/a.txt": "a", "top/日本 語/run.sh": "b", f"top/{'long' * 40}": ""}
UNPACKED = {"a.txt": (b"a", False), "日本 語/run.sh": (b"b", True), "long" * 40: (b"", False)}


def zipped(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, value in entries.items():
            info = zipfile.ZipInfo(name)
            link = isinstance(value, tuple)
            info.external_attr = (0o120777 if link else 0o100755 if name.endswith(".sh") else 0o100644) << 16
            archive.writestr(info, value[1] if link else value, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def zstd(entries):
    module = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    return module.compress(tar(entries, ""))


FORMATS = {
    "tar": lambda entries: tar(entries, ""),
    "gz": tar,
    "bz2": lambda entries: tar(entries, "bz2"),
    "xz": lambda entries: tar(entries, "xz"),
    "zst": zstd,
    "zip": zipped,
    "deb": deb,
}


@pytest.fixture
def unpack(tmp_path):
    def unpack(data, into="box/out", **options):
        (tmp_path / "archive").write_bytes(data)
        extract(tmp_path / "archive", tmp_path / into, **options)
        return tmp_path / into

    return unpack


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_is_told_from_its_content(unpack, tmp_path, kind):
    out = unpack(FORMATS[kind]({**FILES, "top/link": (SYMTYPE, "a.txt")}), strip=1)
    assert is_archive(tmp_path / "archive")
    assert content(out) == {**UNPACKED, "link": (b"a", False)}
    assert os.readlink(out / "link") == "a.txt"
    assert (out / "日本 語/run.sh").stat().st_mode & 0o7200 == 0o200  # writable, and not setuid


def test_filter_hard_links_and_times(unpack):
    data = tar({"a": "1", "b": (LNKTYPE, "a"), "skipped": "2"})
    out = unpack(data, keep=lambda name: name != "skipped")
    assert content(out) == {"a": (b"1", False), "b": (b"1", False)}
    assert (out / "a").stat().st_mtime == 1_000_000_000
    assert (unpack(data, keep_times=False) / "a").stat().st_mtime > 1_700_000_000


@pytest.mark.parametrize(
    "entries",
    [
        {"../escaped": "x"},
        {"a/../../escaped": "x"},
        {"link": (SYMTYPE, ".."), "link/escaped": "x"},
        {"link": (SYMTYPE, "a"), "link/escaped": "x"},
        {"a/here": (SYMTYPE, ".."), "up": (SYMTYPE, "a/here/..")},
        {"hard": (LNKTYPE, "../secret")},
        {"hard": (LNKTYPE, "absent")},
        {"device": (CHRTYPE, "")},
        {"a": "file", "a/b": "x"},
    ],
)
def test_an_entry_that_leaves_the_folder_is_refused(unpack, tmp_path, entries):
    (tmp_path / "box").mkdir()
    (tmp_path / "box/secret").write_text("kept")
    with pytest.raises(ArchiveError, match="Refusing"):
        unpack(tar(entries))
    assert sorted(os.listdir(tmp_path / "box")) == ["out", "secret"]
    assert not os.path.lexists(tmp_path / "box/out/up")


@pytest.mark.parametrize("make", [tar, zipped])
def test_absolute_names_and_links_are_refused(unpack, tmp_path, make):
    for entries in ({str(tmp_path / "escaped"): "x"}, {"link": (SYMTYPE, str(tmp_path))}):
        with pytest.raises(ArchiveError, match="outside its folder"):
            unpack(make(entries))
    assert not (tmp_path / "escaped").exists()


def test_links_already_in_the_folder_are_not_written_through(unpack, tmp_path):
    (tmp_path / "box/out").mkdir(parents=True)
    (tmp_path / "secret").write_text("kept")
    (tmp_path / "box/out/file").symlink_to(tmp_path / "secret")
    (tmp_path / "box/out/folder").symlink_to(tmp_path)
    unpack(tar({"file": "new"}))
    with pytest.raises(ArchiveError, match="leads outside"):
        unpack(tar({"folder/secret": "new"}))
    assert (tmp_path / "secret").read_text() == "kept"


def test_packages_share_a_root_and_their_absolute_links_stay_in_it(unpack):
    unpack(deb({"./usr/lib/libm.so": (SYMTYPE, "/lib/libm.so.6"), "./lib": (SYMTYPE, "usr/lib")}))
    out = unpack(deb({"./lib/libm.so.6": "m"}))
    assert os.readlink(out / "usr/lib/libm.so") == "../../lib/libm.so.6"
    assert (out / "usr/lib/libm.so").read_text() == "m"


@pytest.mark.parametrize("make", [tar, zipped])
@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (Limits(entries=2), "more than 2 entries"),
        (Limits(file_bytes=999), "the limit is 999"),
        (Limits(total_bytes=2999), "more than 2,999 bytes"),
        (Limits(archive_bytes=10), "larger than 10 bytes"),
    ],
)
def test_limits_are_held_before_the_entry_is_written(unpack, tmp_path, make, limits, message):
    data = make(dict.fromkeys("abc", "x" * 1000))
    with pytest.raises(ArchiveError, match=message):
        unpack(data, limits=limits)
    assert not (tmp_path / "box/out/c").exists()
    assert len(content(unpack(data, limits=Limits(len(data), 3000, 1000, 3)))) == 3


def test_a_huge_header_is_not_read_into_memory(unpack):
    with pytest.raises(ArchiveError, match="a header claims"):
        unpack(tar({"n" * (2 << 20): "x"}))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_cut_or_altered_archive_is_refused_or_gives_the_same_files(unpack, kind):
    rng = random.Random(kind)
    entries = {name: rng.randbytes(700) for name in "abc"}
    whole = FORMATS[kind](entries)
    damaged = [whole[: rng.randrange(min(len(whole), 4608))] for _ in range(12)]
    if kind in ("gz", "bz2", "xz", "deb"):  # those with a checksum over names and data
        for place in rng.sample(range(len(whole)), 12):
            damaged.append(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
    refused = 0
    for number, data in enumerate(damaged):
        try:
            assert content(unpack(data, str(number))) == {name: (entries[name], False) for name in entries}
        except ArchiveError:
            refused += 1
    assert refused >= 12


def test_no_mix_of_names_and_links_reaches_outside(unpack, tmp_path):
    rng = random.Random(9)

    def name(words):
        return "/".join(rng.choices(words, k=rng.randint(1, 3)))

    def value():
        return rng.choice(
            ["x", *[(kind, name(["a", "b", ".", ".."])) for kind in (SYMTYPE, SYMTYPE, LNKTYPE)]]
        )

    accepted = 0
    for number in range(150):
        out = tmp_path / str(number) / "1/2/out"
        try:
            unpack(tar([(name("ab"), value()) for _ in range(rng.randint(1, 5))], ""), out)
            accepted += 1
        except ArchiveError:
            pass
        for folder, folders, files in os.walk(tmp_path / str(number)):
            for path in (os.path.realpath(f"{folder}/{each}") for each in folders + files):
                assert path.startswith(str(out)) or (
                    str(out).startswith(path) and len(folder) < len(str(out))
                )
    assert accepted > 10


def test_a_full_disk_is_not_blamed_on_the_archive(unpack, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(TensorsmithError, match="No space") as caught:
        patched.setattr(os, "write", full)
        unpack(tar(FILES))
    assert not isinstance(caught.value, ArchiveError)
