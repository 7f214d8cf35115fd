"""Assembling CUDA, cuDNN and NCCL from stand-ins of each layout."""

import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from tensorsmith.plan import placeholders
from tensorsmith.standalone.debian_packages import Deb, PackageSet
from tensorsmith.standalone.errors import NoPlanError, UsageError
from tensorsmith.store import modules
from tensorsmith.toolchain.cuda import ProvideNvidia, provide, registries
from tensorsmith.toolchain.cuda.registries import Component
from tests.support import nvidia
from tests.support.actions import bash, script_text


def chain(path):
    """The names on the way from a link to the last one in its folder."""
    names = [path.name]
    while not os.path.isabs(target := os.readlink(path)):
        names.append((path := path.with_name(target)).name)
    return names


def packed(folder, path):
    with tarfile.open(path, "w:xz" if path.suffix == ".xz" else "w:gz") as tar:
        tar.add(folder, folder.name)
    return str(path)


def test_nvidias_layout_is_mirrored_and_left_untouched(ctx, tmp_path):
    source = nvidia.nvidia_layout(tmp_path / "ツール $x/cuda-12.4", "12.4")
    nvidia.cudnn(source, "8.1.0")
    before = nvidia.snapshot(source)
    folder = provide(ctx, "cuda", "12.4", str(source))
    assert nvidia.snapshot(source) == before
    for name in ("bin", "include", "lib64", "lib64/stubs", "nvvm/bin", "nvvm/libdevice"):
        assert (folder / name).is_dir() and not (folder / name).is_symlink()
    assert (folder / "extras/CUPTI/include/cupti.h").exists()
    assert (folder / "lib/libcupti.so.12.4").exists()
    assert not (folder / "bin/nvcc.profile").is_symlink()
    assert not list(folder.rglob("*cudnn*")), "a cuDNN copied into the toolkit would shadow the planned one"
    assert any("End User License Agreement" in line for line in ctx.lines)
    assert str(folder) in modules.lookup(ctx.cache, folder).modulefile.read_text()


def test_cuda_10_1_gets_its_cublas_sonames_and_math_functions(ctx, tmp_path):
    source = nvidia.nvidia_layout(tmp_path / "usr/local/cuda-10.1", "10.1", with_cublas=False)
    nvidia.cublas(tmp_path / "usr/include", tmp_path / "usr/lib64", "10.1.0.105")
    nvidia.library(tmp_path / "usr/lib64/libcublas.so.11.2.0", "libcublas.so.11")
    folder = provide(ctx, "cuda", "10.1", str(source))
    assert chain(folder / "lib64/libcublas.so") == [
        "libcublas.so",
        "libcublas.so.10",
        "libcublas.so.10.1.0.105",
    ]
    for name in ("cublas", "cusolver", "curand", "cufft", "cudart", "cupti"):
        assert (folder / f"lib64/lib{name}.so.10.1").exists()
    assert (folder / "include/math_functions.hpp").exists()
    assert (folder / "include/cublas_v2.h").exists()


@pytest.mark.parametrize("given", ["usr", "usr/lib/cuda", "usr/bin", "."])
def test_debians_split_layout_gives_only_cudas_files(ctx, tmp_path, given):
    usr = tmp_path / "root/usr"
    own, lib = usr / "lib/nvidia-cuda-toolkit", usr / "lib/x86_64-linux-gnu"
    folders = (own / "bin", usr / "include", lib, (own / "bin", own / "libdevice"), (usr / "include", lib))
    nvidia.toolkit(*folders, "9.1", old_sonames=True)
    nvidia.cublas(usr / "include", lib, "9.1.85")
    (own / "bin/ptxas").rename(nvidia.write(usr / "bin/ptxas"))
    nvidia.program(usr / "bin/nvcc", "a wrapper with a fixed path")
    for stray in (
        "include/curses.h",
        "include/google/protobuf/any.h",
        "bin/gcc",
        "lib/nvidia-cuda-toolkit/bin/gcc",
    ):
        nvidia.write(usr / stray)
    nvidia.library(lib / "libcuda.so.390.87", "libcuda.so.1")
    nvidia.write(usr / "lib/cuda/include/cuda.h", (usr / "include/cuda.h").read_text())
    folder = provide(ctx, "cuda", "9.1", str(tmp_path / "root" / given))
    assert (folder / "bin/nvcc").resolve() == own / "bin/nvcc"
    assert (folder / "bin/ptxas").exists() and (folder / "nvvm/bin/cicc").exists()
    assert not {"curses.h", "google", "gcc", "libcuda.so.1"} & {path.name for path in folder.rglob("*")}


def test_an_incomplete_toolkit_is_refused_with_what_it_lacks(ctx, tmp_path):
    source = nvidia.nvidia_layout(tmp_path / "cuda", "13.0", with_cublas=False)
    with pytest.raises(UsageError, match=r"no cublas_api\.h, libcublas\.so\.") as raised:
        provide(ctx, "cuda", "13.0", str(source))
    assert raised.value.findings[0].cause == "cuda-toolkit-not-found"
    assert not list(ctx.cache.root.glob("toolchains/*"))


