import json
import os
import platform
import threading
from pathlib import Path

import pytest

from tensorsmith.checks.doctor import assess
from tensorsmith.host import cpu, machine
from tensorsmith.host.machine import LiveMachine, Recorder, Replay
from tensorsmith.host.model import Gpu
from tensorsmith.host.probe import probe, with_tool_at
from tensorsmith.host.probes import tools
from tensorsmith.standalone.errors import UsageError
from tests.support.machines import FakeMachine, Link

MEMINFO = {"/proc/meminfo": "MemTotal: 67108864 kB\nSwapTotal: 8388608 kB\n"}
TOOLKIT = [  # all but nvcc and cuBLAS
    *(f"bin/{name}" for name in ("ptxas", "fatbinary", "nvlink", "cicc")),
    "nvvm/libdevice/libdevice.10.bc",
    *(f"include/{name}.h" for name in ("cuda_runtime", "cufft", "curand", "cusolverDn", "cusparse", "cupti")),
    *(f"lib64/lib{name}.so" for name in ("cudart", "cufft", "curand", "cusolver", "cusparse", "cupti")),
    "lib64/libcudart_static.a",
    "lib64/stubs/libcuda.so",
]
CUBLAS = ["include/cublas_api.h", "lib64/libcublas.so"]
CUDNN_7 = "#define CUDNN_MAJOR 7\n#define CUDNN_MINOR 5\n#define CUDNN_PATCHLEVEL 0\n"


def look(*args, **kwargs):
    return probe(FakeMachine(*args, **kwargs), "/home/u/.cache/tensorsmith")


def causes(thing):
    return [problem.cause for problem in thing.problems]


def test_a_recorded_gpu_server():
    answers = json.loads((Path(__file__).parent / "recordings" / "ubuntu24-h200.json").read_text())
    host = probe(Replay(answers), "/root/.cache/tensorsmith")
    assert (host.os, host.glibc, host.glibcxx, host.cores) == ("ubuntu 24.04", "2.39", "3.4.33", 16)
    assert (host.gpus, host.driver, host.problems) == ((Gpu("9.0", "NVIDIA H200"),), "580.178.04", ())
    assert {"avx512f", "amx_tile"} <= host.cpu_features
    found = {kind: [(t.version, t.layout, t.usable) for t in host.tools(kind)] for kind in host.installed}
    assert found["cuda"] == [("13.0", "nvidia", True), ("13.0", "pip", False)]
    assert found["cudnn"] == [("9.14.0", "debian", True), ("9.19.0", "pip", True)]
    assert found["nccl"] == [("2.28.3", "debian", True), ("2.28.9", "pip", True)]
    assert [tool.cuda for tool in host.tools("cudnn")] == ["13", "13"]
    assert [tool.version for tool in host.tools("gcc") if tool.usable] == ["13.3.0", "12.4.0"]
    assert assess(host, "tensorflow").works and "and-cuda" in assess(host, "tensorflow").command


def test_this_machine_replays_as_it_was_seen(tmp_path):
    recorder = Recorder(LiveMachine())
    host = probe(recorder, str(tmp_path))
    assert (host.arch, host.glibc) == (platform.machine(), platform.libc_ver()[1])
    assert 1 <= host.cores <= os.cpu_count() and "probe-failed" not in causes(host)
    assert probe(Replay(json.loads(json.dumps(recorder.answers))), str(tmp_path)) == host


