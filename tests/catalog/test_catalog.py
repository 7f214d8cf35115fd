"""The shipped catalog is well formed and agrees with itself, and users can extend it."""

import re
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from scripts import compatibility
from tensorsmith import api
from tensorsmith.catalog import bazel, eras, faults, nvidia, products, releases
from tensorsmith.catalog.faults import fixes
from tensorsmith.catalog.rows import Conditional, Row
from tensorsmith.catalog.table import DATA, Table, built_in_data, product_folders
from tensorsmith.diagnose import explain_text
from tensorsmith.host import gpus
from tensorsmith.plan.model import declare_product_tables
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UsageError
from tests.support.planning import machine, plan, warned


def rows_in(value):
    if isinstance(value, Row):
        yield value
        value = vars(value)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, tuple) else ():
        yield from rows_in(item)


def test_every_data_file_belongs_to_a_table_and_every_table_loads():
    declare_product_tables()
    folders = [DATA, *(folder / "data" for folder in product_folders().values())]
    names = {path.stem for folder in folders for path in folder.glob("*")}
    assert names | {"products"} == {name.partition(".")[0] for name in Table.declared}
    assert all(isinstance(table(), Row) for table in Table.declared.values())


@pytest.mark.parametrize("table", [bazel.table, eras.table, faults.table, products.table])
def test_each_row_with_conditions_names_its_source(table):
    assert not [row for row in rows_in(table()) if isinstance(row, Conditional) and not row.source]


@pytest.mark.parametrize("name", ["releases", "cuda"])
def test_each_fact_of_a_series_has_a_source(name):
    rows = dict(built_in_data(name))
    general = rows.pop("source")
    for series, row in rows.items():
        sources = general | row.get("source", {})
        assert row.keys() - sources.keys() <= {"source", "unconfirmed"}, series


def test_every_series_from_1_10_to_2_22_is_there():
    expected = [f"1.{minor}" for minor in range(10, 16)] + [f"2.{minor}" for minor in range(23)]
    assert releases.all_series()[: len(expected)] == expected


def test_what_was_tested_fits_and_what_fits_is_allowed():
    for release in map(releases.release, releases.all_series()):
        assert versions.series(release.latest) == release.series
        for tool in ("bazel", "cuda", "cudnn"):
            for kind in ("fit", "limit"):
                assert versions.matches(getattr(release, tool), getattr(release, f"{tool}_{kind}")), release
        for series in nvidia.cuda_series():
            assert versions.matches(series, release.cuda_limit) or not versions.matches(
                series, release.cuda_fit
            )
        assert versions.matches(release.gcc, release.gcc_fit)
        assert "numpy" in [Requirement(package).name for package in release.packages]


def test_faults_have_their_own_ids_and_name_real_fixes():
    known = faults.table().fault
    assert len({fault.id for fault in known}) == len(known)
    assert {fault.fix for fault in known if fault.fix} <= set(fixes().by_name)


def test_the_compatibility_page_is_current():
    page = compatibility.PAGE.read_text(encoding="utf-8")
    assert page == compatibility.render(), "run: python scripts/compatibility.py"


@pytest.fixture
def own_catalog(tmp_path, monkeypatch):
    def write(text):
        (tmp_path / "catalog.toml").write_text(text, encoding="utf-8")
        monkeypatch.setenv("TENSORSMITH_CATALOG", str(tmp_path / "catalog.toml"))

    return write


def test_the_catalog_in_the_manual_works(own_catalog):
    manual = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
    own_catalog(re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)[-1])
    newest = plan(None)
    assert (newest.version, newest.bazel.version, newest.python.version) == ("2.23.1", "8.7.0", "3.14")
    assert not warned(newest, "not in the catalog")
    assert "site" in plan("2.14", machine(gcc="12.2.0")).compiler.why


def test_a_users_row_replaces_the_one_with_its_id(own_catalog):
    own_catalog(
        '[[faults.fault]]\nid = "missing-cstdint"\nwhen = { tf = 2.10, gcc = "99" }\n'
        'level = "note"\nreason = "none"\nsource = "me"\n'
    )
    assert [f.when["tf"] for f in faults.table().fault if f.id == "missing-cstdint"] == [("2.10",)]
    assert plan("2.14", compiler="gcc@13").fixes == ()