def test_a_toolkit_must_be_the_version_asked_for_throughout(ctx, tmp_path):
    source = nvidia.nvidia_layout(tmp_path / "cuda", "12.4")
    with pytest.raises(UsageError, match=r"holds CUDA 12\.4, not 12\.8"):
        provide(ctx, "cuda", "12.8", str(source))
    nvidia.program(source / "bin/nvcc", "Cuda compilation tools, release 11.8, V11.8.89")
    with pytest.raises(UsageError, match=r"but nvcc 11\.8"):
        provide(ctx, "cuda", "12.4", str(source))


def test_a_changed_installation_is_assembled_again(ctx, tmp_path):
    source = nvidia.cudnn(tmp_path / "cudnn", "7.5.0")
    action = ProvideNvidia(Component("cudnn", "7", "10.1"), "host", str(source))
    action.run(ctx)
    first, inputs = ctx.path(placeholders.CUDNN), action.inputs(ctx)
    action.run(ctx)
    assert (ctx.path(placeholders.CUDNN), action.inputs(ctx)) == (first, inputs)
    nvidia.cudnn(source, "7.6.5")
    action.run(ctx)
    assert action.inputs(ctx) != inputs
    assert chain(ctx.path(placeholders.CUDNN) / "lib64/libcudnn.so")[-1] == "libcudnn.so.7.6.5"


def test_copies_in_place_of_links_give_the_right_chain(ctx, tmp_path):
    source = nvidia.cudnn(tmp_path / "cuda", "7.5.0", links=False)
    nvidia.library(
        source / "lib64/libcudnn.so.7.6.0", "libcudnn.so.7", links=False
    )  # left by another install
    folder = provide(ctx, "cudnn", "7.5", str(source), "10.1")
    assert chain(folder / "lib64/libcudnn.so") == ["libcudnn.so", "libcudnn.so.7", "libcudnn.so.7.5.0"]
    assert (folder / "lib64/libcudnn.so").resolve() == source / "lib64/libcudnn.so.7.5.0"


@pytest.mark.parametrize(
    ("top", "lib", "name"),
    [("cuda", "lib64", "cudnn.tgz"), ("cudnn-linux-x86_64-8.4.0.27_cuda11.6-archive", "lib", "cudnn.tar.xz")],
)
def test_nvidias_archives(ctx, tmp_path, top, lib, name):
    source = nvidia.cudnn(tmp_path / top, "8.4.0", cudart=11060, lib=lib)
    nvidia.library(source / lib / "libcudnn_ops_infer.so.8.4.0", "libcudnn_ops_infer.so.8", links=False)
    archive = packed(source, tmp_path / name)
    shutil.rmtree(source)
    folder = provide(ctx, "cudnn", "8.4", archive, "11.6")
    assert chain(folder / "lib/libcudnn_ops_infer.so")[1:] == [
        "libcudnn_ops_infer.so.8",
        "libcudnn_ops_infer.so.8.4.0",
    ]
    assert (folder / "include/cudnn_version.h").exists()
    assert len(ctx.records["inputs"]["cudnn"]["sha256"]) == 64
    with pytest.raises(UsageError, match=f"{name} holds cuDNN 8.4.0, not 9"):
        provide(ctx, "cudnn", "9", archive)


def test_debian_style_cudnn_with_two_majors_side_by_side(ctx, tmp_path):
    include, lib = tmp_path / "usr/include/x86_64-linux-gnu", tmp_path / "usr/lib/x86_64-linux-gnu"
    for major in (8, 9):
        nvidia.write(include / f"cudnn_v{major}.h")
        macros = f"#define CUDNN_MAJOR {major}\n#define CUDNN_MINOR 1\n#define CUDNN_PATCHLEVEL 0\n"
        nvidia.write(include / f"cudnn_version_v{major}.h", macros)
        nvidia.library(lib / f"libcudnn.so.{major}.1.0", f"libcudnn.so.{major}")
    (tmp_path / "usr/include/cudnn.h").symlink_to(include / "cudnn_v9.h")
    folder = provide(ctx, "cudnn", "8", str(lib))
    assert (folder / "include/cudnn.h").resolve().name == "cudnn_v8.h"
    assert chain(folder / "lib64/libcudnn.so")[-1] == "libcudnn.so.8.1.0"


def test_nccl_from_a_folder(ctx, tmp_path):
    macros = "#define NCCL_MAJOR 2\n#define NCCL_MINOR 2\n#define NCCL_PATCH 13\n"
    nvidia.write(tmp_path / "nccl/include/nccl.h", macros)
    nvidia.write(tmp_path / "nccl/LICENSE.txt")
    nvidia.library(tmp_path / "nccl/lib/libnccl.so.2.2.13", "libnccl.so.2", links=False)
    folder = provide(ctx, "nccl", "2.2", str(tmp_path / "nccl"))
    assert chain(folder / "lib/libnccl.so") == ["libnccl.so", "libnccl.so.2", "libnccl.so.2.2.13"]
    assert (folder / "NCCL-SLA.txt").exists()


