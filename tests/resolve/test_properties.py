"""Random hosts and requests, judged by rules that are written down here apart from the catalog."""

import shlex

import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from tensorsmith import api
from tensorsmith.cli.choices import request_from
from tensorsmith.request import options
from tensorsmith.request.normalise import make_request
from tensorsmith.resolve.resolver import Refusal
from tensorsmith.standalone.errors import UsageError
from tests.support.planning import choices_parser, machine, numbers, rows

CUDA = {numbers(row["cuda"]): row for row in rows("cuda.csv")}
SERIES = [f"1.{minor}" for minor in range(10, 16)] + [f"2.{minor}" for minor in range(24)]
GPUS = ["3.0", "3.5", "5.2", "6.1", "7.0", "7.5", "8.0", "8.6", "8.7", "8.9", "9.0", "10.0", "11.0", "12.0"]
VERSIONS = {
    "gcc": ["4.8.5", "5.4.0", "7.5.0", "9.3.0", "10.2.1", "11.4.0", "12.2.0", "13.3.0", "15.1.0"],
    "clang": ["10.0.0", "14.0.6", "16.0.6", "18.1.8", "20.1.8"],
    "python": ["2.7.18", "3.5.2", "3.7.9", "3.8.10", "3.10.4", "3.11.2", "3.12.3", "3.14.0"],
    "bazel": ["0.15.0", "0.21.0", "0.26.1", "3.1.0", "4.2.1", "5.3.0", "6.5.0", "7.4.1", "8.4.2"],
    "cuda": ["9.0", "10.0", "10.1", "11.0", "11.2", "11.8", "12.0", "12.5", "12.8", "13.0"],
    "cudnn": ["7.0.5", "7.6.5", "8.1.0", "8.6.0", "8.9.7", "9.3.0", "9.8.0", "9.17.0"],
}
BAZEL_CHECKS = {  # what each release's configure enforces
    (1, 13): ("0.19.0", "0.21.0"),
    (1, 14): ("0.24.1", "0.25.2"),
    (1, 15): ("0.24.1", "0.26.1"),
    (2, 0): ("0.24.1", "0.26.1"),
    (2, 1): ("0.27.1", "0.29.1"),
    (2, 2): ("2.0.0", "2.0.0"),
    (2, 3): ("3.1.0", "3.99"),
    (2, 4): ("3.1.0", "3.99"),
    (2, 5): ("3.7.2", "3.99"),
    (2, 6): ("3.7.2", "3.99"),
    (2, 7): ("3.7.2", "4.99"),
    (2, 8): ("4.2.1", "4.99"),
    (2, 9): ("4.2.2", "5.99"),
}
PYTHON_LOCKS = {
    14: (9, 11),
    15: (9, 11),
    16: (9, 12),
    17: (9, 12),
    18: (9, 12),
    19: (9, 12),
    20: (9, 13),
    21: (10, 13),
}


def some(values, most):
    return st.lists(st.sampled_from(values), max_size=most, unique=True).map(" ".join)


@st.composite
def hosts(draw):
    def one_of(*values):
        return draw(st.sampled_from(values))

    arch = one_of("x86_64", "x86_64", "x86_64", "aarch64", "armv7l")
    cpus = {"x86_64": ["nehalem", "haswell", "zen4", "sapphirerapids"], "aarch64": ["neoverse_n1"]}
    return machine(
        draw(some(GPUS, 2)),
        arch=arch,
        cpu=one_of(None, *cpus.get(arch, [])),
        glibc=one_of(None, "2.12", "2.17", "2.27", "2.31", "2.39"),
        glibcxx=one_of(None, "3.4.19", "3.4.28", "3.4.33"),
        cores=one_of(None, 1, 8, 128),
        memory_gib=one_of(None, 0.5, 6, 64),
        driver=one_of(None, "390.87", "470.57", "535.104", "580.65.06"),
        platform=one_of(None, "jetson") if arch == "aarch64" else None,
        **{kind: draw(some(known, 2)) for kind, known in VERSIONS.items()},
    )


PINS = {kind: VERSIONS[kind] for kind in ("python", "bazel", "cuda", "cudnn")} | {
    "compiler": [
        f"{name}@{version.split('.')[0]}" for name in ("gcc", "clang") for version in VERSIONS[name]
    ],
    "gpu": ["none", *GPUS],
    "cuda_compiler": ["nvcc", "clang"],
    "cuda_mode": ["local", "hermetic"],
    "nccl": ["none", "2.22"],
    "engine": ["cmake", "bazel"],
    "memory": ["6G"],
}


