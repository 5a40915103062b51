import io
import struct
from pathlib import Path

import laspy
import lazrs
import numpy as np
import pytest

import fewpoint

from io_samples import make_las

LASZIP_PAYLOAD_OFFSET = 52  # from the record's user ID
CHUNK_SIZE_OFFSET = 12  # in the payload


@pytest.mark.parametrize("declared_chunk_size", [0, 2**32 - 1])
def test_chunks_of_variable_size(declared_chunk_size):
    las = make_las(100)
    las.write("fixed.laz")
    prefix = bytearray(Path("fixed.laz").read_bytes()[: laspy.read("fixed.laz").header.offset_to_point_data])
    chunk_size_offset = prefix.index(b"laszip encoded") + LASZIP_PAYLOAD_OFFSET + CHUNK_SIZE_OFFSET
    struct.pack_into("<I", prefix, chunk_size_offset, declared_chunk_size)
    file = io.BytesIO()
    file.write(prefix)
    compressor = lazrs.LasZipCompressor(file, lazrs.LazVlr.new_for_compression(7, 0, use_variable_size_chunks=True))
    compressor.compress_chunks([part.tobytes() for part in np.split(las.points.array, [10, 70])])
    compressor.done()
    Path("scan.laz").write_bytes(file.getvalue())
    np.testing.assert_array_equal(fewpoint.read("scan.laz").xyz, las.xyz)


@pytest.mark.parametrize("point_format", [0, 6])
@pytest.mark.parametrize("point_count", [0, 1, 50_000, 50_001])
def test_identical_points_are_counted_exactly_by_any_thread_count(point_format, point_count, monkeypatch):
    header = laspy.LasHeader(point_format=point_format, version="1.4")
    laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(point_count, header=header)).write("scan.laz")
    for thread_count in ("1", "2"):
        monkeypatch.setenv("NUMBA_NUM_THREADS", thread_count)
        monkeypatch.setenv("RAYON_NUM_THREADS", "2")
        fewpoint.write(f"{thread_count}.laz", fewpoint.read("scan.laz"))
        assert len(fewpoint.read(f"{thread_count}.laz")) == len(laspy.read(f"{thread_count}.laz")) == point_count
    assert not point_count or Path("1.laz").read_bytes() == Path("2.laz").read_bytes()
