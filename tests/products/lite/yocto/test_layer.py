"""What a layer says, for each release and board."""

import re
import shlex

import pytest

from tensorsmith.catalog import boards, releases
from tensorsmith.plan.actions import Run
from tensorsmith.products.lite.recipe import steps
from tensorsmith.products.lite.yocto import tables
from tensorsmith.products.lite.yocto.choose import choose
from tensorsmith.products.lite.yocto.tables import yocto
from tensorsmith.request.model import Request
from tensorsmith.resolve.resolver import resolve
from tensorsmith.system.template import sh
from tests.support.planning import machine

RELEASES = [release.name for release in tables.all_releases()]


def items(recipe, variable):
    return re.search(rf'^{variable} \+?= "(.*?)"', recipe, re.M | re.S)[1].replace("\\", "").split()


def options(words):
    return dict(word[2:].split("=", 1) for word in words if word.startswith("-D"))


def test_every_source_is_fetched_pinned_licensed_and_given_to_cmake(export):
    recipe = export("2.14.1").recipe
    addresses, checksums = items(recipe, "SRC_URI"), items(recipe, "LIC_FILES_CHKSUM")
    given = options(items(recipe, "EXTRA_OECMAKE"))
    assert releases.upstream().sha256["2.14.1"] in recipe
    for name, pin in yocto().pins["2.14.1"].items():
        (address,) = [each for each in addresses if each.endswith(f"/deps/{name}")]
        assert f'SRCREV_{re.search("name=([^;]+)", address)[1]} = "{pin.commit}"' in recipe
        assert any(each.startswith(f"file://deps/{name}/") for each in checksums)
        assert f"${{S}}/deps/{name}" in given.values()
    assert {
        "FP16_SOURCE_DIR",
        "FXDIV_SOURCE_DIR",
        "PSIMD_SOURCE_DIR",
        "PTHREADPOOL_SOURCE_DIR",
    } < given.keys()
    assert given["FETCHCONTENT_FULLY_DISCONNECTED"] == "ON" and "[network]" not in recipe


@pytest.mark.parametrize("board", ["rpi4-64", "rpi4", "rpi5", "armv7"])
def test_cmake_gets_what_the_cross_build_gives_it(export, board):
    choices = resolve(
        Request("lite", "2.14.1", board=board, sources="distro"), machine(os="debian 12", glibc="2.36")
    )
    (configure,) = [step for step in steps(choices) if step.name == "configure"]
    run = [action for action in configure.actions if isinstance(action, Run)][-1]
    cross = options(shlex.split(sh(*run.argv)))
    portable = {name: value for name, value in cross.items() if re.fullmatch(r"[\w.]+", value)}
    portable = {name: value for name, value in portable.items() if not name.startswith("CMAKE_FIND_ROOT")}
    recipe = export("2.14.1", board=board).recipe
    assert {"CMAKE_SYSTEM_PROCESSOR", "CMAKE_BUILD_TYPE"} < portable.keys()
    assert portable.items() <= options(items(recipe, "EXTRA_OECMAKE")).items()
    assert set(items(recipe, "HOST_CC_ARCH")[1:]) <= set(shlex.split(cross["CMAKE_CXX_FLAGS"]))


@pytest.mark.parametrize("name", RELEASES)
def test_each_release_gets_its_own_syntax(export, name):
    ran, at = export("--yocto-release", name, "--camera", "--jobs", "3"), RELEASES.index
    texts = [ran.text(file) for file in ran.json["files"] if "/files/" not in file]
    old, new = (re.findall(rf"\w{mark}(?:append|remove|\$\{{PN|pn-)", "".join(texts)) for mark in "_:")
    assert (bool(old), bool(new)) == (at(name) < at("honister"), at(name) >= at("honister"))
    assert (
        ("${UNPACKDIR}" in ran.recipe)
        == (at(name) >= at("styhead"))
        == ("${WORKDIR}/pack.py" not in ran.recipe)
    )
    assert ("openembedded-core" in ran.text("kas.yml")) == (at(name) >= at("whinlatter"))
    assert ("AND" in items(ran.recipe, "LICENSE")) == (at(name) >= at("blacksail"))
    assert f'LAYERSERIES_COMPAT_tflite = "{name}"' in ran.text("conf/layer.conf")
    assert "@{" not in "".join(texts)


def test_fixes_follow_the_releases_tools(export):
    dunfell, wrynose = (export("--yocto-release", name).recipe for name in ("3.1", "wrynose"))
    for old in ("ARM_BF16=OFF", yocto().pybind11[0].commit):
        assert old in dunfell and old not in wrynose
    for new in ("-include cstdint", "incompatible-pointer-types", yocto().pybind11[1].commit):
        assert new in wrynose and new not in dunfell


@pytest.mark.parametrize("board", boards.all_boards(), ids=lambda board: board.name)
def test_every_board(export, board):
    ran = export(board=board.name)
    assert f"machine: {board.yocto_machine}\n" in ran.text("kas.yml")
    assert (
        ("meta-raspberrypi" in ran.text("kas.yml")) == ("bmaptool" in ran.text("README.md")) != board.generic
    )
    assert ("-DTFLITE_ENABLE_XNNPACK=OFF" in ran.recipe) == (board.arch == "armv6l")
    assert "core-image-weston" in ran.text("README.md") and "Edge TPU is not included" in ran.text(
        "README.md"
    )


