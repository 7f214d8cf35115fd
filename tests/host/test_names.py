import pytest

from tensorsmith.host import cpu, gpus
from tensorsmith.standalone.errors import UsageError

NAMES = {
    "3.0": ["GeForce GTX 680", "GRID K520", "Quadro K4200", "GeForce GT 750M"],
    "3.5": ["Tesla K40m", "Tesla K20Xm", "GeForce GTX TITAN Black", "GeForce GTX 780 Ti", "GeForce GT 710"],
    "3.7": ["Tesla K80"],
    "5.0": ["GeForce GTX 750 Ti", "GeForce 940MX", "GeForce GTX 960M", "Quadro M2000M", "Quadro K2200"],
    "5.2": [
        "GeForce GTX TITAN X",
        "GeForce GTX 980 Ti",
        "Tesla M60",
        "gtx970",
        "Quadro M2000",
        "GeForce GTX 970M",
    ],
    "5.3": ["Jetson Nano", "NVIDIA Tegra X1"],
    "6.0": ["Tesla P100-PCIE-16GB", "Quadro GP100"],
    "6.1": [
        "GeForce GTX 1050 Ti",
        "TITAN X (Pascal)",
        "TITAN Xp",
        "Tesla P40",
        "1080ti",
        "Quadro P2000",
        "GTX 1060 6GB",
    ],
    "6.2": ["Jetson TX2"],
    "7.0": ["Tesla V100-SXM2-32GB", "TITAN V", "Tesla V100S-PCIE-32GB"],
    "7.2": ["Jetson AGX Xavier", "jetson xavier nx"],
    "7.5": [
        "Tesla T4",
        "GeForce RTX 2080 SUPER",
        "GTX 1660 Ti",
        "Quadro RTX 6000",
        "TITAN RTX",
        "NVIDIA T1000 8GB",
    ],
    "8.0": ["NVIDIA A100-SXM4-80GB", "NVIDIA A100 80GB PCIe", "NVIDIA A30", "a800"],
    "8.6": [
        "NVIDIA GeForce RTX 3050 Ti Laptop GPU",
        "NVIDIA A10G",
        "NVIDIA RTX A6000",
        "rtx3090",
        "RTX 2050",
        "NVIDIA A40",
    ],
    "8.7": ["Jetson Orin Nano", "Orin (nvgpu)"],
    "8.9": [
        "NVIDIA GeForce RTX 4090 D",
        "NVIDIA L40S",
        "NVIDIA L4",
        "NVIDIA RTX 6000 Ada Generation",
        "RTX 2000 Ada",
    ],
    "9.0": [
        "NVIDIA H100 80GB HBM3",
        "NVIDIA H200 NVL",
        "NVIDIA GH200 480GB",
        "GPU 0: NVIDIA H20 (UUID: GPU-a100)",
    ],
    "10.0": ["NVIDIA B200", "NVIDIA GB200"],
    "10.3": ["NVIDIA B300 SXM6 AC"],
    "11.0": ["NVIDIA Jetson AGX Thor"],
    "12.0": [
        "NVIDIA GeForce RTX 5090",
        "rtx 5070 ti",
        "RTX5060",
        "5080",
        "NVIDIA RTX PRO 6000 Blackwell Server Edition",
        "ＲＴＸ　５０９０",
    ],
    "12.1": ["NVIDIA GB10", "DGX Spark"],
}


@pytest.mark.parametrize("capability", NAMES)
def test_products(capability):
    assert {name: gpus.lookup(name).capability for name in NAMES[capability]} == dict.fromkeys(
        NAMES[capability], capability
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sm_86", "8.6"),
        ("86", "8.6"),
        (" 8.6 ", "8.6"),
        ("compute_120", "12.0"),
        ("SM90a", "9.0"),
        ("100", "10.0"),
        ("970", "5.2"),
    ],
)
def test_capabilities(text, expected):
    assert gpus.lookup(text).capability == expected


@pytest.mark.parametrize("text", ["", "8", "0.0", "Radeon RX 7900", "Intel Arc A770", "RTX 9999", "8.6.1"])
def test_an_unknown_gpu_is_refused_not_guessed(text):
    with pytest.raises(UsageError):
        gpus.lookup(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x86-64-v3", "x86_64_v3"),
        ("znver3", "zen3"),
        ("Sandy Bridge", "sandybridge"),
        ("Zen 4", "zen4"),
        ("neoverse-n1", "neoverse_n1"),
    ],
)
def test_cpu_spellings(text, expected):
    assert cpu.canonical(text) == expected


def test_bad_cpus():
    with pytest.raises(UsageError) as typo:
        cpu.canonical("haswel", "x86_64")
    assert "'haswell'" in typo.value.fix
    with pytest.raises(UsageError, match="not aarch64"):
        cpu.canonical("haswell", "aarch64")
