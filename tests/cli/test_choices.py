"""Choices as people write them, in flags, variables, files and Python."""

import dataclasses
import os
import re
from pathlib import Path

import pytest

from tensorsmith import api
from tensorsmith.cli.choices import request_from
from tensorsmith.request import options
from tensorsmith.request.model import Request
from tensorsmith.request.normalise import make_request, normalise
from tensorsmith.standalone.errors import UsageError
from tests.support.planning import choices_parser, machine

MANUAL = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
PARSER = choices_parser()


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(*words, product="tensorflow"):
    return request_from(PARSER.parse_args([product, *words]))


def test_every_field_has_an_option_and_every_option_is_in_the_manual():
    fields = {field.name for field in dataclasses.fields(Request)}
    assert {option.field for option in options.OPTIONS} == fields - {"product", "version"}
    assert [
        option.name for option in options.OPTIONS if not re.search(f"`--{option.name}[ `=]", MANUAL)
    ] == []


@pytest.mark.parametrize(
    ("name", "value", "spellings"),
    [
        ("gpu", "8.6", ["sm_86", "86", "8.6", "compute_86", "8.6+PTX", "GeForce RTX 3090", "８．６"]),
        ("gpu", "6.1,12.0", ["12.0,6.1", "sm_61 sm_120", "6.1;120", "RTX 5090, gtx 1070, 6.1"]),
        ("memory", 6 << 30, ["6G", "6GiB", "6 gb", "6144M", "6", "6.0g"]),
        ("python", "3.10", ["3.10", "python3.10", "cp310", "310", " 3.10 "]),
        ("compiler", "gcc@11", ["gcc@11", "gcc-11", "GCC 11", "g++-11", "gcc11"]),
        ("cuda", "11.8", ["11.8", "cuda-11.8", "v11.8"]),
        ("cudnn", "8", ["8", "8.x"]),
        ("engine", "bazel", ["Bazel"]),
        ("jobs", None, ["auto", ""]),
    ],
)
def test_spellings(name, value, spellings, monkeypatch):
    for text in spellings:
        request = read(f"--{name}", text)
        assert getattr(request, name) == value
        assert normalise(request) == request
        assert getattr(normalise(Request("tensorflow", **{name: text})), name) == value
    monkeypatch.setenv(f"TENSORSMITH_{name.upper()}", spellings[0])
    assert getattr(read(), name) == value


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--python", "3.1"], "3.10"),
        (["--jobs", "0"], "from 1"),
        (["--jobs", "two"], "whole number"),
        (["--memory", "2048"], "unit"),
        (["--memory", "lots"], "6G"),
        (["--gpu", "Voodoo"], "nvidia-smi"),
        (["--compiler", "icc"], "gcc@11"),
        (["--engine", "bazle"], "Did you mean 'bazel'"),
        (["--name", "my wheel"], "package name"),
        (["--copt=-O2\n-g"], "line break"),
        (["--ref=--upload-pack=x"], "branch"),
        (["--patch", "absent.patch"], "does not exist"),
        (["--patch", "."], "is a folder"),
        (["--python", "/absent/python3.11"], "does not exist"),
        (["--override-repo", "zlib"], "NAME=DIR"),
        (["--with", "xla", "--without", "xla"], "both"),
        (["--gpu", "none", "--cuda", "11.8"], "--gpu none"),
        (["two.fourteen"], "--ref"),
    ],
)
def test_bad_values_are_refused_with_what_is_expected(words, said):
    with pytest.raises(UsageError) as error:
        read(*words)
    assert said in f"{error.value.message} {error.value.fix}"


def test_a_bad_secret_is_not_echoed():
    with pytest.raises(UsageError) as error:
        read("--remote-header", "Bearer hunter2")
    assert "hunter2" not in error.value.message + error.value.fix


