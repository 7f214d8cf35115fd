"""A CUDA wheel finds its libraries. Small libraries and a small wheel stand in for NVIDIA's and TensorFlow's."""

import base64
import hashlib
import json
import subprocess
import sys
import zipfile

import pytest

from tensorsmith.checks import environments, gpus, wheel_file
from tensorsmith.plan import placeholders
from tensorsmith.products.tensorflow.cuda import cuda_libraries, finish_actions
from tensorsmith.products.tensorflow.rehearse import TryCuda
from tensorsmith.standalone.errors import TensorsmithError
from tensorsmith.standalone.files import write_file
from tests.support.actions import run_as_script
from tests.support.planning import machine, plan
from tests.support.wheels import compile_library, make_wheel

INIT = '''# A licence.
"""A docstring.
import nothing
"""
from __future__ import annotations

import ctypes, os

def opens(name):
    """Open a library by its bare name, as TensorFlow does."""
    return ctypes.CDLL(name).number()
'''
OLD_EXTRA = ["numpy>=1.26", "nvidia-cudnn-cu12 ==9.3.0.75 ; extra == 'and-cuda'", 'gcs; extra == "gcs"']
ASK = """import json, os, tensorflow as tf
print(json.dumps([tf.opens("libcusolver.so.11"), os.environ.get("XLA_FLAGS"), tf.__doc__[:5]]))"""
RTX = machine("12.0", driver="575.57")
ORIN = machine("8.7", arch="aarch64", platform="jetson", cuda="12.6", cudnn="9.3.0")


def put_library(path, number):
    path.parent.mkdir(parents=True, exist_ok=True)
    soname = ".".join(path.name.split(".")[:3])
    compile_library(
        path.parent, f"int number() {{ return {number}; }}", f"-Wl,-soname,{soname}", name=path.name
    )


def finished(ctx, tmp_path, choices):
    files = {"tensorflow/__init__.py": INIT, "tensorflow/big.bin": b"x" * 3_000_000}
    wheel = make_wheel(tmp_path, files, name="tensorflow", version=choices.version, requires=OLD_EXTRA)
    ctx.bind(placeholders.ARTIFACT, wheel)
    for action in finish_actions(choices):
        action.run(ctx)
    return wheel


def ask(wheel, site, **env):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    env = {"PYTHONPATH": str(site), **env}
    return json.loads(subprocess.check_output([sys.executable, "-c", ASK], env=env))


@pytest.fixture
def site(tmp_path):
    site = tmp_path / "it's a site"
    put_library(site / "nvidia/cusolver/lib/libcusolver.so.11", 1)
    write_file(site / "nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc", "")
    return site


def test_the_extra_becomes_the_plans_list_and_the_wheel_stays_whole(ctx, tmp_path):
    choices = plan("2.19", RTX)
    wheel = finished(ctx, tmp_path, choices)
    requirements = {each.name: each for each in wheel_file.read(wheel).requirements}
    assert str(requirements["nvidia-cudnn-cu12"]) == 'nvidia-cudnn-cu12<10,>=9.10; extra == "and-cuda"'
    assert {"numpy", "gcs", "nvidia-nccl-cu12"} <= set(requirements)
    with zipfile.ZipFile(wheel) as archive:
        assert archive.testzip() is None and len(archive.namelist()) == len(set(archive.namelist())) == 6
        assert archive.read("tensorflow/big.bin") == b"x" * 3_000_000
        record = archive.read("tensorflow-2.19.1.dist-info/RECORD").decode().splitlines()
        assert len(record) == 3
        for name, digest, _ in (line.split(",") for line in record):
            found = base64.urlsafe_b64encode(hashlib.sha256(archive.read(name)).digest()).rstrip(b"=")
            assert digest == f"sha256={found.decode()}"


def test_pypis_libraries_and_libdevice_are_found_ahead_of_the_systems(ctx, tmp_path, site):
    put_library(tmp_path / "old/libcusolver.so.11", 2)
    wheel = finished(ctx, tmp_path, plan("2.21", RTX))
    flag = f'--xla_gpu_cuda_data_dir="{site}/nvidia/cuda_nvcc"'
    assert ask(wheel, site) == [1, flag, "A doc"]
    assert ask(wheel, site, LD_LIBRARY_PATH=str(tmp_path / "old"))[0] == 1
    assert ask(wheel, site, XLA_FLAGS="--xla_dump_to=x")[1] == f"--xla_dump_to=x {flag}"
    for own in ("--xla_gpu_cuda_data_dir=/mine", "/my/flags.txt"):
        assert ask(wheel, site, XLA_FLAGS=own)[1] == own


