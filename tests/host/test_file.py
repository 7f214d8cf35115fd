import random

import pytest

from tensorsmith.host import file
from tensorsmith.host.model import Gpu, Host, Tool
from tensorsmith.standalone.errors import Finding, UsageError

TEXT = """# A workstation
os = "Ubuntu 22.04"
arch = "amd64"
glibc = 2.35
cpu = "znver3"
cores = 8
memory_gib = "6144M"
driver = "550.54"
gpus = ["RTX 3060", 7.5, "sm_61"]

[installed]
gcc = "11.4.0"
python = [3.10, "3.8.10"]
cuda = [{ version = "11.5", path = "/usr" }]
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "host.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return file.load(path)

    return load


def test_a_file_as_people_write_it(load):
    host = load(TEXT)
    assert (host.arch, host.glibc, host.cpu, host.memory_gib) == ("x86_64", "2.35", "zen3", 6)
    assert [gpu.capability for gpu in host.gpus] == ["8.6", "7.5", "6.1"]
    assert [tool.version for tool in host.tools("python")] == ["3.10", "3.8.10"]
    assert host.tools("cuda") == (Tool("11.5", "/usr", "debian"),) and "avx2" in host.cpu_features
    (remark,) = host.problems
    assert "reads as 3.1;" in remark.message and '"3.10"' in remark.fix


@pytest.mark.parametrize(
    "data", [TEXT.encode("utf-8-sig"), TEXT.encode("utf-16"), TEXT.replace("\n", "\r\n")]
)
def test_encodings(load, data):
    assert load(data) == load(TEXT)


def test_only_arch_is_needed(load):
    assert load('arch = "arm64"') == Host("aarch64")


def test_what_is_saved_loads_whole(load):
    problem = Finding("cudnn-symlinks", "warning", 'a "quoted"\nmessage', "fix")
    host = Host(
        "x86_64",
        cpu="nehalem",
        cpu_features=frozenset({"sse2"}),
        swap_gib=0.0,
        gpus=(Gpu("12.0", "RTX 5090"), Gpu("6.1")),
        installed={
            "cudnn": (Tool("8.9.7", "/ho me/日本語/$x\\😀", "nvidia", cuda="12", problems=(problem,)),)
        },
    )
    assert load(file.to_toml(host)) == host == file.from_json(file.to_json(host))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "'arch' is missing"),
        ('arch = "x86_64"\nmemory = 6', "Did you mean 'memory_gib'?"),
        ('arch = "x86_64"\n[installed]\ncudn = "8"', "Did you mean 'cudnn'?"),
        ('arch = "x86_64"\n[installed]\ncores = 4', "Move it above"),
        ('arch = "x86_64"\ncores = 0', "above zero"),
        ('arch = "x86_64"\nmemory_gib = nan', "not a size"),
        ('arch = "x86_64"\nglibc = "new"', "not a version"),
        ('arch = "x86_64"\nglibc = 2.3.4', "go in quotes"),
        ("arch = “x86_64”", "straight quotes"),
        ('arch = "mips"', "not an architecture"),
        ('format = 2\narch = "x86_64"\nnovelty = 1', "Upgrade"),
    ],
)
def test_bad_files_name_the_cause(load, text, said):
    with pytest.raises(UsageError) as caught:
        load(text)
    assert said in caught.value.message + caught.value.fix and "host.toml" in caught.value.message


@pytest.mark.parametrize(
    "text",
    [
        '```toml\narch = "x86_64"\ncpu = "icelake"\n```\n',
        'arch\xa0=\xa0"x86_64"\ncpu = "icelake."',
        'arch = "x86_64"\ncpu = "\uff49\uff43\uff45lake"',
    ],
)
def test_a_pasted_file_reads_like_a_typed_one(load, text):
    assert load(text) == Host("x86_64", cpu="icelake")


def test_a_no_break_space_in_a_path_stays(load):
    host = load('arch = "x86_64"\n[installed]\ngcc = { version = "12", path = "/a\xa0b" }')
    assert host.tools("gcc")[0].path == "/a\xa0b"


def test_a_comment_in_another_encoding_does_no_harm(load):
    assert load(b'# caf\xe9\narch = "x86_64"').arch == "x86_64"


def test_any_value_loads_or_is_a_usage_error(load):
    chance = random.Random(3)
    values = [
        "1",
        "-1",
        "1e400",
        "true",
        '""',
        '"x"',
        "[]",
        "[[1]]",
        "{}",
        "[{a=1}]",
        "[{version=[]}]",
        "2020-01-01",
    ]
    lines, outcomes = TEXT.splitlines(), set()
    for _ in range(300):
        changed = [
            f"{line.split(' =')[0]} = {chance.choice(values)}"
            if " = " in line and chance.random() < 0.15
            else line
            for line in lines
        ]
        try:
            outcomes.add(type(load("\n".join(changed))))
        except UsageError:
            outcomes.add(UsageError)
    assert outcomes == {Host, UsageError}