@st.composite
def requests(draw):
    pins = {name: draw(st.sampled_from(PINS[name])) for name in draw(some(sorted(PINS), 3)).split()}
    product = draw(st.sampled_from(["tensorflow", "tensorflow", "tensorflow", "lite"]))
    version, sources = draw(st.sampled_from([None, *SERIES])), draw(st.sampled_from(["auto", "distro"]))
    try:
        return make_request(product, version, sources=sources, **pins)
    except UsageError:  # --gpu none beside --cuda
        reject()


def check_pins(found, request):
    for tool in ("python", "compiler", "bazel", "cuda", "cudnn"):
        if pin := getattr(request, tool):
            name, _, version = pin.rpartition("@")
            wanted, got = numbers(version), numbers(getattr(found, tool).version)
            assert got[: len(wanted)] == wanted[: len(got)]
            assert name in ("", getattr(found, tool).name)
    assert found.version.startswith(request.version or "")
    assert request.cuda_compiler in (None, found.cuda_compiler)
    assert request.cuda_mode is None or (request.cuda_mode == "hermetic") == (found.cuda.origin == "hermetic")


def check_toolchain(found, request, host):
    release = numbers(found.version, 2)
    assert (found.bazel is None) == (found.engine == "cmake")
    if found.bazel and release in BAZEL_CHECKS:
        low, high = map(numbers, BAZEL_CHECKS[release])
        assert low <= numbers(found.bazel.version) <= high
    if found.bazel and release[0] == 2 and release[1] in PYTHON_LOCKS:
        low, high = PYTHON_LOCKS[release[1]]
        assert (3, low) <= numbers(found.python.version, 2) <= (3, high)
    if release >= (2, 10) and found.compiler.name == "gcc":
        assert numbers(found.compiler.version) >= (7,)
    for tool in filter(None, (found.python, found.compiler, found.bazel, found.cuda, found.cudnn)):
        assert tool.why
        assert tool.origin != "host" or tool.version in [t.version for t in host.tools(tool.name)]
        assert tool.origin != "hermetic" or request.sources != "distro"
    assert found.jobs == 1 or found.jobs * 2 <= min(host.memory_gib or 8, found.memory >> 30)
    assert 1 <= found.jobs <= (host.cores or 4)
    assert host.cpu is None or found.cpu_features <= host.cpu_features


def check_gpu(found, request, host):
    wanted = {gpu.capability for gpu in host.gpus} if request.gpu is None else set(request.gpu.split(","))
    if found.product == "tensorflow" and wanted - {"none"}:
        assert list(found.gpu_archs) == sorted(wanted, key=numbers)
    assert bool(found.gpu_archs) == bool(found.cuda) == bool(found.cudnn)
    if not found.cuda:
        return
    cuda, cudnn = numbers(found.cuda.version, 2), numbers(found.cudnn.version, 2)
    sms = [int(arch.replace(".", "")) for arch in found.gpu_archs]
    compiler = numbers(found.compiler.version)[0]
    assert int(CUDA[cuda]["sm_min"]) <= min(sms) <= max(sms) <= int(CUDA[cuda]["sm_max"])
    if found.cuda_compiler == "nvcc":
        assert compiler <= int(CUDA[cuda][f"max_{found.compiler.name}"])
    else:
        assert found.compiler.name == "clang"
        assert max(sms) < 100 or compiler >= 20
    assert cuda[0] in {7: (8, 9, 10), 8: (10, 11, 12), 9: (11, 12, 13)}[cudnn[0]]
    assert min(sms) >= (75 if cudnn >= (9, 11) else 50 if cudnn >= (8, 9) else 30)
    assert max(sms) < 100 or cudnn >= (9, 7)
    assert min(sms) >= 35 or numbers(found.version, 2) < (1, 14)
    floor = {11: 450, 12: 525, 13: 580}.get(cuda[0], 0)
    if host.driver and host.platform != "jetson" and numbers(host.driver)[0] < floor:
        assert any("too old" in warning for warning in found.warnings)


def check(request, host):
    found = api.plan(request, host=host).choices  # with its steps, since a recipe can refuse too
    check_pins(found, request)
    check_toolchain(found, request, host)
    check_gpu(found, request, host)


def check_plan_or_alternatives(request, host):
    try:
        check(request, host)
    except Refusal as refusal:
        assert refusal.alternatives
        for alternative in refusal.alternatives:
            command = options.command("plan", alternative)
            assert command in refusal.fix
            words = [*shlex.split(command)[2:], "--sources", request.sources]
            typed = request_from(choices_parser().parse_args(words))
            assert typed == alternative
            check(typed, host)


@given(requests(), hosts())
def test_a_plan_breaks_no_hard_rule_and_each_alternative_plans(wanted, host):
    check_plan_or_alternatives(wanted, host)


@pytest.mark.slow
@settings(max_examples=2000)
@given(requests(), hosts())
def test_many_more_cases(wanted, host):
    check_plan_or_alternatives(wanted, host)
