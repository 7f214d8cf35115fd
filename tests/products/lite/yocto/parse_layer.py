"""Parse a layer with BitBake's library and print each recipe's variables and functions as JSON.

openembedded-core is not at hand, so a few lines stand in for its configuration and classes. Nothing is fetched.
Usage: parse_layer.py LAYER BUILD_FOLDER
"""

import json
import os
import sys
import types
from pathlib import Path

for absent in ("hashserv", "hashserv.client"):  # not in the wheel, and only imported
    sys.modules[absent] = types.ModuleType(absent)

import bb.codeparser  # noqa: E402
import bb.cookerdata  # noqa: E402
import bb.fetch2  # noqa: E402

STAND_IN = """
PN = "${@bb.parse.vars_from_file(d.getVar('FILE', False), d)[0] or 'none'}"
PV = "${@bb.parse.vars_from_file(d.getVar('FILE', False), d)[1] or '1.0'}"
OVERRIDES = "rpi:pn-${PN}"
BB_NO_NETWORK = "1"
CACHE = "${TOPDIR}/cache"
DL_DIR = "${TOPDIR}/downloads"
WORKDIR = "${TOPDIR}/cortexa7t2hf-neon-vfpv4"
UNPACKDIR = "${WORKDIR}/sources"
B = "${WORKDIR}/build"
D = "${WORKDIR}/image"
DEPLOYDIR = "${WORKDIR}/deploy"
FILESPATH = "${@os.path.dirname(d.getVar('FILE'))}/files"
TARGET_CC_ARCH = "-mthumb -mcpu=cortex-a72+crc -fstack-protector-strong"
NM = "nm"
SRC_URI = ""
AR = "ar"
CXX = "c++"
LDFLAGS = ""
prefix = "/usr"
baselib = "lib64"
bindir = "/usr/bin"
libdir = "/usr/lib64"
includedir = "/usr/include"
require conf/tflite-local.conf
"""
CLASSES = {
    "base": "",
    "core-image": "",
    "cmake": "do_generate_toolchain_file() {\n    :\n}\ndo_compile() {\n    :\n}\n",
    "python3native": 'PYTHON = "python3"\nPYTHON_BASEVERSION = "3.11"\nPYTHON_SITEPACKAGES_DIR = "/site"\n',
}
SHOWN = ("S", "B", "D", "DEPLOYDIR", "HOST_CC_ARCH", "EXTRA_OECMAKE", "IMAGE_INSTALL", "CXXFLAGS")


def set_up(layer, build):
    files = {
        "conf/bblayers.conf": f'BBPATH = "{build}"\nBBLAYERS = "{layer}"\nLAYERSERIES_CORENAMES = "'
        + (layer / "conf/layer.conf").read_text().rpartition(' = "')[2],
        "conf/bitbake.conf": STAND_IN,
        "rpi-config_git.bb": "do_deploy() {\n    :\n}\n",
        **{f"classes/{name}.bbclass": text for name, text in CLASSES.items()},
    }
    for name, text in files.items():
        (build / name).parent.mkdir(parents=True, exist_ok=True)
        (build / name).write_text(text)
    os.chdir(build)
    configuration = bb.cookerdata.CookerConfiguration()
    configuration.env = {}
    builder = bb.cookerdata.CookerDataBuilder(configuration)
    builder.parseBaseConfiguration()
    return builder


def describe(data):
    names = [name for name in data if name.startswith(("do_", "tflite_")) and data.getVarFlag(name, "func")]
    functions = {name: data.getVar(name) for name in names}
    for name, body in functions.items():  # as BitBake does to find what a task depends on
        bb.codeparser.ShellParser(name, bb.codeparser.logger).parse_shell(body or "")
    fetcher = bb.fetch2.Fetch([], data)
    sources = fetcher.ud.values()
    return {name: data.getVar(name) for name in SHOWN} | {
        "functions": functions,
        "revisions": {
            source.parm["destsuffix"]: source.revision for source in sources if source.type == "git"
        },
        "local": {
            source.basename: os.path.exists(fetcher.localpath(source.url))
            for source in sources
            if source.type == "file"
        },
    }


if __name__ == "__main__":
    layer, build = map(Path, sys.argv[1:])
    builder, parsed = set_up(layer, build), {}
    for recipe in [*layer.glob("recipes-*/*/*.bb"), build / "rpi-config_git.bb"]:
        appends = layer.glob("recipes-*/*/rpi-config_%.bbappend") if recipe.parent == build else []
        data = builder.parseRecipe(str(recipe), list(map(str, appends)), "tflite")
        parsed[data.getVar("PN")] = describe(data)
    print(json.dumps(parsed))
