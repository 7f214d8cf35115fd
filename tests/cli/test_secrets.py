"""No login or token that an option was given is shown or stored."""

import json
import os
import subprocess

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from tensorsmith import api
from tensorsmith.build import lockfile
from tensorsmith.request.normalise import make_request
from tensorsmith.request.options import OPTIONS
from tensorsmith.standalone import credentials, store
from tensorsmith.standalone.credentials import without_credentials
from tensorsmith.standalone.errors import UsageError
from tensorsmith.system.cache import default_root
from tests.support.planning import host_path


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


HOST = ("--host", host_path("ubuntu24-rtx5090"))
MARK = "s3cr3t"  # on both sides of each odd character, so that a leak of any part shows
ODD = st.text("/ ,@:?#&=%'\"\\$+;é[", max_size=2)
SECRETS = st.builds(f"{MARK}{{}}{MARK}{{}}{MARK}".format, ODD, ODD)
TOKENS = SECRETS.filter(lambda token: "#" not in token)
ADDRESSES = st.one_of(
    st.builds("https://user:{}@git.invalid/a.tar.gz".format, SECRETS),
    st.builds("https://{}@git.invalid:8443/a.tar.gz".format, SECRETS),
    st.builds("user:{}@git.invalid:8443".format, SECRETS.filter(lambda secret: "/" not in secret)),
    st.builds(
        "https://git.invalid/a.tar.gz?{}={}".format, st.sampled_from(["private_token", "X-Sig", "k"]), TOKENS
    ),
    st.builds(
        "https://git.invalid/a.tar.gz?ref=main&{}".format, TOKENS.filter(lambda token: "=" not in token)
    ),
)
NAMED = {"pin-dep": "icu=", "override-repo": "icu=", "remote-header": "Token="}
NOT_ADDRESSES = (
    "copt",
    "bazel-arg",
    "gpu",
    "cpu",
    "board",
    "target-os",
    "with",
    "without",
    "system-libs",
    "ref",
)
FLAGS = [option.name for option in OPTIONS if option.metavar and option.name not in NOT_ADDRESSES]
MOST_USED = ["repository", "mirror", "pin-dep", "remote-cache", "remote-executor"]


@settings(max_examples=150)
@given(flag=st.sampled_from(MOST_USED) | st.sampled_from(FLAGS), address=ADDRESSES)
@example(flag="repository", address=f"https://user:{MARK}/{MARK}@git.invalid/a")
@example(flag="mirror", address=f"https://user:{MARK},{MARK} {MARK}@git.invalid/a,direct")
@example(flag="pin-dep", address=f"https://git.invalid/a.tar.gz?private_token={MARK}")
@example(flag="patch", address=f"https://user:{MARK}@git.invalid/a.patch")
@example(flag="mirorr", address=f"https://user:{MARK} {MARK}@git.invalid/a")
@example(flag="bazel-arg", address=f"--remote_cache=https://user:{MARK}@git.invalid")
def test_no_secret_is_in_a_plan_an_export_or_an_error(cli, flag, address):
    assume("://" in address or flag in MOST_USED)  # elsewhere it is a file's name
    words = ["tensorflow", "2.19.1", "--ref", "v2.19.1", "--sources", "upstream", *HOST]
    words.append(f"--{flag}={NAMED.get(flag, '')}{address}")
    for command in (["plan", "-v"], ["plan", "--json"], ["export", "shell", "--out", "-"]):
        ran = cli(*command, *words)
        assert ran.code in (0, 2) and MARK not in ran.out + ran.err


@settings(max_examples=40)
@given(address=ADDRESSES)
def test_no_secret_is_in_a_lock_file(address, tmp_path):
    try:
        request = make_request(
            "tensorflow", "2.19.1", ref="r2.19", repository=address, pin_dep=f"icu={address}"
        )
    except UsageError:
        return
    (tmp_path / "a.whl").touch()
    lock = lockfile.write(api.plan(request, host=HOST[1]), {}, tmp_path / "a.whl", None)
    assert "git.invalid" in lock.read_text() and MARK not in lock.read_text()


@pytest.mark.parametrize("flag", ["--mirror", "--repository"])
def test_a_failed_build_leaves_no_secret_in_the_cache(cli, server, flag):
    address = server.url.replace("://", f"://user:{MARK} {MARK},{MARK}@")
    source = ["--ref", "main"] if flag == "--repository" else []
    ran = cli("build", "lite", "2.14.1", "--sources", "upstream", flag, address, *source, "--until", "source")
    assert ran.code == 1 and server.requests and MARK not in ran.out + ran.err
    stored = [path for path in default_root().rglob("*") if path.is_file()]
    assert stored and not [path for path in stored if MARK.encode() in path.read_bytes() or MARK in str(path)]


def test_the_server_gets_the_token_and_the_cache_does_not(ctx, server, monkeypatch):
    ctx.sources = "upstream"
    url = server.put("a.tar", b"data")[0] + f"?token={MARK}"
    with pytest.raises(UsageError, match="not stored") as refusal:
        store.fetch(ctx, without_credentials(url))
    assert credentials.VARIABLE in refusal.value.fix and not server.requests
    monkeypatch.setenv(credentials.VARIABLE, f"https://other.invalid/?a=b {url}")
    store.fetch(ctx, without_credentials(url))
    assert MARK in server.requests[-1][0] and MARK not in json.dumps([ctx.records, ctx.lines])
    assert not [
        path for path in ctx.cache.root.rglob("*") if path.is_file() and MARK.encode() in path.read_bytes()
    ]


def test_an_exported_script_takes_its_login_from_the_environment(cli, server):
    mirror = server.url.replace("://", f"://user:{MARK}@")
    ran = cli("export", "shell", "lite", "2.14.1", "--sources", "upstream", "--mirror", mirror)
    assert credentials.VARIABLE in ran.err
    subprocess.run(["bash", "build.sh", "--until", "source"], env=os.environ | {credentials.VARIABLE: mirror})
    assert server.requests and all("Authorization" in headers for _, headers in server.requests)


@pytest.mark.parametrize(
    "address",
    [
        "ssh://git@git.invalid/a",
        "git@git.invalid:a/b",
        "https://cdn.invalid/lib@1.2/a.tgz?ref=v1",
        "https://[::1]:80/a",
    ],
)
def test_what_is_no_secret_stays(address):
    assert without_credentials(make_request("lite", repository=address).repository) == address