def test_a_users_incomplete_row_changes_only_what_it_gives(own_catalog):
    (before,) = (each for each in faults.table().fault if each.id == "missing-cstdint")
    own_catalog('[[faults.fault]]\nid = "missing-cstdint"\nwhen = { gcc = ">=14" }\n')
    (after,) = (each for each in faults.table().fault if each.id == "missing-cstdint")
    assert after.when == before.when | {"gcc": (">=14",)} != before.when
    assert (after.level, after.reason, after.cure) == (before.level, before.reason, before.cure)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[release]", "Did you mean 'releases'"),
        ("releases = 3", "not a table"),
        ('[releases.2.23]\nbazel = "8.0.0"', 'in quotes, as in [releases."2.23"]'),
        ('[releases]\n"2.23" = 1', "unknown key '2.23'"),
        ('[releases."2.23"]\nbazle = "8"', "Did you mean 'bazel'"),
        ('[releases."2.23"]\npython = "3.10 to 3.14"', "python: '3.10 to 3.14' has to be a range"),
        ('[releases."1.9"]\nbazel = "0.11.0"', "is missing"),
        ('[[faults.fault]]\nid = "x"', "row 1 (x), level is missing"),
        ('[faults.fault]\nid = "x"', "starts with [[NAME]]"),
        ("[faults]\nfault = 1", "faults.fault: 1 has to be a list"),
        (
            '[[lite.settings]]\nid = "mine"\nversion = "2.14"',
            "lite.settings, row 1 (mine): unknown key 'version'. Did you mean 'versions'",
        ),
        ('[[bazel.options]]\nrole = "limits"\nflags = []', "bazel.options, row 1: bazel is missing"),
        ("[[bazel.lite.options]]\nflag = []", "Did you mean 'flags'"),
        ('[[eras.setting]]\noptions = "--copt=-O1"', "has to be a list"),
        ('[[eras.setting]]\nwhen = { relese = "2" }', "unknown key 'relese'"),
        ('[[gpus.rows]]\ncapability = "9.0"\nnames = ["(x"]', "not a regular expression"),
        ('[[failures.rule]]\ncause = "x"\npattern = ["x"]', "Did you mean 'patterns'"),
        ('[products.lite]\ncmake = { gcc_fits = "9" }', "Did you mean 'gcc_fit'"),
        ('[upstream.tensorflo]\narchive = "x"', "Did you mean 'tensorflow'"),
        ('[yocto.release.mine]\nnumber = "9.9"', "yocto.release.mine.gcc is missing"),
        ("[releases", "not valid TOML"),
    ],
)
def test_a_faulty_catalog_is_refused_with_the_place(own_catalog, text, said):
    own_catalog(text)
    with pytest.raises(UsageError) as error:
        api.plan(api.Request("tensorflow", "2.14"), host=machine())
    assert said in error.value.message + error.value.fix
    assert "catalog.toml" in error.value.message


def commands(product):
    steps = api.plan(api.Request(product, "2.14.1"), host=machine()).steps
    return " ".join(command for step in steps for action in step.actions for command in action.commands())


def test_a_users_new_row_wins_over_the_built_in_ones(own_catalog):
    own_catalog(
        '[[eras.setting]]\nanswers = { TF_NEED_ROCM = "1" }\n'
        '[[lite.settings]]\noptions = { CMAKE_BUILD_TYPE = "Debug" }\n'
        '[[bazel.bootstrap]]\nbazel = "6"\njdk = "21"\nargs = []\n'
    )
    assert "TF_NEED_ROCM=1" in commands("tensorflow") and "-DCMAKE_BUILD_TYPE=Debug" in commands("lite")
    assert (bazel.bootstrap("6.1.0").jdk, bazel.bootstrap("5.4.1").jdk != "21") == ("21", True)


def test_a_user_can_add_a_gpu_and_a_failure_rule(own_catalog):
    own_catalog(
        '[[gpus.rows]]\ncapability = "9.0"\nnames = ["zeta 7"]\n'
        '[[failures.rule]]\ncause = "site-licence"\npatterns = ["licence server is down"]\n'
        'message = "No licence."\nmanual = "Ask the help desk."\n'
    )
    assert gpus.lookup("NVIDIA Zeta 7").capability == "9.0"
    (finding,) = explain_text("icc: error: the licence server is down\n")
    assert (finding.cause, finding.fix) == ("site-licence", "Ask the help desk.")


def test_one_row_holds_a_faults_conditions_its_signature_and_its_cure(own_catalog):
    own_catalog(
        '[[faults.fault]]\nid = "site-plugin"\nwhen = { tf = "2.14" }\nlevel = "avoid"\n'
        'reason = "the linker plugin is broken"\n'
        'signature = { patterns = ["plugin needed to handle"], manual = "Turn it off." }\n'
        'cure = { summary = "link without it", options = ["--linkopt=-fno-use-linker-plugin"] }\n'
    )
    assert "--linkopt=-fno-use-linker-plugin" in commands("tensorflow")
    assert warned(plan("2.14"), "linker plugin is broken") and not warned(plan("2.15"), "linker plugin")
    (finding,) = explain_text("ld: a.o: plugin needed to handle lto object\n")
    assert (finding.cause, finding.message) == ("site-plugin", "The linker plugin is broken.")
