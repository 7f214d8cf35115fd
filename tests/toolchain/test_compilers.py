"""How compilers are pinned and chosen, and what the toolchain command refuses."""

import subprocess

import pytest

from tensorsmith.host.model import Host
from tensorsmith.plan import placeholders
from tensorsmith.plan.choices import Choice, Choices
from tensorsmith.request.model import Request
from tensorsmith.standalone.errors import ChecksumError, NoPlanError, UsageError
from tensorsmith.store import conda
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context
from tensorsmith.toolchain import conda_compiler, gcc_source
from tensorsmith.toolchain.provision import ProvideCcache, UseCompiler, compiler_action, provision_actions
from tests.support.loopback import serve
from tests.support.planning import plan
from tests.support.toolchains import write_tar

CENTOS7 = Host("x86_64", glibc="2.17", glibcxx="3.4.19")
UBUNTU20 = Host("x86_64", glibc="2.31", glibcxx="3.4.28")
DEBIAN12 = Host("x86_64", glibc="2.36", glibcxx="3.4.30")
BARE = Host("x86_64", glibc="2.36")


@pytest.mark.parametrize(
    ("name", "version", "build", "target", "pins"),
    [
        ("gcc", "11", DEBIAN12, DEBIAN12, ("2.28", "11", "system")),
        ("gcc", "13", DEBIAN12, DEBIAN12, ("2.28", "13", "static")),
        ("gcc", "11", DEBIAN12, CENTOS7, ("2.17", "11", "static")),
        ("gcc", "11", CENTOS7, DEBIAN12, ("2.17", "11", "static")),
        ("gcc", "11", BARE, BARE, ("2.28", "11", "static")),
        ("gcc", "7", DEBIAN12, DEBIAN12, ("2.17", "7", "system")),
        ("clang", "18", DEBIAN12, DEBIAN12, ("2.28", "12", "system")),
        ("clang", "18", DEBIAN12, UBUNTU20, ("2.28", "13", "static")),
        ("clang", "17", CENTOS7, CENTOS7, ("2.17", "13", "static")),
    ],
)
def test_pins_suit_both_machines(name, version, build, target, pins):
    action = conda_compiler.for_hosts(name, version, build, target)
    assert (action.sysroot, action.libstdcxx, action.runtime) == pins


def test_gcc_source_follows_the_sources_setting():
    def offered(version, sources):
        return [(source.origin, source.version) for source in gcc_source.candidates(version, sources)]

    assert offered("11", "auto") == [("upstream", "11.5.0"), ("distro", "11.3.0")]
    assert offered("11", "distro") == [("distro", "11.3.0")]
    assert offered("11.2", "auto") == [("upstream", "11.2.0")]
    with pytest.raises(NoPlanError) as refusal:
        offered("11.2", "distro")
    assert "11.3.0" in refusal.value.fix


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("gc 11", "Did you mean 'gcc'"),
        ("gcc 11;x", "not a version"),
        ("gcc 11 --from sorce", "Did you mean 'source'"),
        ("clang 18 --from source", "only from conda-forge"),
        ("gcc 11 --from conda --bootstrap", "--bootstrap is for"),
        ("gcc 11 --jobs 0", "from 1"),
        ("python 3.10 --from source", "only from conda-forge"),
    ],
)
def test_bad_usage(cli, monkeypatch, words, said):
    monkeypatch.setattr("tensorsmith.host.probe.probe", lambda: DEBIAN12)
    ran = cli("toolchain", *words.split())
    assert ran.code == 2 and said in ran.err


