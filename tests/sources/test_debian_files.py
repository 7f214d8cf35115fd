"""The real sources: from Debian, and as upstream's, from loopback servers with the tree's pins rewritten."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tensorsmith.catalog import distro
from tensorsmith.plan.placeholders import DEPS, ORIGIN, SOURCE
from tensorsmith.products.lite.source import LiteDependencies
from tensorsmith.sources import facts
from tensorsmith.standalone.archive import extract
from tensorsmith.standalone.debian_packages import source_tarball
from tensorsmith.standalone.lite import pins
from tensorsmith.store.debian import archive as debian_archive
from tensorsmith.store.debian import source_of
from tensorsmith.system.context import Context
from tests.support.archives import commit, content, write

RELEASE = "2.14.1"
# Half of the files, left out to save time.
_NOT_FOR_LITE = tuple(f"tensorflow/{name}/" for name in ("compiler", "python", "core/api_def", "core/ops"))
_DECLARATION = re.compile(r"(?:FetchContent_Declare|ExternalProject_Add)\(\s*([\w-]+)[^)]*\)", re.IGNORECASE)


def debians_dependencies(cache, folder, machine="x86_64"):
    """A context whose DEPS is to be `folder`, and the action that fills it from Debian."""
    ctx = Context(cache, {"work": str(folder.parent), "cache": str(cache.root)}, sources="distro")
    tree = write(folder.with_name("version only"), {"tensorflow/tf_version.bzl": f'TF_VERSION = "{RELEASE}"'})
    for placeholder, value in ((DEPS, folder), (SOURCE, tree), (ORIGIN, "distro")):
        ctx.bind(placeholder, value)
    return ctx, LiteDependencies("distro", machine)


class Upstream:
    """Serves each dependency as its pin asks for it, by git or as an archive, and rewrites the pin."""

    def __init__(self, server, deps):
        self.server, self.deps, self.served = server, deps, {}

    def rewrite(self, files):
        for file in files:
            text = _DECLARATION.sub(self._declaration, file.read_text())
            # Whatever is not served leads to a 404 here, never to another host.
            file.write_text(re.sub(r"https?://(?!127\.)", f"{self.server.url}/absent/", text))

    def _declaration(self, match):
        name, text = match[1].lower(), match[0]
        if not (self.deps / name).exists():
            return text
        by_git = "GIT_REPOSITORY" in text
        if (name, by_git) not in self.served:
            self.served[name, by_git] = self._repository(name) if by_git else self._archive(name)
        for key, value in self.served[name, by_git].items():
            text = re.sub(rf"(?m)^(\s*{key}\s+)\S+", lambda found, value=value: found[1] + value, text)
        return text

    def _repository(self, name):
        revision = commit(self.deps / name)
        (self.server.root / name).symlink_to(self.deps / name)
        return {"GIT_REPOSITORY": f"{self.server.url}/{name}", "GIT_TAG": revision}

    def _archive(self, name):
        packed = shutil.make_archive(str(self.deps.with_name(name)), "zip", self.deps, name)
        url, sha256 = self.server.put(f"{name}.zip", Path(packed).read_bytes())
        return {"URL": url, "URL_HASH": f"SHA256={sha256}"}


@pytest.mark.real
def test_upstreams_path_configures_the_real_tree(cli, real_cache, server, tmp_path, monkeypatch):
    ctx, action = debians_dependencies(real_cache, tmp_path / "deps", os.uname().machine)
    action.run(ctx)
    deps, tree = ctx.path(DEPS), tmp_path / f"tensorflow-{RELEASE}"
    tarball = source_tarball(ctx, debian_archive(), source_of(distro.tree(RELEASE)))
    extract(tarball, tree, strip=1, keep=lambda name: not name.startswith(_NOT_FOR_LITE))
    found = facts.read(tree)
    assert (found.version, found.bazel, found.pythons) == (RELEASE, "6.1.0", ("3.9", "3.10", "3.11"))
    assert {"cuda", "nonccl"} < found.configs and "numa" not in found.configs
    assert {"TF_NEED_CLANG", "TF_CUDA_PATHS"} < found.configure_variables
    assert "build_pip_package" in found.wheel_targets and "zlib" in found.system_libs

    # FP16 pins psimd, and XNNPACK on Arm pins KleidiAI; this XNNPACK compiles neither.
    for name in ("psimd", "kleidiai"):
        shutil.copytree(deps / "ml_dtypes", deps / name)
    upstream = Upstream(server, deps)
    # The XNNPACK that this tree pins fetches FP16; Debian's later one has dropped it.
    (deps / "xnnpack/cmake/DownloadFP16.cmake").write_text("ExternalProject_Add(fp16\n URL x\n URL_HASH x\n)")
    for name in ("cpuinfo", "fxdiv", "fp16", "pthreadpool", "xnnpack"):
        upstream.rewrite(sorted((deps / name).glob("cmake/Download*.cmake")))
    pin_files = sorted((tree / "tensorflow/lite").glob("**/cmake/**/*.cmake"))
    upstream.rewrite(pin_files)
    assert all(pin.url.startswith(server.url) for file in pin_files for pin in pins.read(file))
    packed = subprocess.check_output(["tar", "-c", "-C", tmp_path, tree.name])
    sha256 = server.put(f"v{RELEASE}.tar", packed)[1]
    (tmp_path / "catalog.toml").write_text(
        f'[upstream.tensorflow]\narchive = "{server.url}/{{tag}}.tar"\nsha256."{RELEASE}" = "{sha256}"\n'
    )
    monkeypatch.setenv("TENSORSMITH_CATALOG", str(tmp_path / "catalog.toml"))
    monkeypatch.setenv("TENSORSMITH_CACHE", str(tmp_path / "cache"))

    command = ["build", "lite", RELEASE, "--sources", "upstream", "--json", "--until"]
    fetched = cli(*command, "source")
    assert fetched.code == 0, fetched.err
    work = Path(fetched.json["work"])
    inputs = json.loads((work / "journal/source.json").read_text())["entry"]["records"]["inputs"]
    assert {"tensorflow", "psimd", *os.listdir(deps)} - {"sources.cmake", "kleidiai"} <= inputs.keys()
    assert all(each["url"].startswith(server.url) and each["sha256"] for each in inputs.values())
    assert inputs["xnnpack"]["commit"] == upstream.served["xnnpack", True]["GIT_TAG"]
    assert content(work / "deps/eigen/Eigen") == content(deps / "eigen/Eigen")

    server.requests.clear()
    configured = cli(*command, "configure")
    assert configured.code == 0, configured.err
    assert not server.requests
    (ninja,) = work.glob("*/build.ninja")
    assert f"{work}/deps/xnnpack/src/" in ninja.read_text()
    for folder in tmp_path.iterdir():  # about a gigabyte
        shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.slow
def test_the_exported_commands_lay_out_the_same_dependencies(real_cache, tmp_path, ctx, run_shell):
    ours, action = debians_dependencies(real_cache, tmp_path / "run")
    action.run(ours)
    # Its own cache, so that the script's downloads really run.
    ctx.bindings |= {"deps": str(tmp_path / "exported"), "source": ours.text(SOURCE), "origin": "distro"}
    run_shell(action)
    difference = subprocess.run(
        ["diff", "-rq", "run", "exported"], cwd=tmp_path, capture_output=True, check=False
    )
    assert (difference.returncode, difference.stdout) == (0, b"")
    assert b"__isoc23" not in b"".join(path.read_bytes() for path in tmp_path.glob("run/ruy/usr/lib/*/*.a"))