def test_a_cudnn_for_another_cuda_is_refused(ctx, tmp_path):
    source = nvidia.cudnn(tmp_path / "cudnn", "8.9.7", cudart=12020)
    provide(ctx, "cudnn", "8.9", str(source), "12.3")
    with pytest.raises(UsageError, match=r"is for CUDA 12, not 11\.8"):
        provide(ctx, "cudnn", "8.9", str(source), "11.8")


@pytest.mark.parametrize("keep", [0, 100, 9000])
def test_a_truncated_library_is_refused(ctx, tmp_path, keep):
    source = nvidia.cudnn(tmp_path / "cudnn", "7.5.0")
    os.truncate(source / "lib64/libcudnn.so.7.5.0", keep)
    with pytest.raises(UsageError, match="no intact library"):
        provide(ctx, "cudnn", "7", str(source))


@pytest.mark.parametrize(
    ("version", "origin", "message"),
    [
        ("8", "absent", "no folder or archive"),
        ("8", "page.tgz", "not an archive"),
        ("8", ".", "no cudnn.h"),
        ("latest", "auto", "not a version"),
        ("", "auto", "not a version"),
        ("8", "source", "not built from source"),
    ],
)
def test_bad_input(ctx, tmp_path, monkeypatch, version, origin, message):
    monkeypatch.chdir(tmp_path)
    nvidia.write(tmp_path / "page.tgz", "<html>Log in</html>")
    with pytest.raises(UsageError, match=message):
        provide(ctx, "cudnn", version, origin)


@pytest.mark.parametrize(
    ("wanted", "origin", "expected"),
    [
        (Component("cuda", "11.8"), "auto", ["debian"]),
        (Component("cuda", "11"), "download", ["debian"]),
        (Component("cuda", "12.8.1"), "auto", ["conda"]),
        (Component("cudnn", "9.8", "12.8"), "auto", ["conda", "pypi"]),
        (Component("nccl", "2.22", "12.8"), "download", ["pypi", "conda"]),
        (Component("cudnn", "7.6", "10.1"), "auto", ["conda"]),
    ],
)
def test_the_registries_that_are_tried(wanted, origin, expected):
    assert list(registries.suppliers(wanted, origin)) == expected


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg-deb")
@pytest.mark.parametrize("with_dpkg", [True, False])
def test_debians_large_static_libraries_stay_packed(ctx, tmp_path, monkeypatch, with_dpkg):
    kept = {"libcudart_static.a", "libculibos.a", "libcupti_static.a", "libcublas.so.11"}
    for name in (*kept, "libcublasLt_static.a", "libcufft_static_nocallback.a", "libnppc_static.a"):
        nvidia.write(tmp_path / "deb/usr/lib" / name)
    control = "Package: x\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n"
    nvidia.write(tmp_path / "deb/DEBIAN/control", control)
    subprocess.run(["dpkg-deb", "-Zgzip", "-b", "deb", "a b.deb"], cwd=tmp_path, check=True)
    if not with_dpkg:
        monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr(PackageSet, "fetch", lambda *_: [Deb("x", "1", "0", tmp_path / "a b.deb")])
    out = registries.Debian(Component("cuda", "11.8")).fetch(ctx)
    assert {path.name for path in (out / "usr/lib").iterdir()} == kept


def test_a_toolkit_that_no_registry_has_names_the_way_out():
    with pytest.raises(NoPlanError, match=r"CUDA 10\.1 is not served") as raised:
        registries.suppliers(Component("cuda", "10.1"), "auto")
    assert "--toolkitpath" in raised.value.fix


@pytest.mark.parametrize("as_archive", [False, True])
def test_the_shell_rendering_assembles_the_same(ctx, tmp_path, as_archive):
    source = nvidia.cudnn(tmp_path / "my $cudnn's", "7.5.0", links=False)
    path = packed(source, tmp_path / "a b.tgz") if as_archive else str(source)
    lines = [script_text(ProvideNvidia(Component("cudnn", "7.5", "10.1"), "host", path))]
    env = {
        **os.environ,
        "TS_CACHE": str(tmp_path / "c"),
        "TS_WORK": str(tmp_path / "w"),
        "TS_PYTHON": sys.executable,
    }
    script = "\n".join(
        [*lines, *lines, 'readlink "$TS_CUDNN/lib/libcudnn.so.7"; test -e "$TS_CUDNN/lib/libcudnn.so"']
    )
    done = bash(script, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "libcudnn.so.7.5.0\n"), done.stderr
    assert (source / "include/cudnn.h").exists()
