"""Mends in the lock file."""

import json

import pytest

from tensorsmith import api
from tensorsmith.build import lockfile
from tests.support.planning import machine

MEND = {
    "cause": "missing-std-header",
    "files": ["a.cc"],
    "flags": ["-include", "cstdint"],
    "removed": [],
    "effect": "",
}


@pytest.fixture
def lock(tmp_path):
    plan = api.plan(api.Request("lite"), host=machine(python="3.11.2", gcc="12.2.0"))
    (wheel := tmp_path / "a.whl").touch()
    return lockfile.write(plan, {"mends": {"key": MEND}}, wheel, None)


def test_they_are_stored_as_a_list_and_read_back(lock):
    assert json.loads(lock.read_text())["mends"] == [MEND]
    assert list(lockfile.read(lock).records["mends"].values()) == [MEND]


@pytest.mark.parametrize("mends", [[{"cause": "x"}], [MEND | {"flags": "-O1"}], ["text"], 3])
def test_a_damaged_one_is_refused(lock, mends):
    lock.write_text(json.dumps(json.loads(lock.read_text()) | {"mends": mends}))
    with pytest.raises(api.UsageError, match="not a lock file"):
        lockfile.read(lock)
