import pytest


@pytest.fixture
def stream_small_files(monkeypatch):
    """Return a function after whose call small LAS files are streamed and tiled, as large ones are."""

    def lower_limits():
        monkeypatch.setattr("fewpoint.io.cloud_file.MAX_IN_MEMORY_POINT_COUNT", 30_000)
        monkeypatch.setattr("fewpoint.io.cloud_file.CHUNK_POINT_COUNT", 17_000)
        monkeypatch.setattr("fewpoint.scans.cell_store.MAX_TILE_POINT_COUNT", 30_000)

    return lower_limits