@pytest.mark.parametrize(
    ("files", "env", "expected"),
    [
        ({}, {}, (16, 64, 8)),
        (
            {
                "/proc/self/cgroup": "0::/a/b\n",
                "/sys/fs/cgroup/a/b/memory.max": "max\n",
                "/sys/fs/cgroup/a/memory.max": f"{6 << 30}\n",
                "/sys/fs/cgroup/a/memory.swap.max": "0\n",
                "/sys/fs/cgroup/a/b/cpu.max": "250000 100000\n",
            },
            {},
            (3, 6, 0),
        ),
        (
            {
                "/proc/self/cgroup": "4:memory:/docker/x\n2:cpu,cpuacct:/docker/x\n",
                "/sys/fs/cgroup/memory/memory.limit_in_bytes": f"{4 << 30}\n",
                "/sys/fs/cgroup/memory/memory.memsw.limit_in_bytes": f"{5 << 30}\n",
                "/sys/fs/cgroup/cpu/cpu.cfs_quota_us": "200000\n",
                "/sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
            },
            {},
            (2, 4, 1),
        ),
        ({}, {"SLURM_CPUS_ON_NODE": "4", "SLURM_MEM_PER_CPU": "2048"}, (4, 8, 8)),
        ({}, {"SLURM_CPUS_PER_TASK": "8", "SLURM_MEM_PER_NODE": "0"}, (8, 64, 8)),
    ],
)
def test_limits(files, env, expected):
    host = look(MEMINFO | files, env=env)
    assert (host.cores, host.memory_gib, host.swap_gib) == expected


def test_a_quota_on_nfs():
    mounts = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:9 / /home rw - nfs4 nas:/home rw\n"
    quota = (
        "Disk quotas for user u (uid 1):\n Filesystem blocks quota limit\n nas:/home 1048576 11534336 0 5\n"
    )
    host = look({"/proc/self/mountinfo": mounts, "/home/u/x": ""}, {"/usr/bin/quota": (0, quota)})
    assert (host.disk_free_gib, host.cache_filesystem) == (10, "nfs")
    assert causes(host) == ["disk-quota", "network-filesystem"]


def test_a_driver_from_two_repositories():
    files = {
        "/proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX x86_64 Kernel Module  455.45.01  Thu Nov  5\n",
        "/proc/driver/nvidia/gpus/0000:01:00.0/information": "Model: \t\t GeForce GTX 1070\n",
        "/usr/lib64/libcuda.so.1": Link("libcuda.so.455.32.00"),
        "/usr/lib64/libcuda.so.455.32.00": "",
        "/etc/yum.repos.d/cuda-fedora32.repo": "",
        "/etc/yum.repos.d/rpmfusion-nonfree.repo": "",
    }
    host = look(
        files, {"/usr/bin/nvidia-smi": (18, "Failed to initialize NVML: Driver/library version mismatch")}
    )
    (problem,) = host.problems
    assert (problem.cause, problem.severity) == ("driver-library-mismatch", "error")
    assert all(word in problem.message for word in ("455.45.01", "455.32.00", "RPM Fusion"))
    assert host.gpus == (Gpu("6.1", "GeForce GTX 1070"),)


def test_an_old_nvidia_smi_under_wsl():
    def nvidia_smi(argv):
        return (2, "not a valid field") if "compute_cap" in argv[0] else (0, "Tesla K80, 470.82\n" * 2)

    host = look({}, {"/usr/lib/wsl/lib/nvidia-smi": nvidia_smi}, kernel="5.15.1-microsoft-standard-WSL2")
    assert ([gpu.capability for gpu in host.gpus], host.driver, host.platform) == (
        ["3.7"] * 2,
        "470.82",
        "wsl",
    )


def test_a_card_without_a_driver():
    device = "/sys/bus/pci/devices/0000:01:00.0"
    assert causes(look({f"{device}/vendor": "0x10de\n", f"{device}/class": "0x030000\n"})) == [
        "driver-missing"
    ]


def test_a_jetson():
    files = {
        "/proc/device-tree/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
        "/proc/device-tree/compatible": "nvidia,p3768-0000\0nvidia,tegra234\0",
        "/proc/cpuinfo": "Features: fp asimd asimddp\nCPU implementer: 0x41\nCPU part: 0xd42\n",
    }
    host = look(files, arch="aarch64")
    assert (host.platform, host.gpus[0].capability, host.cpu, host.problems) == (
        "jetson",
        "8.7",
        "aarch64",
        (),
    )