def test_without_pypis_packages_the_system_is_searched(ctx, tmp_path):
    put_library(tmp_path / "system/libcusolver.so.11", 2)
    wheel = finished(ctx, tmp_path, plan("2.21", RTX))
    assert ask(wheel, tmp_path / "site", LD_LIBRARY_PATH=str(tmp_path / "system"))[:2] == [2, None]


def test_on_a_jetson_the_installed_toolkit_is_recorded_and_not_the_caches_links(ctx, tmp_path):
    toolkit, links = tmp_path / "cuda-12.6", tmp_path / "links"
    put_library(toolkit / "lib64/libcusolver.so.11.6.4", 3)
    for name in ("bin/ptxas", "nvvm/libdevice/libdevice.10.bc"):
        write_file(toolkit / name, "")
    for link, name in (
        ("lib64/libcusolver.so.11", "lib64/libcusolver.so.11.6.4"),
        ("bin/ptxas", "bin/ptxas"),
    ):
        (links / link).parent.mkdir(parents=True)
        (links / link).symlink_to(toolkit / name)
    ctx.bind(placeholders.CUDA, links)
    ctx.bind(placeholders.CUDNN, links)
    wheel = finished(ctx, tmp_path, plan("2.19", ORIN))
    links.rename(tmp_path / "cleaned")
    assert ask(wheel, tmp_path / "site")[:2] == [3, f'--xla_gpu_cuda_data_dir="{toolkit}"']
    assert not wheel_file.read(wheel).offers_cuda_libraries


def test_an_exported_script_makes_the_same_wheel(ctx, tmp_path):
    choices = plan("2.19", RTX)
    with zipfile.ZipFile(finished(ctx, tmp_path, choices)) as archive:
        built = {name: archive.read(name) for name in archive.namelist()}
    wheel = finished(ctx, tmp_path, plan("2.19"))  # a plan without CUDA leaves it as it came
    run_as_script(ctx, *finish_actions(choices))
    with zipfile.ZipFile(wheel) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == built


def test_a_cpu_wheel_is_left_alone():
    assert finish_actions(plan("2.21")) == ()


def test_the_rehearsal_names_the_library_that_does_not_load(ctx, site, tmp_path):
    libraries = cuda_libraries(plan("2.21", RTX))
    python = tmp_path / "python"
    write_file(python, f'#!/bin/sh\nPYTHONPATH="{site}" exec {sys.executable} "$@"\n', executable=True)
    for _, name in libraries.names:
        put_library(site / "nvidia/all/lib" / name, 1)
    TryCuda(str(python), libraries, (), None).run(ctx)
    assert ctx.records["checks"]["rehearsal"] == {"CUDA libraries": "passed"}
    write_file(site / "nvidia/all/lib/libcufft.so.11", "damaged")
    with pytest.raises(TensorsmithError, match=r"libcufft\.so\.11") as failure:
        TryCuda(str(python), libraries, (), None).run(ctx)
    assert failure.value.findings[0].cause == "cuda-library-missing"


def test_verify_keeps_upstreams_open_extra_to_what_the_gpu_can_use(ctx, tmp_path):
    v100, requires = (
        machine("7.0", driver="575.57"),
        ['nvidia-cudnn-cu12<10.0,>=9.3.0.75; extra == "and-cuda"'],
    )
    files = {"tensorflow/__init__.py": ""}
    upstreams = wheel_file.read(
        make_wheel(tmp_path, files, name="tensorflow", version="2.21.0", requires=requires)
    )
    assert environments.extra_bounds(upstreams, v100) == ["nvidia-cudnn-cu12>=9.3,<9.11"]
    assert environments.extra_bounds(wheel_file.read(finished(ctx, tmp_path, plan("2.21", v100))), v100) == []


def test_the_official_2_21_is_told_how_to_find_the_cusolver_that_it_has(site):
    (site / "nvidia/cublas/lib").mkdir(parents=True)
    facts = {"package": "tensorflow", "version": "2.21.0", "location": str(site / "tensorflow")}
    (finding,) = gpus.why_no_gpu(facts, "Cannot dlopen some GPU libraries", "error")
    subprocess.run(finding.fix.split("`")[1], shell=True, check=True)
    assert (site / "nvidia/cublas/lib/libcusolver.so.11").is_file()
    assert "ln -s" not in gpus.why_no_gpu(facts, "Cannot dlopen some GPU libraries", "error")[0].fix
