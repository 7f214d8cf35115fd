"""Reading a soname from whole and from damaged libraries."""

import struct

import pytest

from tensorsmith.standalone import elf
from tests.support import nvidia

PROGRAM_HEADERS_OFFSET = 32


@pytest.fixture
def library(tmp_path):
    path = tmp_path / "libcudart.so.12.4.127"
    nvidia.library(path, "libcudart.so.12")
    return path


def test_the_soname_is_read_from_the_file_and_not_from_its_name(library):
    assert elf.soname(library) == "libcudart.so.12"


@pytest.mark.parametrize("length", [0, 5, 40, 200, 2000])
def test_a_library_that_is_cut_short_has_none(library, length):
    library.write_bytes(library.read_bytes()[:length])
    assert elf.soname(library) is None


@pytest.mark.parametrize("offset", [2**32, 2**62, 2**63 - 1, 2**64 - 1])
def test_a_library_whose_header_points_outside_it_has_none(library, offset):
    data = bytearray(library.read_bytes())
    struct.pack_into("<Q", data, PROGRAM_HEADERS_OFFSET, offset)
    library.write_bytes(data)
    assert elf.soname(library) is None