def test_a_32_bit_system_on_a_64_bit_kernel():
    assert look(arch="aarch64", bits=32).arch == "armv7l"


@pytest.mark.parametrize(
    ("name", "vendor", "masked", "expected"),
    [
        ("nehalem", "GenuineIntel", set(), "nehalem"),
        ("zen2", "AuthenticAMD", set(), "zen2"),
        ("zen3", "AuthenticAMD", {"avx2"}, "x86_64_v2"),
        ("haswell", "CentaurHauls", set(), "x86_64_v3"),
    ],
)
def test_cpu_names_never_promise_a_missing_feature(name, vendor, masked, expected):
    flags = cpu.features(name) - masked
    assert cpu.detect(f"vendor_id: {vendor}\nflags: {' '.join(flags)}\n", "x86_64")[0] == expected


def test_cuda_10_1_with_cublas_outside_and_cudnn_copied():
    root = "/usr/local/cuda-10.1"
    files = {f"{root}/{name}": "" for name in TOOLKIT} | {
        "/usr/local/cuda": Link("cuda-10.1"),
        f"{root}/version.txt": "CUDA Version 10.1.105",
        "/usr/include/cublas_api.h": "",
        f"{root}/include/cudnn.h": CUDNN_7,
        **{f"{root}/lib64/libcudnn.so{end}": "" for end in ("", ".7", ".7.5.0")},
    }
    host = look(files, {f"{root}/bin/nvcc": (0, "")})
    (cuda,), (cudnn,) = host.tools("cuda"), host.tools("cudnn")
    assert (cuda.version, cuda.usable, causes(cuda)) == ("10.1", True, ["cuda-split-layout"])
    assert (cudnn.version, cudnn.cuda, cudnn.usable, causes(cudnn)) == (
        "7.5.0",
        "10",
        True,
        ["cudnn-symlinks"],
    )
    assert f"ln -sf libcudnn.so.7.5.0 {root}/lib64/libcudnn.so.7" in cudnn.problems[0].fix


def test_debians_split_toolkit_and_a_cudnn_of_mixed_versions():
    lib = "/usr/lib/x86_64-linux-gnu"
    files = {f"/usr/{name}": "" for name in TOOLKIT + CUBLAS} | {
        "/usr/include/cuda_runtime_api.h": "#define CUDART_VERSION  9010\n",
        "/usr/include/cudnn.h": CUDNN_7,
        f"{lib}/libcudnn.so.7": Link("libcudnn.so.7.1.3"),
        f"{lib}/libcudnn.so.7.1.3": "",
    }
    host = look(files, {"/usr/bin/nvcc": (0, ""), "/usr/lib/nvidia-cuda-toolkit/bin/nvcc": (0, "")})
    assert [(t.version, t.path, t.layout, t.usable) for t in host.tools("cuda")] == [
        ("9.1", "/usr", "debian", True)
    ]
    assert causes(host.tools("cudnn")[0]) == ["cudnn-version-mismatch"]


def test_found_is_not_healthy():
    programs = {
        "/usr/bin/gcc": (0, "12.2.0\n"),
        "/usr/bin/gcc-9": (124, ""),
        "/usr/bin/python3": (0, "3.11.2\n/usr/include/python3.11\n"),
    }
    host = look({}, programs)
    assert [causes(tool) for tool in host.tools("gcc")] == [["compiler-incomplete"], ["tool-broken"]]
    assert [(tool.version, causes(tool)) for tool in host.tools("python")] == [
        ("3.11.2", ["python-headers-missing"])
    ]