def test_users_text_stays_as_typed(tmp_path):
    patch = tmp_path / "修正 $1 'ａ'.patch"
    patch.touch()
    request = read("--patch", patch.name, '--copt=-DX="ａ $b"', "--with", "XLA,mkl", "--with", "numa")
    assert (request.patches, request.copts) == ((str(patch),), ('-DX="ａ $b"',))
    assert request.with_features == ("xla", "mkl", "numa")


def test_flags_win_over_variables_and_those_over_files(monkeypatch):
    user = Path(os.environ["XDG_CONFIG_HOME"], "tensorsmith")
    user.mkdir(parents=True)
    (user / "tensorsmith.toml").write_text('name = "mine"\njobs = 1\nmemory = "1G"')
    Path("tensorsmith.toml").write_text('jobs = 2\nmemory = "2G"\nplain = true\n[lite]\njobs = 5')
    assert (read().name, read().jobs, read(product="lite").jobs) == ("mine", 2, 5)
    monkeypatch.setenv("TENSORSMITH_JOBS", "3")
    monkeypatch.setenv("TENSORSMITH_COPT", "-O2 '-DA=b c'")
    assert (read().jobs, read().copts, read().plain) == (3, ("-O2", "-DA=b c"), True)
    flagged = read("--jobs", "4", "--no-plain", "--memory", "auto")
    assert (flagged.jobs, flagged.plain, flagged.memory) == (4, False, None)


def test_a_flag_overrules_a_setting_under_another_name():
    Path("tensorsmith.toml").write_text('cuda = 11.8\nwith = ["mkl", "xla"]\nversion = 2.10')
    assert (read().version, read(product="lite").cuda) == ("2.10", None)
    request = read("--gpu", "none", "--without", "mkl", "--ref", "master")
    assert (request.cuda, request.with_features, request.version) == (None, ("xla",), None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_with_bare_numbers(encoding):
    text = "python = 3.10\r\ncudnn = 9.10\r\ngpu = [86, 12.0]\r\nMemory = 6\r\nbazel_args = '-s'\r\n"
    Path("tensorsmith.toml").write_bytes(text.encode(encoding))
    expected = make_request(
        "tensorflow", python="3.10", cudnn="9.10", gpu="8.6,12.0", memory="6G", bazel_arg="-s"
    )
    assert read("--sources", "auto") == expected


def test_paths_in_a_file_are_relative_to_it(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "fix.patch").touch()
    (tmp_path / "site" / "a.toml").write_text('patch = "fix.patch"')
    assert read("--config", "site/a.toml").patches == (str(tmp_path / "site" / "fix.patch"),)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('pyhton = "3.10"', "Did you mean 'python'"),
        ("[tensorflw]", "Did you mean 'tensorflow'"),
        ("[lite]\njbos = 2", "Did you mean 'jobs'"),
        ("memory = 6G", "quotes"),
        ("jobs = [1, 2]", "one value"),
        ("name = 2024-01-01", "text"),
        ("copt = '-g'\ncopts = '-O2'", "other spelling"),
    ],
)
def test_a_faulty_file_is_refused_by_name(text, said):
    Path("tensorsmith.toml").write_text(text)
    with pytest.raises(UsageError) as error:
        read()
    assert "tensorsmith.toml" in error.value.message
    assert said in error.value.fix


def test_the_file_in_the_manual_works():
    Path("tensorsmith.toml").write_text(re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[0])
    assert api.plan(read(), host=machine()).choices.gpu_archs == ("8.6", "12.0")
    assert read(product="lite").cpu == "x86_64_v3"


def test_the_python_api_normalises_and_checks_too():
    choices = api.plan(Request("tf", "v2.14.1", gpu="sm_86", memory="6G", jobs="2"), host=machine()).choices
    assert (choices.version, choices.gpu_archs, choices.memory, choices.jobs) == (
        "2.14.1",
        ("8.6",),
        6 << 30,
        2,
    )
    for bad in ({"python": 3.10}, {"version": 2.10}, {"jobs": -1}, {"patches": ("absent.patch",)}):
        with pytest.raises(UsageError):
            api.plan(Request("lite", **bad), host=machine())
