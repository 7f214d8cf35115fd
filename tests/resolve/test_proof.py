"""A plan's proof, the default release and the preferred compilers follow the record of what was compiled."""

import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorsmith.catalog import products
from tensorsmith.standalone.errors import NoPlanError, UsageError
from tests.support.planning import machine, numbers, plan, warned

FIELDS = (
    "product",
    "engine",
    "version",
    "sources",
    "compiler",
    "compiler_version",
    "arch",
    "cross",
    "python",
    "cpu",
    "distribution",
)


def build(compiler, version, extent="full", arch="x86_64", cross=False):
    facts = (
        "lite",
        "cmake",
        "2.14.1",
        "distro",
        compiler,
        version,
        arch,
        cross,
        "3.11",
        "a CPU",
        "Debian 12",
    )
    return products.RecordedBuild(**dict(zip(FIELDS, facts, strict=True)), extent=extent)


@pytest.fixture
def record(monkeypatch):
    """A made-up record, so that these tests outlast changes to the real one."""
    rows = [
        build("gcc", "10.2.1"),
        build("gcc", "11.4.0", "files"),
        build("gcc", "13.3.0"),
        build("gcc", "15.2.0", "files"),
        build("gcc", "12.2.0", arch="aarch64", cross=True),
    ]
    monkeypatch.setattr(
        products, "recorded_builds", lambda *recipe: rows if recipe == ("lite", "cmake") else []
    )
    return rows


def lite(version=None, host=None, **choices):
    return plan(version, host, "lite", **choices)


@pytest.mark.parametrize(
    ("choices", "proof"),
    [
        ({"compiler": "gcc@13"}, "built"),
        ({"compiler": "gcc@11"}, "built"),  # the sensitive files, between two full builds
        ({"compiler": "gcc@12"}, "documented"),  # inside the range, but only ever cross-compiled
        ({"compiler": "gcc@15"}, "documented"),  # the sensitive files, beyond the last full build
        ({"compiler": "clang@13"}, "documented"),
        ({"compiler": "gcc@13", "sources": "upstream"}, "documented"),
        ({"compiler": "gcc@13", "patch": "/my.patch"}, "documented"),
        ({"compiler": "gcc@13", "source": "/src/tf"}, "documented"),
    ],
)
def test_proof_is_about_this_plan(record, choices, proof):
    assert lite("2.14.1", **choices).proof == proof


def test_a_cross_build_proves_neither_a_native_one_nor_another_architecture(record):
    debian = machine(os="debian 12", glibc="2.36")
    assert [lite(host=debian, board=board).proof for board in ("rpi4-64", "rpi4")] == ["built", "documented"]
    assert lite(host=machine(arch="aarch64", gcc="12.2.0")).proof == "documented"


@settings(max_examples=600)
@given(
    host=st.builds(
        machine,
        arch=st.sampled_from(["x86_64", "aarch64", "armv7l"]),
        os=st.sampled_from(["debian 12", "ubuntu 24.04", "fedora 42"]),
        glibc=st.sampled_from(["2.36", "2.17", "2.28", "2.31", "2.41"]),
        gcc=st.integers(8, 17).map("{}.1.0".format),
        clang=st.just("") | st.integers(12, 23).map("{}.0.0".format),
    ),
    version=st.sampled_from([None, "2.14.1", "2.14.0", "2.18", "latest"]),
    choices=st.fixed_dictionaries(
        {},
        optional={
            "sources": st.sampled_from(["auto", "distro", "upstream"]),
            "engine": st.just("bazel"),
            "board": st.sampled_from(["rpi4-64", "rpi4"]),
            "compiler": st.just("clang") | st.integers(9, 16).map("gcc@{}".format),
        },
    ),
)
def test_no_plan_says_built_outside_the_real_record(host, version, choices):
    keys = ("engine", "version", "sources", "compiler", "arch", "cross")
    recorded = {
        (*(row[key] for key in keys), numbers(row["compiler_version"])[0])
        for row in map(vars, products.proofs().build)
        if row["product"] == "lite" and row["extent"] != "toolchain"
    }
    try:
        found = lite(version, host, **choices)
    except (NoPlanError, UsageError):
        return
    recipe = (found.engine, found.version, found.origin, found.compiler.name)
    route = (found.target.arch, bool(found.board), numbers(found.compiler.version)[0])
    assert found.proof != "built" or (*recipe, *route) in recorded


@pytest.mark.parametrize("installed", ["9.4.0", "14.2.0"])
@pytest.mark.parametrize("asked", [None, "gcc"])
def test_a_compiler_outside_the_proven_range_gives_way(record, installed, asked):
    found = lite(host=machine(gcc=installed), compiler=asked)
    assert (found.compiler.origin, found.proof) == ("conda", "built")
    assert f"{installed} is passed over" in found.compiler.why and "GCC 10 to 13" in found.compiler.why


def test_a_named_compiler_stays_with_a_warning(record):
    found = lite(host=machine(gcc="14.2.0"), compiler="gcc@14")
    assert (found.version, found.compiler.origin, found.proof) == ("2.14.1", "host", "documented")
    assert warned(found, "GCC 10 to 13, not GCC 14.2.0")


@pytest.mark.parametrize(("arch", "gcc"), [("x86_64", "11.4.0"), ("aarch64", "10.2.1"), ("armv7l", "14.2.0")])
def test_an_installed_compiler_stays_inside_the_range_or_where_no_other_can_be_had(record, arch, gcc):
    found = lite(host=machine(arch=arch, gcc=gcc))
    assert (found.version, found.compiler.version, found.compiler.origin) == ("2.14.1", gcc, "host")


def test_the_default_release_is_the_newest_that_was_built(record):
    found = lite()
    assert found.version == lite(board="rpi4-64").version == "2.14.1"
    assert "2.22.0" in found.newer_releases and "latest" in found.version_why
    assert (lite("latest").version, lite("2.14.1").newer_releases) == ("2.22.0", "")
    record.append(dataclasses.replace(record[0], version="2.18.1", sources="upstream"))
    assert lite().version == "2.18.1"


def test_a_request_that_no_built_release_can_serve_takes_another():
    assert lite(engine="bazel", sources="distro").version == "2.14.1"
    assert lite(engine="bazel", python="3.13").version == "2.22.0"


def test_the_build_says_that_newer_releases_exist(cli):
    assert "Newer releases exist" in cli("build", "lite", "--until", "resolve").err


def test_the_proof_rows_of_a_users_catalog_still_count(tmp_path, monkeypatch):
    row = 'product = "lite"\nengine = "cmake"\nversion = "2.18.1"\nlevel = "built"\nsource = "my CI"\n'
    (tmp_path / "catalog.toml").write_text(f"[[products.proof]]\n{row}")
    monkeypatch.setenv("TENSORSMITH_CATALOG", str(tmp_path / "catalog.toml"))
    assert [lite(version).proof for version in ("2.18.1", "2.19.1")] == ["built", "documented"]