def test_bazelisk_is_never_started():
    files = {
        "/usr/bin/bazel": "a Go program that reads BAZELISK_HOME",
        "/usr/bin/bazel-6.1.0!build-label.txt": "6.1.0",
    }
    fake = FakeMachine(files, {"/usr/bin/bazel": (0, "bazel 9.0.0"), "/usr/bin/bazel-6.1.0": (1, "")})
    host = probe(fake, "/c")
    assert ([t.version for t in host.tools("bazel")], len(host.tools("bazelisk")), fake.ran) == (
        ["6.1.0"],
        1,
        [],
    )


def test_a_probe_that_hangs_or_fails_leaves_the_rest():
    release = threading.Event()
    programs = {
        "/usr/bin/nvidia-smi": lambda argv: release.wait() and None,
        "/usr/bin/gcc": lambda argv: 1 / 0,
    }
    host = probe(FakeMachine(MEMINFO, programs), "/c", patience=1)
    release.set()
    assert host.memory_gib == 64
    assert ["GPUs did not finish" in host.problems[0].message, "GCC failed" in host.problems[1].message] == [
        True
    ] * 2


def test_a_real_program_that_hangs_is_ended(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\nexec /bin/sleep 60\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(machine, "COMMAND_SECONDS", 0.3)
    assert LiveMachine().run(str(program))[0] == 124


@pytest.mark.parametrize(
    ("runtime", "problems"), [("/x/libstdc++.so", []), ("libstdc++.so", ["missing-std-header"])]
)
def test_clang_gives_its_version_and_its_library_in_one_answer(runtime, problems):
    said = f"Debian clang version 16.0.6 (15)\nFound CUDA installation: /cuda, version 11.8\n{runtime}\nLast: x\n"
    fake = FakeMachine({}, {"/c/clang": (0, said), "/c/clang++": (1, "not to be started")})
    tool = tools.compiler_at(fake, "/c/clang", "clang")
    assert (tool.version, [problem.cause for problem in tool.problems]) == ("16.0.6", problems)


def test_a_tool_named_by_path():
    programs = {
        "/opt/c/bin/cc": (0, "#define __clang__ 1\nclang version 17.0.6"),
        "/opt/c/bin/c++": (0, "/x/libstdc++.so"),
    }
    fake = FakeMachine({}, programs)
    (tool,) = with_tool_at(look(), "compiler", "/opt/c/bin/cc", fake).tools("clang")
    assert (tool.version, tool.cxx) == ("17.0.6", "/opt/c/bin/c++")
    with pytest.raises(UsageError, match="holds no cuda"):
        with_tool_at(look(), "cuda", "/opt/c", fake)


@pytest.mark.parametrize(
    ("said", "version"),
    [
        ("GNU assembler (GNU Binutils for Ubuntu) 2.30\nCopyright (C) 2018", "2.30"),
        ("GNU assembler version 2.35.2-43.el9", "2.35"),
        ("gcc: fatal error: cannot execute 'as'", None),
    ],
)
def test_gcc_is_asked_for_its_own_assembler(said, version):
    def gcc(arguments):
        return [0, said if "-Wa,--version" in arguments else "12.3.0"]

    on = FakeMachine(programs={"/usr/bin/gcc": gcc, "/usr/bin/g++": [0, ""]})
    assert tools.compiler_at(on, "/usr/bin/gcc", "gcc").binutils == version


@pytest.mark.parametrize(
    ("linker", "found"),
    [
        ("/usr/lib/llvm-17/bin/ld.lld", True),
        ("/usr/bin/ld.lld", True),
        ("/usr/lib/llvm-14/bin/ld.lld", False),
    ],
)
def test_clang_finds_lld_beside_itself_or_on_the_path(linker, found):
    programs = {"/usr/lib/llvm-17/bin/clang": [0, "clang version 17.0.6"], linker: [0, ""]}
    links = {f"/usr/bin/{name}-17": Link("/usr/lib/llvm-17/bin/clang") for name in ("clang", "clang++")}
    tool = tools.compiler_at(FakeMachine(links, programs), "/usr/bin/clang-17", "clang")
    assert tool.lld == (linker if found else "none")
