"""One real build for the oldest and the newest Python."""

from pathlib import Path

import pytest

from tests.support.real_builds import BUILD, TENSORSMITH, assert_verified, finished


@pytest.mark.slow
def test_each_python_gets_its_own_verified_wheel(real_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORSMITH_CACHE", str(real_cache.root))
    options = ["--sources", "distro", "--pythons", "3.9,3.14", "--out", tmp_path]
    oldest, newest = finished([*TENSORSMITH, *BUILD, *options])["builds"]
    assert "-cp39-" in Path(oldest["wheel"]).name and "-cp314-" in Path(newest["wheel"]).name
    assert oldest["work"] == newest["work"] and oldest["lock"] != newest["lock"]
    assert_verified(oldest)
    assert_verified(newest)
