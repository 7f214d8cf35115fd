"""Layers under the real oelint-adv, kas and BitBake parser, and the catalog against the real sources."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import tarfile
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tensorsmith.catalog import distro
from tensorsmith.products.lite.tables import lite_pins
from tensorsmith.products.lite.yocto import tables
from tensorsmith.products.lite.yocto.sources import hosted_archive
from tensorsmith.products.lite.yocto.tables import yocto
from tensorsmith.standalone.debian_packages import source_tarball
from tensorsmith.standalone.files import write_file
from tensorsmith.standalone.lite import pins
from tensorsmith.store.debian import archive as debian_archive
from tensorsmith.store.debian import source_of
from tensorsmith.system.context import Context
from tensorsmith.toolchain.python import environment

pytestmark = pytest.mark.real

RELEASES = ["dunfell", "kirkstone", "scarthgap", "wrynose", tables.all_releases()[-1].name]
RECIPE = "python3-tensorflow-lite"
DELEGATE = "tensorflow/lite/delegates/xnnpack/xnnpack_delegate.cc"
LOAD_KAS = """
import json, sys
from kas.includehandler import ConfigFile
print(json.dumps([ConfigFile.load(name).config for name in sys.argv[1:]]))
"""


@pytest.fixture(scope="module")
def real_ctx(real_cache):
    real_cache.prepare()
    return Context(real_cache, sources="distro")


@pytest.fixture(scope="module")
def tools(real_ctx):
    wanted = ["oelint-adv>=9.11,<10", "kas>=5.5,<6", "bitbake-setup==2.19.0"]
    return environment(real_ctx, sys.executable, wanted).bin


def run(*words, **options):
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)


def lint_errors(tools, folder, release):
    files = [*folder.glob("recipes-*/*/*.bb*"), folder / "conf/layer.conf"]
    # That rule asks the home page's server whether it is up.
    options = ["--quiet", "--jobs=1", "--release", release, "--suppress", "oelint.vars.homepageping"]
    linted = run(tools / "oelint-adv", *options, *files)
    lines = (linted.stdout + linted.stderr).splitlines()
    assert lines and all(line.startswith(str(folder)) for line in lines), lines
    return [line for line in lines if ":error:" in line]


def parse(tools, folder):
    return run(
        tools / "python", Path(__file__).with_name("parse_layer.py"), folder, folder.with_name("build")
    )


def parsed(tools, folder):
    result = parse(tools, folder)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@pytest.mark.parametrize("release", RELEASES)
def test_oelint_finds_no_error(export, tools, release):
    assert lint_errors(tools, export("2.14.1", "--yocto-release", release, "--camera").folder, release) == []


def test_kas_accepts_every_file(export, tools, tmp_path):
    folders = [export("--yocto-release", name, "--camera", out=tmp_path / name).folder for name in RELEASES]
    loaded = run(tools / "python", "-c", LOAD_KAS, *(folder / "kas.yml" for folder in folders))
    assert loaded.returncode == 0, loaded.stderr
    for config in json.loads(loaded.stdout)[:-1]:
        repositories = [row for row in config["repos"].values() if "url" in row]
        assert len(repositories) >= 3 and all(len(row["commit"]) == 40 for row in repositories)
    (folders[0] / "kas.yml").write_text((folders[0] / "kas.yml").read_text().replace("branch:", "twig:"))
    assert run(tools / "python", "-c", LOAD_KAS, folders[0] / "kas.yml").returncode


@pytest.mark.parametrize("release", RELEASES[1:])
def test_bitbake_parses_the_layer(export, tools, release):
    recipes = parsed(tools, export("2.14.1", "--yocto-release", release, "--camera").folder)
    recipe = recipes[RECIPE]
    for name, pin in yocto().pins["2.14.1"].items():
        assert recipe["revisions"][f"{Path(recipe['S']).name}/deps/{name}"] == pin.commit
    assert len(recipe["local"]) == 3 and all(recipe["local"].values())
    assert recipe["HOST_CC_ARCH"] == "-mthumb -fstack-protector-strong -march=armv8-a+crc -mtune=cortex-a72"
    assert "${" not in recipe["EXTRA_OECMAKE"]
    assert f"{RECIPE}-selftest" in recipes["tensorflow-lite-image"]["IMAGE_INSTALL"].split()


def test_a_later_release_without_pins_passes_both(export, tools):
    folder = export("2.21.0", board="rpi0").folder
    assert "tflite_build_flatc" in parsed(tools, folder)[RECIPE]["functions"]
    assert lint_errors(tools, folder, "wrynose") == []


def test_dunfell_parses_once_its_overrides_are_respelled(export, tools):
    folder = export("--yocto-release", "dunfell", "--camera").folder
    refused = parse(tools, folder)
    assert refused.returncode and "old override syntax" in refused.stdout + refused.stderr
    for file in [*folder.glob("recipes-*/*/*.bb*"), *folder.glob("conf/*")]:
        text = file.read_text()
        for override in ("append", "remove", "rpi", "${PN}"):
            text = text.replace(f"_{override}", f":{override}")
        file.write_text(text)
    assert "armv8" in parsed(tools, folder)[RECIPE]["HOST_CC_ARCH"]


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_the_recipes_shell_functions_do_their_jobs(export, tools):
    recipes = parsed(tools, export("--camera").folder)
    recipe, functions = recipes[RECIPE], recipes[RECIPE]["functions"] | recipes["rpi-config"]["functions"]

    def task(name):
        return run("sh", "-ec", f"bbfatal() {{ exit 9; }}\n{functions[name]}").returncode

    config = Path(recipe["DEPLOYDIR"], "bootfiles/config.txt")
    config.parent.mkdir(parents=True)
    config.write_text("#\n" * 700 + "[pi4]\nstart_x=1\ngpu_mem=16\n")
    assert task("do_deploy") == 0
    assert config.read_text() == "start_x=1\ngpu_mem=128\n" + "#\n" * 700 + "[pi4]\n"

    module = Path(recipe["B"], "_pywrap_tensorflow_interpreter_wrapper.so")
    module.parent.mkdir()
    for missing, status in (("PyList_New", 0), ("_ZN3ruy18Kernel8bitNeon1ColEv", 9)):
        code = f"void {missing}(void); void f(void) {{ {missing}(); }}"
        run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", module, input=code, check=True)
        assert task("do_compile") == status


def test_the_libraries_recipe_installs_what_a_dev_package_needs(export, tools):
    """Two small static libraries stand in for those that CMake would make."""
    folder = export().folder
    recipe = parsed(tools, folder)["libtensorflowlite"]
    assert len(recipe["local"]) == 2 and all(recipe["local"].values())
    tree, build, image = (Path(recipe[name]) for name in "SBD")
    shutil.copytree(folder / "recipes-framework/tensorflow-lite/files", tree.parent, dirs_exist_ok=True)
    write_file(tree / "tensorflow/lite/c/c_api.h", '#include "flatbuffers/base.h"\nint TfLiteRun(void);\n')
    write_file(tree / "deps/flatbuffers/include/flatbuffers/base.h", "")
    parts = {"libtensorflow-lite.a": "int xnn(void); int TfLiteRun(void) { return xnn(); }"}
    parts["_deps/xnnpack-build/libXNNPACK.a"] = "int xnn(void) { return 7; }"
    for name, code in parts.items():
        write_file(build / "part.c", code)
        (build / name).parent.mkdir(parents=True, exist_ok=True)
        run("sh", "-ec", f"cc -fPIC -c part.c; ar rcs {name} part.o", cwd=build, check=True)
    for task in ("do_compile", "do_install"):
        ran = run("sh", "-ec", recipe["functions"][task])
        assert ran.returncode == 0, ran.stdout + ran.stderr

    write_file(
        build / "use.c", "#include <tensorflow/lite/c/c_api.h>\nint main(void) { return TfLiteRun(); }"
    )
    lib = image / "usr/lib64"
    settings = f"export PKG_CONFIG_SYSROOT_DIR={image} PKG_CONFIG_PATH={lib}/pkgconfig LD_LIBRARY_PATH={lib}"
    script = f"{settings}; cc use.c $(pkg-config --cflags --libs tensorflowlite_c) -o use; ./use"
    assert run("sh", "-ec", script, cwd=build).returncode == 7
    assert (
        "/lib64/libtensorflowlite.so"
        in (lib / "cmake/tensorflowlite/tensorflowlite-config.cmake").read_text()
    )


def members(tarball, *patterns):
    with tarfile.open(tarball, "r|*") as tar:
        named = ((member.name.partition("/")[2] or member.name, member) for member in tar if member.isfile())
        return {
            name: tar.extractfile(member).read()
            for name, member in named
            if any(fnmatch(name, pattern) for pattern in patterns)
        }


def holds(checksum, files):
    name, *parameters = checksum.split(";")
    given = dict(parameter.split("=") for parameter in parameters)
    lines = files[name].splitlines(keepends=True)[: int(given.get("endline", 10**6))]
    return hashlib.md5(b"".join(lines)).hexdigest() == given["md5"]


@pytest.fixture(scope="module")
def tree_files(real_ctx):
    tarball = source_tarball(real_ctx, debian_archive(), source_of(distro.tree("2.14.1")), "tensorflow")
    lite = [
        f"tensorflow/lite/{name}" for name in ("CMakeLists.txt", "python/interpreter.py", "python/metrics/*")
    ]
    pin_files = lite_pins().pin_files
    return members(tarball, *pin_files, *lite, DELEGATE, "LICENSE", "third_party/psimd/workspace.bzl")


def test_the_delegate_is_kept_from_a_quantised_sum(export, tools, tree_files):
    recipe = parsed(tools, export().folder)[RECIPE]
    delegate, before = Path(recipe["S"], DELEGATE), tree_files[DELEGATE]
    write_file(delegate, before)
    run("sh", "-ec", recipe["functions"]["tflite_delegate_float_sum"], check=True)
    start = before.index(b"static TfLiteStatus VisitSumNode(")
    rest = before[start:].replace(b"Float32OrQUInt8Type(delegate, ", b"Float32Type(", 2)  # input and output
    assert delegate.read_bytes() == before[:start] + rest


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_the_trees_filters_spare_files_under_a_neon_tune(export, tools, tree_files, tmp_path):
    recipe = parsed(tools, export(board="rpi4").folder)[RECIPE]
    lists = Path(recipe["S"], "tensorflow/lite/CMakeLists.txt")
    lists.parent.mkdir(parents=True)
    lists.write_bytes(tree_files["tensorflow/lite/CMakeLists.txt"])
    for name in ("reference.cc", "neon_fast.cc"):
        lists.with_name(name).touch()

    def kept():
        macro = re.search(r"macro\(populate_source_vars.*?endmacro\(\)", lists.read_text(), re.S)[0]
        call = f'populate_source_vars({lists.parent} KEPT FILTER "(.*neon.*|.*sse.*)[.](cc|h)")'
        (tmp_path / "kept.cmake").write_text(f'{macro}\n{call}\nmessage("${{KEPT}}")\n')
        return run("cmake", "-P", tmp_path / "kept.cmake", check=True).stderr.strip()

    assert kept() == ""
    run("sh", "-ec", recipe["functions"]["tflite_filter_by_name"], check=True)
    assert kept() == str(lists.with_name("reference.cc"))


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the last tflite-runtime is for Python 3.11")
def test_do_install_gives_a_package_that_passes_its_self_test(export, tools, tree_files, real_ctx):
    """The published module stands in for the one that do_compile would make."""
    folder = export().folder
    recipe, runtime = (
        parsed(tools, folder)[RECIPE],
        environment(real_ctx, sys.executable, ["tflite-runtime", "numpy<2"]),
    )
    tree, build, image = (Path(recipe[name]) for name in "SBD")
    shutil.copytree(folder / "recipes-framework/tensorflow-lite/files", tree.parent, dirs_exist_ok=True)
    for name, content in (tree_files | {"deps/ruy/LICENSE": b"terms"}).items():
        write_file(tree / name, content)
    (module,) = runtime.bin.parent.glob("lib/*/site-packages/tflite_runtime/*.so")
    write_file(build / module.name, module.read_bytes())
    run("sh", "-ec", recipe["functions"]["do_install"], check=True)
    assert list(image.glob("site/tflite_runtime-2.14.1.dist-info/licenses/ruy/LICENSE"))

    def self_test():
        return run(runtime.python, image / "usr/bin/tflite-selftest", env={"PYTHONPATH": str(image / "site")})

    passed = self_test()
    assert passed.returncode == 0 and re.fullmatch(r"PASS: (\d{3,}) of \1 checks passed\n", passed.stdout)
    (image / "site/tflite_runtime/interpreter.py").write_text("import os; os.kill(os.getpid(), 9)")
    failed = self_test()
    assert failed.returncode == 1 and "status -9 at interpreter" in failed.stdout


def test_the_catalogs_pins_are_the_trees(tree_files):
    lite, listed, files = lite_pins(), yocto().pins["2.14.1"], tree_files
    found = {}
    for pin in (
        pin for name, text in files.items() if name.endswith(".cmake") for pin in pins.parse(text.decode())
    ):
        if pin.name not in lite.unused:
            found[pin.name] = (*((pin.url, pin.ref) if pin.ref else hosted_archive(pin.url)), pin.by_variable)
    assert listed.keys() - found.keys() == {"fp16", "fxdiv", "psimd"}  # pinned by XNNPACK and FP16
    assert found == {
        name: (row.url, row.tag or row.commit, row.by_variable)
        for name, row in listed.items()
        if name in found
    }
    assert found.keys() <= listed.keys() and listed["fp16"].commit == found["fp16_headers"][1]
    assert listed["psimd"].commit.encode() in files["third_party/psimd/workspace.bzl"]
    assert all(holds(checksum, files) for checksum in yocto().tree.checksums)


def test_licence_checksums_hold_in_debians_snapshots(real_ctx):
    listed, packages = yocto().pins["2.14.1"], distro.table().releases["2.14.1"].lite
    assert len(packages.keys() & listed.keys()) >= 12
    for name in packages.keys() & listed.keys():
        files = members(
            source_tarball(real_ctx, debian_archive(), source_of(packages[name]), name),
            "LICENSE",
            "COPYING*",
            "readme2d.txt",
        )
        assert all(holds(checksum, files) for checksum in listed[name].checksums), name
