"""The readers of CMake files, trees and apt's output: known cases, and seeded properties."""

import random

import pytest

from tensorsmith.plan.choices import TreeFacts
from tensorsmith.sources import facts
from tensorsmith.standalone import git, store
from tensorsmith.standalone.debian_packages import find_source, parse_uris
from tensorsmith.standalone.lite import pins
from tests.support.archives import write

OLD_TREE = {
    "configure.py": "# 'TF_IN_A_COMMENT'\ncheck_bazel_version('0.19.0', '0.21.0')\nget('TF_NEED_MPI')\n",
    "tensorflow/core/public/version.h": (
        "#define TF_MAJOR_VERSION 1\n#define TF_MINOR_VERSION 13\n#define TF_PATCH_VERSION 0\n"
        '#define TF_VERSION_SUFFIX "-rc2"\n'
    ),
    ".bazelrc": "import %workspace%/tools/bazel.rc\nimport %workspace%/.tf_configure.bazelrc\n",
    "tools/bazel.rc": "build:cuda --x\n#build:gone --x\ntest:only_tests --x\nimport %workspace%/.bazelrc\n",
    ".tf_configure.bazelrc": "build:stale --x\n",
}
NEW_TREE = {
    ".bazelversion": "7.4.1\r\n# a remark\r\n",
    "configure.py": "_TF_MIN_BAZEL_VERSION = '4.2.2'\n_TF_MAX_BAZEL_VERSION = '5.99.0'\n",
    "tensorflow/tf_version.bzl": 'TF_VERSION = "2.20.0"\n',
    "tensorflow/tools/pip_package/setup.py": "_VERSION = '0.0.0'\n",
    "tensorflow/tools/pip_package/BUILD": 'tf_wheel(\n    name = "wheel",\n)\n# x(name = "gone")\n',
    ".bazelrc": (
        'build:rbe --repo_env=HERMETIC_CUDA_VERSION="12.3.2"\n'
        'common:cuda_version --repo_env HERMETIC_CUDA_VERSION="12.5.1"\n'
        "common:cuda_version --repo_env HERMETIC_CUDNN_VERSION=9.3.0\n"
    ),
    "requirements_lock_3_10.txt": "",
    "requirements_lock_3_9.txt": "",
    "third_party/systemlibs/syslibs_configure.bzl": 'VALID_LIBS = [\n    "curl",\n"zlib",\n]\nX = ["no"]\n',
    "third_party/gpus/cuda/hermetic/cuda_redist_versions.bzl": (
        'CUDA_REDIST_JSON_DICT = {\n    "11.8": [\n "url",\n    ],\n    "12.5.1": [],\n}\n'
        'CUDNN_REDIST_JSON_DICT = {\n    "8.9.7.29": [],\n}\n'
    ),
}


def test_the_facts_of_an_old_tree(tmp_path):
    assert facts.read(write(tmp_path, OLD_TREE)) == TreeFacts(
        version="1.13.0rc2",
        bazel_min="0.19.0",
        bazel_max="0.21.0",
        configs={"cuda"},
        configure_variables={"TF_NEED_MPI"},
    )


def test_the_facts_of_a_new_tree(tmp_path):
    assert facts.read(write(tmp_path, NEW_TREE)) == TreeFacts(
        version="2.20.0",
        bazel="7.4.1",
        bazel_min="4.2.2",
        bazel_max="5.99.0",
        pythons=("3.9", "3.10"),
        configs={"rbe", "cuda_version"},
        wheel_targets={"wheel"},
        system_libs={"curl", "zlib"},
        cuda="12.5.1",
        cudnn="9.3.0",
        cuda_downloads=("11.8", "12.5.1"),
        cudnn_downloads=("8.9.7.29",),
    )


def test_an_empty_folder_says_nothing(tmp_path):
    assert facts.read(tmp_path) == TreeFacts()


def mutated(rng, text):
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(text) + 1)
        noise = "".join(rng.choices("()[]{}\"'#\\$=\n\0 .-/09日²", k=rng.randrange(4)))
        text = text[:start] + noise + text[start + rng.randrange(6) :]
    return text


