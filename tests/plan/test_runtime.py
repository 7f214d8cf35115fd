import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from tensorsmith.catalog import nvidia, releases
from tensorsmith.plan import runtime
from tensorsmith.plan.model import make_plan
from tensorsmith.plan.runtime import CudaBuild
from tests.support.planning import machine, plan


def ranges(requirements):
    return {each.name: each.specifier for each in map(Requirement, requirements)}


def listed(version, host, **choices):
    return make_plan(plan(version, host, **choices)).to_json()["runtime_packages"]


def official(version, host):
    return runtime.for_official(next(w for w in releases.official().wheel if w.version == version), host)


def test_the_ranges_start_at_what_the_wheel_is_built_with():
    found = ranges(listed("2.19", machine("12.0", driver="575.57")))
    assert "12.5.82" not in found["nvidia-cuda-nvcc-cu12"] and "12.8.93" in found["nvidia-cuda-nvcc-cu12"]
    assert "9.3.0.75" not in found["nvidia-cudnn-cu12"] and "9.10.2.21" in found["nvidia-cudnn-cu12"]


def test_cudnn_ends_before_the_line_that_drops_the_gpu():
    assert "nvidia-cudnn-cu12>=9.10,<9.11" in listed("2.22", machine("7.0", driver="575.57"))
    assert "nvidia-cudnn-cu12>=9.10,<10" in listed("2.22", machine("7.5", driver="575.57"))
    assert official("2.22.0", machine("6.1", driver="575.57")) == [
        "tensorflow[and-cuda]==2.22.0",
        "nvidia-cudnn-cu12>=9.10,<9.11",
    ]


@pytest.mark.parametrize(
    ("driver", "nvcc", "cusparse"),
    [
        ("550.54", ">=12.5,<12.6", ">=12.4.1,<12.5.2"),
        ("570.124.06", ">=12.5,<12.9", ">=12.4.1,<12.5.9"),
        ("580.95", ">=12.5,<13", ">=12.4.1,<13"),
    ],
)
def test_the_toolkit_goes_no_further_beyond_the_driver_than_the_build_does(driver, nvcc, cusparse):
    found = listed("2.20", machine("8.0", driver=driver))
    assert {f"nvidia-cuda-nvcc-cu12{nvcc}", f"nvidia-cusparse-cu12{cusparse}"} <= set(found)


def test_nccl_is_listed_only_for_a_build_with_it_and_in_a_version_that_arm_has():
    host = machine("9.0", arch="aarch64", driver="570.124")
    assert "nvidia-nccl-cu12" not in ranges(listed("2.18", host))
    assert "2.23.4" in ranges(listed("2.18", host, with_features=["nccl"]))["nvidia-nccl-cu12"]


def test_what_pypi_lacks_is_left_out():
    assert listed("2.19", machine("8.7", arch="aarch64", platform="jetson", cuda="12.6", cudnn="9.3.0")) == []
    assert listed("2.4", machine("7.5", cuda="11.0", cudnn="8.0.5")) == listed("2.4", machine())
    arm = ranges(listed("2.17", machine("9.0", arch="aarch64", driver="570.124")))
    assert "nvidia-cublas-cu12" in arm and "nvidia-cudnn-cu12" not in arm


def test_a_cpu_build_lists_the_limits_that_its_metadata_lacks():
    assert listed("2.14", machine()) == ["numpy<2"]
    assert listed("2.22", machine()) == []
    assert official("2.22.0", machine()) == ["tensorflow==2.22.0"]


@given(
    cuda=st.sampled_from(
        [series for series in nvidia.cuda_series() if series >= "11.8" and series[0] == "1"]
    ),
    driver=st.sampled_from([None, "525.60.13", "550.54", "570.26", "575", "595.45.04"]),
    gpu=st.sampled_from(nvidia.known_archs()),
)
def test_every_range_holds_its_own_start(cuda, driver, gpu):
    build = CudaBuild("2.22.0", cuda, "9.10.2", True, (gpu,))
    groups = runtime.nvidia_packages(build, machine(gpu, driver=driver))
    assert set(groups) == {"cuda", "cudnn", "nccl"}
    for specifier in ranges(each for group in groups.values() for each in group).values():
        assert next(part.version for part in specifier if part.operator == ">=") in specifier