def test_a_cache_that_path_cannot_name_is_refused(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("tensorsmith.host.probe.probe", lambda: DEBIAN12)
    monkeypatch.setenv("TENSORSMITH_CACHE", str(tmp_path / "a:b"))
    assert "colon" in cli("toolchain", "gcc", "11", "--offline").err


def test_the_command_reads_variables_and_the_configuration_file(cli, monkeypatch, tmp_path):
    def provide(ctx, *_):
        raise UsageError(f"{ctx.mirror} {ctx.offline} {ctx.sources} {ctx.bindings['jobs']}")

    monkeypatch.setattr("tensorsmith.host.probe.probe", lambda: DEBIAN12)
    monkeypatch.setattr("tensorsmith.build.toolchain.provide", provide)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tensorsmith.toml").write_text('offline = true\njobs = 3\nsources = "upstream"\n')
    monkeypatch.setenv("TENSORSMITH_MIRROR", "/srv/mirror")
    assert "/srv/mirror True distro 5" in cli("toolchain", "gcc", "11", "--jobs", "5").err


@pytest.mark.parametrize(("pin", "asked"), [("gcc@11", ["11.4.0", "11"]), ("gcc@11.4.0", ["11.4.0"])])
def test_a_pinned_compiler_that_is_not_served_is_not_swapped(ctx, monkeypatch, pin, asked):
    tried = []

    def provide(self, _):
        tried.append(self.version)
        raise conda.NotServedError("No such package.")

    monkeypatch.setattr(conda_compiler.CondaCompiler, "provide", provide)
    with pytest.raises(conda.NotServedError):
        compiler_action(plan("2.14", product="lite", compiler=pin)).run(ctx)
    assert tried == asked


def test_an_archive_of_another_gcc_is_refused(ctx, tmp_path, monkeypatch):
    monkeypatch.setattr(gcc_source, "_check_machine", lambda *_: None)
    file = write_tar(tmp_path / "gcc.tar", {"gcc-9.3.0/gcc/BASE-VER": "9.3.0\n"})
    with pytest.raises(UsageError, match=r"holds GCC 9\.3\.0, not 11"):
        gcc_source.BuildGcc("11", archive=str(file)).provide(ctx)


def test_the_cxx_driver_is_the_c_drivers_sibling(ctx, tmp_path):
    (folder := tmp_path / "gcc-9").mkdir()
    for name in ("gcc-9", "g++-9"):
        (folder / name).touch(0o755)
    UseCompiler("gcc", "9", str(folder / "gcc-9")).run(ctx)
    assert ctx.path(placeholders.CXX) == folder / "g++-9"


def test_a_build_goes_on_without_ccache(ctx, monkeypatch):
    monkeypatch.setenv("PATH", "")
    ctx.offline = True
    ProvideCcache().run(ctx)
    assert ctx.text(placeholders.CCACHE) == "" and "without ccache" in ctx.lines[-1]


@pytest.mark.parametrize(("origin", "python"), [("host", "3.11"), ("conda", "2.7"), ("source", "3.10")])
def test_the_shell_form_parses(origin, python):
    tools = Choice("python", python, "conda"), Choice("gcc", "11", origin)
    choices = Choices("lite", "2.14.1", Request("lite", sources="distro"), DEBIAN12, DEBIAN12, *tools)
    lines = [line for action in provision_actions(choices, ["numpy>=2"], True) for line in action.shell()]
    checked = subprocess.run(["bash", "-n"], input="\n".join(lines), text=True, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, "")


def test_a_release_archive_is_fetched_through_the_mirror_and_held_to_its_hash(ctx, tmp_path, monkeypatch):
    monkeypatch.setattr(gcc_source, "_check_machine", lambda *_: None)
    with serve(tmp_path / "www") as server:
        server.put("ftp.gnu.org/gnu/gcc/gcc-11.2.0/gcc-11.2.0.tar.xz", b"not GCC")
        ctx.sources, ctx.mirror = "upstream", server.url
        with pytest.raises(ChecksumError, match="not d08edc53"):
            gcc_source.BuildGcc("11.2").provide(ctx)


def test_a_cache_path_that_gcc_cannot_take_is_refused_before_any_download(tmp_path):
    with pytest.raises(UsageError, match="cannot take the ' '"):
        gcc_source.BuildGcc("11").provide(Context(Cache(tmp_path / "my cache"), offline=True))