def test_a_damaged_tree_gives_versions_that_parse_or_none(tmp_path):
    from packaging.version import Version

    rng = random.Random(2)
    for number in range(60):
        tree = {name: mutated(rng, text) for name, text in rng.choice([OLD_TREE, NEW_TREE]).items()}
        found = facts.read(write(tmp_path / str(number), tree))
        for version in filter(
            None, (found.version, found.bazel, found.bazel_min, found.cuda, *found.pythons)
        ):
            assert Version(version).release


def written(rng, pin):
    """One of the many ways in which CMake lets a pin be written."""

    def gap():
        decoy = "FetchContent_Declare(decoy URL x)"
        return rng.choice([" ", "\n  ", "\r\n\t", f' # {decoy} "\n', f" #[=[ ]] {decoy}\n]=] "])

    def word(text):
        return rng.choice(["{}", '"{}"', "[[{}]]"]).format(text)

    command = (
        "ExternalProject_Add" if pin.by_variable else rng.choice(["Overridable", ""]) + "FetchContent_Declare"
    )
    address = rng.choice([word(pin.url), '"${ADDRESS}"'])
    pairs = [("SOURCE_DIR", '"${CMAKE_BINARY_DIR}/a (b)"'), ("LICENSE_URL", "x"), ("PATCH_COMMAND", '""')]
    if pin.ref:
        pairs += [("GIT_REPOSITORY", address), ("GIT_TAG", word(pin.ref))]
    else:
        pairs += [("URL", address), ("URL_HASH", word(f"SHA256={pin.sha256.upper()}"))]
    rng.shuffle(pairs)
    arguments = "".join(gap() + each for pair in pairs for each in pair)
    command = rng.choice([str, str.upper, str.lower])(command)
    return f"if((A OR B)){gap()}set(ADDRESS {pin.url})\n{command} ({gap()}{pin.name}{arguments}{gap()})\n"


def random_pin(rng):
    ref, sha256 = rng.choice([("v1.2", ""), ("", rng.randbytes(32).hex())])
    return pins.Pin(
        f"dep-{rng.randrange(99)}", f"http://host.invalid/{rng.random()}", ref, sha256, rng.random() < 0.5
    )


def test_pins_read_back_however_they_are_written():
    rng = random.Random(3)
    for _ in range(200):
        expected = [random_pin(rng) for _ in range(rng.randrange(4))]
        assert pins.parse("".join(written(rng, pin) for pin in expected)) == expected


def test_a_damaged_cmake_file_never_gives_a_name_that_is_a_path():
    rng = random.Random(4)
    found = [pin for _ in range(500) for pin in pins.parse(mutated(rng, written(rng, random_pin(rng))))]
    assert found and not [pin for pin in found if "/" in pin.name or pin.name.startswith(".")]
    assert pins.parse("FetchContent_Declare(../up URL x)") == []


@pytest.mark.parametrize("piece", ["(", "[[", '"\\', "#[=[", "set(A ${A}${A}x)\n"])
def test_a_pathological_cmake_file_ends(piece):
    assert pins.parse(piece * 5000) == []


def test_apts_and_gits_output_gives_only_safe_values_however_damaged():
    rng, sha256, commit = random.Random(5), "a" * 64, "b" * 40
    uris = f"'http://m.invalid/z.deb' zlib1g_1%3a1.2-1_arm64.deb 9 SHA256:{sha256}\n"
    source = f"Package: z\nVersion: 1.2-1\nChecksums-Sha256:\n {sha256} 9 z_1.2.orig.tar.xz\n"
    refs = f"{'c' * 40}\trefs/heads/v1\n{'d' * 40}\trefs/tags/v1\n{commit}\trefs/tags/v1^{{}}\n"
    assert parse_uris(uris) == [["zlib1g", "1:1.2-1", sha256]]
    assert find_source(source, sha256) == ("1.2-1", "z_1.2.orig.tar.xz")
    assert git.find_ref(refs, "v1") == commit
    for _ in range(500):
        assert all(
            "/" not in name and len(digest) == 64 for name, _, digest in parse_uris(mutated(rng, uris))
        )
        assert "/" not in (find_source(mutated(rng, source), sha256) or "  ")[1]
        assert len(git.find_ref(mutated(rng, refs), "v1") or commit) == 40
        name = store.file_name(mutated(rng, "http://m.invalid/..%2F..%2Fa.tar?x=/"))
        assert name and "/" not in name and not name.startswith(".")