@pytest.mark.parametrize(
    ("version", "release"),
    [("2.8", "kirkstone"), ("2.14.1", "scarthgap"), ("2.19", "scarthgap"), ("2.21", "wrynose")],
)
def test_the_default_release_suits_the_version(export, version, release):
    assert export(version).json["yocto_release"] == release


def test_warnings(export):
    assert export().json["warnings"] == []
    assert "known not to build" in export("2.12", "--yocto-release", "styhead").json["warnings"][0]
    assert "scarthgap suits it" in export("--yocto-release", "latest").text("README.md")


@pytest.mark.parametrize(
    "words", [["2.3.1", "--yocto-release", "zeus"], ["2.3.1"], ["--yocto-release", "3.0"]]
)
def test_an_old_pair_is_refused_with_commands_that_work(export, cli, tmp_path, words):
    ran = export(*words)
    assert ran.code == 3 and "long out of support" in ran.err and not ran.folder.exists()
    offered = re.findall("`tensorsmith (.*?)`", ran.json["error"]["fix"])
    assert [cli(*command.split(), "--out", tmp_path / "offered").code for command in offered] == [0, 0]


@pytest.mark.parametrize(
    ("words", "board", "code", "said"),
    [
        (["--yocto-release", "scartgap"], "rpi4", 2, "scarthgap"),
        (["--yocto-release", ""], "rpi4", 2, "not a known"),
        (["--yocto-release", "9x"], "rpi4", 2, "not a known"),
        (["--yocto-release", "dunfell"], "rpi5", 3, "no raspberrypi5"),
        ([], "rpi9", 2, "not a known board"),
        (["--camera"], "aarch64", 2, "no Raspberry Pi"),
        (["--python", "3.11"], "rpi4", 2, "--python does not apply"),
        (["--with", "gpu"], "rpi4", 2, "no feature"),
        (["--copt=-DX=${Y}"], "rpi4", 2, "cannot go in a recipe"),
        (['--copt=-DX="a b"'], "rpi4", 2, "cannot go in a recipe"),
        (["--run", "--offline"], "rpi4", 2, "BB_NO_NETWORK"),
    ],
)
def test_bad_input_writes_nothing(export, words, board, code, said):
    ran = export(*words, board=board)
    assert (ran.code, ran.folder.exists()) == (code, False) and said in ran.err


def test_a_board_and_lite_are_required(cli, tmp_path):
    for product, said in (("lite", "--board"), ("tensorflow", "Lite only")):
        ran = cli("export", "yocto", product, "--out", tmp_path / "layer")
        assert ran.code == 2 and said in ran.err


def test_the_users_choices_reach_the_recipe(export, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORSMITH_COMPILER", "clang@18")  # meant for other commands
    patch = tmp_path / "速い fix;1.diff"
    patch.write_text("--- a/x\n+++ b/x\n")
    ran = export("--patch", patch, "--copt=-O2", "--without", "xnnpack", "--name", "mine", "--memory", "6G")
    assert items(ran.recipe, "SRC_URI")[-1] == "file://0001-fix-1.patch"
    copy = ran.text("recipes-framework/tensorflow-lite/files/0001-fix-1.patch")
    assert copy.startswith("Upstream-Status:") and copy.endswith(patch.read_text())
    assert all(each in ran.recipe for each in ('-DNDEBUG -O2"', "TFLITE_ENABLE_XNNPACK=OFF", "--name mine"))
    assert '"-j 3"' in ran.text("kas.yml")


def test_exporting_again_replaces_only_what_was_not_edited(export):
    first = export("2.16.2", "--camera")
    (first.folder / "notes.txt").write_text("mine")
    second = export("2.14.1")
    found = {str(path.relative_to(first.folder)) for path in first.folder.rglob("*") if path.is_file()}
    assert found == {*second.json["files"], "notes.txt", ".tensorsmith-layer.json"}
    assert not (first.folder / "recipes-bsp").exists()

    (first.folder / "kas.yml").write_text("edited")
    refused = export("--yocto-release", "dunfell")
    assert refused.code == 2 and "kas.yml" in refused.err
    assert (refused.text("kas.yml"), refused.recipe) == ("edited", second.recipe)
    assert export("--force").text("kas.yml").startswith("# Run")


def test_an_edited_leftover_stays(export):
    (append,) = export("--camera").folder.glob("recipes-bsp/*/*")
    append.write_text("edited")
    assert "was edited" in export().json["warnings"][0] and append.read_text() == "edited"


@pytest.mark.parametrize("name", ["layer", "layer/README.md", "layer/conf", "layer/kas.yml/inside"])
def test_the_users_files_are_never_replaced(export, tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert export().code == 2
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_a_layer_for_the_default_release_says_that_newer_ones_exist(export, tmp_path):
    default = export()
    assert default.json["version"] == "2.14.1" and "Newer releases exist" in default.text("README.md")
    assert "Newer releases" not in export("2.14.1", out=tmp_path / "named").text("README.md")
    assert choose(Request("lite", "latest", board="rpi4-64")).version == "2.22.0"
