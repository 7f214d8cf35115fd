"""What every library product shares, tried on a tiny real library: packing, --prefix, audit and verify."""

import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from tensorsmith import api
from tensorsmith.standalone.files import sha256_file

PRODUCTS = Path(__file__).parent / "toy_libraries"
CLIENT = PRODUCTS / "adder/client.c"
BUILD = ("build", "adder", "2.14.1")


@pytest.fixture(autouse=True)
def _adder(monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORSMITH_PRODUCTS", str(PRODUCTS))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def built(cli):
    done = cli(*BUILD, "--prefix", "first", "--json")
    assert done.code == 0, done.out + done.err
    return done.json


@pytest.fixture
def moved(built, tmp_path):
    """The prefix, somewhere else than where it was unpacked."""
    return Path(shutil.move(built["prefix"], tmp_path / "else where"))


def output(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def causes(report):
    return [finding["cause"] for finding in report["findings"]]


def test_the_archive_has_the_usual_layout_and_a_lock_file(built, tmp_path):
    with tarfile.open(built["archive"]) as archive:
        links = {entry.name: entry.linkname for entry in archive if entry.issym()}
        names = archive.getnames()
    assert links == {"lib/libadder.so": "libadder.so.2", "lib/libadder.so.2": "libadder.so.2.14.1"}
    assert {"include/adder.h", "share/licenses/adder/tensorflow/LICENSE"} <= set(names)
    assert (built["wheel"], built["prefix"]) == (None, str(tmp_path / "first"))
    lock = json.loads(Path(built["lock"]).read_text())
    assert lock["archive"]["sha256"] == sha256_file(Path(built["archive"]))
    assert lock["checks"]["audit"]["findings"] == []
    for kind in ("so", "a"):
        assert lock["checks"][f"verify (libadder.{kind})"]["counts"] == {"passed": 1}


@pytest.mark.parametrize("package", ["adder", "add-er", "adder-static"])
def test_pkg_config_works_wherever_the_files_are(moved, package):
    script = 'eval "cc \\"\\$1\\" $(pkg-config --cflags --libs "$2") -o client" && ./client'
    env = {**os.environ, "PKG_CONFIG_PATH": str(moved / "lib/pkgconfig")}
    assert output("sh", "-c", script, "sh", CLIENT, package, env=env) == "passed: sum\n"
    assert ("libadder.so.2" in output("readelf", "-d", "client")) == (package != "adder-static")


def test_find_package_works_wherever_the_files_are_and_knows_the_version(moved):
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(client C)
        find_package(adder 2.15 QUIET)
        if(adder_FOUND)
          message(FATAL_ERROR "2.14.1 was taken for 2.15")
        endif()
        find_package(adder 2.10 REQUIRED)
        foreach(kind adder static)
          add_executable(${{kind}}_client "{CLIENT}")
          target_link_libraries(${{kind}}_client adder::${{kind}})
        endforeach()
    """)
    output("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={moved}")
    output("cmake", "--build", "build")
    assert output("build/adder_client") == output("build/static_client") == "passed: sum\n"


def test_audit_and_verify_take_an_archive_or_a_folder(cli, built, moved):
    for path in (built["archive"], moved):
        audit = cli("audit", path, "--json").json
        assert audit["ok"] and audit["libraries"][0]["soname"] == "libadder.so.2"
        assert [run.facts["package"] for run in api.verify(path) if run.ok] == ["libadder.so", "libadder.a"]
    assert "libadder.so.2" in cli("audit", moved).out
    assert "1 passed" in cli("verify", moved).out
    assert causes(cli("audit", moved, "--board", "rpi4-64", "--json").json) == ["library-platform-mismatch"]


def test_a_library_without_package_files_is_verified_too(moved):
    shutil.rmtree(moved / "lib/pkgconfig")
    assert [run.ok for run in api.verify(moved)] == [True]


def test_a_wrong_result_stops_the_build_and_nothing_is_unpacked(cli):
    done = cli(*BUILD, "--copt=-DERROR=1", "--prefix", "first")
    assert done.code == 1 and "2 + 3 gave 6" in done.err
    assert not os.path.exists("first") and list(Path("dist").rglob("*.UNVERIFIED.txt"))


def test_audit_names_private_symbols(cli):
    (finding,) = cli(*BUILD, "--copt=-DLEAK", "--json").json["checks"]["audit"]["findings"]
    assert finding["cause"] == "private-symbols-exported" and "helper" in finding["message"]


def test_an_incomplete_folder_fails_by_name(cli, moved):
    (moved / "lib/libadder.so.2").unlink()
    assert causes(cli("audit", moved, "--json").json) == ["soname-link-missing"]
    (moved / "include/adder.h").unlink()
    done = cli("verify", moved, "--json")
    assert done.code == 1 and "adder.h" in done.json["findings"][0]["message"]
    (moved / "lib/libadder.so.2.14.1").write_bytes(b"\x7fELF cut short")
    assert causes(cli("audit", moved, "--json").json) == ["library-damaged"]


def test_an_exported_script_makes_the_same_archive(built, tmp_path):
    Path("build.sh").write_text(api.export(api.Request("adder", "2.14.1")).text)
    shutil.move("dist", "direct")
    assert "passed: sum" in output("bash", "build.sh", stderr=subprocess.STDOUT)
    name = os.path.basename(built["archive"])
    assert sha256_file(tmp_path / "dist" / name) == sha256_file(tmp_path / "direct" / name)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("build", "lite", "--prefix", "here"), "--prefix is for libraries"),
        ((*BUILD, "--prefix", "file/below"), "--prefix: "),
        ((*BUILD, "--install"), "--prefix DIR"),
        (("audit", "."), "holds no library"),
        (("verify", "."), "holds no library"),
        (("verify", ".", "--python", "3.11"), "this is a library"),
        (("audit", "file.tar.gz"), "is damaged"),
        (("audit", "libadder.so.2"), "single file"),
    ],
)
def test_bad_usage_is_explained(cli, words, said):
    for name in ("file", "file.tar.gz", "libadder.so.2"):
        Path(name).write_text("text")
    done = cli(*words)
    assert done.code and said in done.err
