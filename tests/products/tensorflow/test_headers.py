"""System headers against bundled ones, as a real compiler sees them."""

import shutil

import pytest

from tensorsmith.plan import placeholders
from tensorsmith.products.tensorflow.configure import CheckHeaders
from tensorsmith.standalone.errors import TensorsmithError
from tensorsmith.standalone.files import write_file

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")


@pytest.fixture
def prefix(ctx, tmp_path):
    ctx.bind(placeholders.CC, shutil.which("gcc"))
    for header in ("google/protobuf/stubs/common.h", "unicode/uvernum.h"):
        write_file(tmp_path / "usr/include" / header, "")
    return tmp_path / "usr"


def messages(ctx, *arguments):
    try:
        CheckHeaders(*arguments).run(ctx)
    except TensorsmithError as error:
        return [finding.message for finding in error.findings]
    return []


def test_headers_that_are_searched_after_the_bundled_ones_do_no_harm(ctx, prefix):
    assert messages(ctx, (), (), (f"--copt=-isystem{prefix}/include", "--copt=-I/usr/include")) == []


@pytest.mark.parametrize("way", ["toolkit", "flag", "variable", "wrapper"])
def test_each_way_of_shadowing_is_noticed(ctx, prefix, way):
    options = {"flag": f"--copt=-I{prefix}/include", "variable": f"--action_env=CPATH={prefix}/include"}
    if way == "wrapper":
        write_file(prefix / "cc", f'#!/bin/sh\nexec gcc -I{prefix}/include "$@"\n', executable=True)
        ctx.bind(placeholders.CC, prefix / "cc")
    protobuf, icu = messages(ctx, (), (str(prefix),) if way == "toolkit" else (), (options.get(way, ""),))
    assert protobuf.startswith(f"{prefix}/include/google/protobuf/")
    assert "in place of the icu" in icu


def test_a_library_asked_for_from_the_system_may_and_must_be_there(ctx, prefix):
    asked = ("com_google_protobuf", "icu")
    assert messages(ctx, asked, (str(prefix),), ()) == []
    write_file(prefix / "cc", '#!/bin/sh\nexec gcc -nostdinc "$@"\n', executable=True)
    ctx.bind(placeholders.CC, prefix / "cc")
    assert "finds no unicode/uvernum.h" in messages(ctx, asked, (), ())[1]
