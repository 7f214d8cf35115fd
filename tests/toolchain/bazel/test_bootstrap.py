"""The bootstrap step on the one Bazel source that Debian serves.

That is no dist archive: its jars and generated files are taken out, and Debian's patches look for them
under /usr. So the packages are laid under /usr in a private mount namespace, which has no network either.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tensorsmith.standalone import archive
from tensorsmith.standalone.apt import Index
from tensorsmith.store import debian
from tensorsmith.store.debian import package_set

VERSION = "4.2.3"
JDK = Path("/usr/lib/jvm/java-17-openjdk-amd64")
MOCKS = {
    "com_google_protobuf": "tools/distributions/debian/protobuf",
    "io_bazel_skydoc": "mock_repos/bazel_skydoc",
    **{
        name: f"mock_repos/{name}"
        for name in (
            "remote_java_tools_linux",
            "bazel_skylib",
            "rules_pkg",
            "rules_cc",
            "rules_java",
            "rules_proto",
            "platforms",
        )
    },
}
DRIVER = """
import json, pathlib, sys
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context
from tensorsmith.toolchain.bazel import origins
version, tree, env = json.loads(sys.argv[1])
origins.compile_tree(Context(Cache(), write_log=print), version, pathlib.Path(tree), env)
"""


def debian_tree(ctx, folder):
    wanted = ["source", "--download-only", "--only-source", "bazel-bootstrap"]
    Index("bookworm").ask(ctx, debian.archive(), lambda state: state.run("apt-get", wanted, folder))
    tree = folder / "bazel"
    for tarball in sorted(folder.glob("*.tar.xz")):
        archive.extract(tarball, tree)
    for patch in (tree / "debian/patches/series").read_text().split():
        if patch == "exclude_build_data.patch":  # it drops the version label, which the test reads
            continue
        subprocess.run(["patch", "-s", "-p1", "-i", f"debian/patches/{patch}"], cwd=tree, check=True)
    (tree / "output").mkdir(exist_ok=True)
    (tree / "output/bazel").symlink_to("usr/bin/bazel-4")  # where one of the patches puts it
    return tree


@pytest.mark.slow
def test_debians_bazel_is_bootstrapped(ctx, real_cache, tmp_path):
    if not (JDK / "bin/javac").exists() or not shutil.which("unshare"):
        pytest.skip("needs Debian 12 with openjdk-17-jdk-headless")
    ctx.cache = real_cache
    tree = debian_tree(ctx, tmp_path)
    needs = (tree / "debian/control").read_text().partition("Build-Depends:")[2].partition("Standards")[0]
    names = re.findall(r"^ +((?:lib|protobuf|velocity|zip|zlib)[\w.+-]*)", needs, re.MULTILINE)
    package_set(tuple(names), dependencies=True).unpack(ctx, tmp_path / "root")
    args = ["--define=distribution=debian", "--distinct_host_configuration=false", "--copt=-O0"]
    args += [f"--override_repository={name}={tree / folder}" for name, folder in MOCKS.items()]
    opens = " ".join(f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("nio", "lang"))
    env = {
        "JAVA_HOME": str(JDK),
        "JAVA_VERSION": "17",
        # Debian's gRPC and protobuf load the shared libstdc++, so the client must not hold a static one too.
        "BAZEL_LINKOPTS": "",
        "BAZEL_LINKLIBS": "-lstdc++:-lm",
        "PROTOC": "/usr/bin/protoc",
        "GRPC_JAVA_PLUGIN": "/usr/bin/grpc_java_plugin",
        "BAZEL_JAVAC_OPTS": f"-J-Xmx2g {opens}",
        "EXTRA_BAZEL_ARGS": " ".join(args),
    }
    overlay = 'mount -t overlay overlay -o "lowerdir=/usr:$0" /usr && exec "$@"'
    private = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-c", overlay, tmp_path / "root/usr"]

    subprocess.run(
        [*private, sys.executable, "-uc", DRIVER, json.dumps([VERSION, str(tree), env])], check=True
    )

    version = [tree / "output/bazel", "--batch", f"--output_user_root={tmp_path}/user", "version"]
    assert f"Build label: {VERSION}" in subprocess.check_output([*private, *version], text=True, cwd=tree)
