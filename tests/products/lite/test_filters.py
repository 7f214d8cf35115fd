import shutil
import subprocess

import pytest

from tensorsmith.products.lite.source import filters_on_file_names

# A stand-in for upstream's project: the filter passes through two macros, which eat its backslashes.
PROJECT = r"""
macro(gather FOLDER)
  cmake_parse_arguments(ARGS "" "" "FILTER" ${ARGN})
  file(GLOB FOUND RELATIVE / "${FOLDER}/*")
  foreach(FILE_FILTER ${ARGS_FILTER})
    list(FILTER FOUND EXCLUDE REGEX "${FILE_FILTER}")
  endforeach()
endmacro()
macro(gather_here)
  gather("${CMAKE_CURRENT_LIST_DIR}/kernels" ${ARGN})
endmacro()
gather_here(FILTER "(test_.*|.*sse.*)\\.(cc|h)" "(_disabled)\\.(cc|h)$")
list(TRANSFORM FOUND REPLACE ".*/" "")
message("${FOUND}")
"""


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
@pytest.mark.parametrize("folder", ["plain", "jesse/cache", "latest_build", "test_each/home"])
def test_filters_drop_files_by_their_own_names_only(ctx, tmp_path, folder):
    root = tmp_path / folder
    (root / "kernels").mkdir(parents=True)
    for name in ("conv.cc", "conv.h", "test_util.cc", "sse_add.cc", "nnapi_disabled.cc"):
        (root / "kernels" / name).touch()
    (root / "project.cmake").write_text(PROJECT)
    filters_on_file_names(str(root / "project.cmake")).run(ctx)
    done = subprocess.run(["cmake", "-P", root / "project.cmake"], capture_output=True, text=True)
    assert done.stderr.split()[-1] == "conv.cc;conv.h"
