"""Plans of the C and C++ libraries."""

import pytest

from tensorsmith import api
from tensorsmith.request.normalise import make_request
from tensorsmith.system.template import show
from tests.support.graphs import FLOAT, frozen, graph, node, saved_model
from tests.support.planning import machine, warned


@pytest.fixture
def model(tmp_path):
    return saved_model(tmp_path / "model", graph(node("Relu", T=FLOAT)))


def planned(version=None, host=None, **choices):
    host = host or machine(cpu="icelake", gcc="12.2.0", python="3.11.2")
    return api.plan(make_request("libtensorflow", version, **{"sources": "auto", **choices}), host=host)


def compile_of(plan):
    (action,) = next(step.actions for step in plan.steps if step.name == "compile")
    return action


def test_with_models_the_default_is_the_portable_runtime_from_debians_files(model):
    host = machine("8.6", cpu="icelake", gcc="12.2.0", python="3.12.3", os="fedora 42", driver="570.1")
    plan = planned(host=host, ops_from=[model])
    shown = plan.to_json()
    assert (shown["version"], shown["engine"], shown["cuda"], shown["cpu"]) == (
        "2.14.1",
        "bazel",
        None,
        "skylake",
    )
    assert (plan.choices.origin, shown["prebuilt"], shown["warnings"]) == ("distro", None, [])
    assert compile_of(plan).targets == ("//:libtensorflow.so",)
    assert planned(host=host, ops_from=[model], engine="bazel").steps == plan.steps


@pytest.mark.parametrize(
    ("version", "choices", "cause"),
    [
        ("2.19", {}, r"--ops-from builds libtensorflow 2\.14"),
        (None, {"gpu": "8.6"}, "--gpu does not go with"),
    ],
)
def test_what_the_portable_runtime_cannot_do_is_refused(model, version, choices, cause):
    with pytest.raises(api.NoPlanError, match=cause):
        planned(version, ops_from=[model], **choices)


def test_generators_share_the_librarys_objects_only_where_they_can_run(model):
    def shares(**choices):
        step = next(step for step in planned(ops_from=[model], **choices).steps if step.name == "configure")
        return step.actions[-1].runs_target

    assert shares(cpu="haswell")
    assert not shares(cpu="zen3")


def test_a_lacking_operator_is_refused_before_anything_is_fetched(cli, tmp_path):
    model = frozen(tmp_path / "g.pb", node("Relu", T=FLOAT), node("Svd", T=FLOAT))
    ran = cli("build", "libtensorflow", "--ops-from", model, "--offline", "--out", tmp_path, "--json")
    assert ran.code == 2
    assert "models step" in ran.json["error"]["message"]
    assert "the portable runtime lacks: Svd." in ran.json["error"]["message"]


def test_the_full_libraries_are_built_without_pywrap_rules():
    build = compile_of(planned("2.20.0"))
    assert {"//tensorflow:libtensorflow.so", "//tensorflow:libtensorflow_cc.so"} < set(build.targets)
    assert [option for option in map(show, build.options) if "PYWRAP" in option][
        -1
    ] == "--repo_env=USE_PYWRAP_RULES="


@pytest.mark.parametrize(
    ("version", "choices", "suggested"),
    [
        (None, {}, "'libtensorflow_cc=2.19.1=cpu*'"),
        ("2.15", {}, "'libtensorflow=2.15.0=cpu*'"),
        (None, {"gpu": "8.6"}, "'libtensorflow=2.19.1=cuda*'"),
        ("2.14.1", {}, None),
        ("2.15", {"gpu": "8.6"}, None),
        (None, {"cxx_abi": "0"}, None),
    ],
)
def test_a_build_of_conda_forge_is_suggested_where_it_would_do(version, choices, suggested):
    prebuilt = planned(version, **choices).choices.prebuilt
    assert suggested in prebuilt if suggested else not prebuilt


def test_the_suggestion_is_the_first_line(cli):
    assert cli("plan", "libtensorflow", "--gpu", "none").out.startswith("conda-forge's build of")


def test_too_little_memory_for_the_largest_file_is_warned_of():
    assert warned(planned("2.14.1", memory="5G").choices, "largest file", "4.5 GiB")
    assert not warned(planned("2.14.1", memory="8G").choices, "largest file")
