"""What the catalog knows about the release, compiler and CUDA version that a build log reveals."""

from collections.abc import Mapping

from tensorsmith.catalog import faults, releases

_NAMES = {"gcc": "GCC", "clang": "Clang", "cuda": "CUDA"}


def known_about(values: Mapping[str, str]) -> list[str]:
    """Leads for a Bazel build whose failure has no certain cause: what was tested, and the known faults."""
    series = values.get("release", "")
    if values.get("build_tool") != "bazel" or series not in releases.all_series():
        return []
    facts = {name: [values[name]] for name in (*_NAMES, "arch") if name in values}
    if "clang" in facts:
        facts.pop("gcc", None)  # Clang uses GCC's headers, so GCC's version is in its logs too
    seen = " and ".join(f"{label} {values[name]}" for name, label in _NAMES.items() if name in facts)
    tested = releases.release(series)
    cuda = f", CUDA {tested.cuda}" if "cuda" in facts else ""
    lines = [f"TensorFlow {series} was tested with {tested.compiler}{cuda} and Bazel {tested.bazel}."]
    if seen:
        lines[0] += f" This log shows {seen}."
    compiles = "lite-bazel" if values.get("product") == "lite" else "tensorflow"
    return lines + [
        f"Known for this combination, and perhaps the cause: {fault.reason}."
        for fault in faults.faults_of(series, compiles)
        if fault.level != "note" and fault.when.holds(facts | {"tf": [series]})
    ]
