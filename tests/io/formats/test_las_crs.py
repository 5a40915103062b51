import ctypes

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.known import GeoDoubleParamsVlr, GeoKeyDirectoryVlr, GeoKeyEntryStruct

import fewpoint
from fewpoint.core.units import Units

US_FOOT = 1200 / 3937
Y_UP_WKT = (
    'ENGCRS["site",EDATUM["site"],CS[Cartesian,3],'
    'AXIS["x",east],AXIS["y",up],AXIS["z",south],LENGTHUNIT["foot",0.3048]]'
)


def read_units(*records, extended_records=(), position=(10, 50, 0)):
    las = laspy.create(point_format=6, file_version="1.4")
    las.xyz = np.array([position])
    las.vlrs.extend(records)
    las.evlrs = laspy.vlrs.vlrlist.VLRList(extended_records)
    las.write("scan.las")
    return fewpoint.read("scan.las").units


def make_wkt_record(crs, record_id=2112):
    wkt = pyproj.CRS(crs).to_wkt("WKT2_2019" if record_id == 4224 else "WKT1_GDAL")
    return laspy.VLR("LASF_Projection", record_id, record_data=wkt.encode() + b"\0")


def make_key_record(keys):
    record = GeoKeyDirectoryVlr()
    record.geo_keys = [GeoKeyEntryStruct(key, 0, 1, value) for key, value in keys.items()]
    record.geo_keys_header.number_of_keys = len(keys)
    return record


@pytest.mark.parametrize("record_id", [2112, 4224])
@pytest.mark.parametrize(
    ("crs", "expected"),
    [
        (2154, Units(1, 1, "z")),
        (2994, Units(0.3048, 0.3048, "z")),
        ("EPSG:26915+6360", Units(1, US_FOOT, "z")),
        ("EPSG:26915+5866", Units(1, 1, "-z")),
        (4326, Units(None, 1, "z")),
        ("EPSG:4269+6358", Units(None, US_FOOT, "-z")),
        (4807, Units(None, 1, "z", degrees_per_unit=0.9)),
        (4978, Units(1, 1, is_geocentric=True)),
    ],
)
def test_wkt_units(crs, expected, record_id):
    assert tuple(read_units(make_wkt_record(crs, record_id))) == pytest.approx(tuple(expected))


def test_wkt_axis_order():
    assert read_units(make_wkt_record(Y_UP_WKT, 4224)) == Units(0.3048, 0.3048, "y")


def test_wkt2_takes_precedence_and_may_be_an_extended_record():
    assert read_units(make_wkt_record(2154), extended_records=[make_wkt_record(2994, 4224)]).horizontal == 0.3048


@pytest.mark.parametrize("content", [b"", b"\0", b"PROJCS[", b"\xff\xfe"])
def test_invalid_wkt_yields_to_geotiff_keys(content):
    invalid = laspy.VLR("LASF_Projection", 4224, record_data=content)
    assert read_units(invalid) is None
    assert read_units(invalid, make_key_record({3076: 9002})).horizontal == 0.3048


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({1024: 1, 3072: 2994}, Units(0.3048, 0.3048, "z")),
        ({1024: 1, 3072: 26995, 3076: 9003}, Units(US_FOOT, US_FOOT, "z")),
        ({3076: 9005}, Units(0.3047972654, 0.3047972654, "z")),
        ({3076: 9001, 4099: 9002}, Units(1, 0.3048, "z")),
        ({3076: 9001, 4096: 6360}, Units(1, US_FOOT, "z")),
        ({3076: 9003, 4096: 5703, 4099: 9003}, Units(US_FOOT, US_FOOT, "z")),
        ({3076: 9002, 4096: 5103}, Units(0.3048, 0.3048, "z")),
        ({3076: 9001, 4096: 5866, 4099: 9001}, Units(1, 1, "-z")),
        ({1024: 2, 2048: 4326}, Units(None, 1, "z")),
        ({2048: 4807, 2054: 9105}, Units(None, 1, "z", degrees_per_unit=0.9)),
        ({1024: 3}, Units(1, 1, is_geocentric=True)),
    ],
)
def test_geotiff_units(keys, expected):
    assert tuple(read_units(make_key_record(keys))) == pytest.approx(tuple(expected))


def test_user_defined_linear_unit():
    doubles = GeoDoubleParamsVlr()
    doubles.doubles = [ctypes.c_double(7), ctypes.c_double(0.001)]
    assert read_units(make_key_record({3076: 32767, 3077: 1}), doubles).horizontal == 0.001
    assert read_units(make_key_record({3076: 32767, 3077: 2}), doubles) is None


def test_map_coordinates_under_a_geographic_system_have_no_declared_unit():
    assert read_units(make_wkt_record(4326), position=(500_000, 5_400_000, 0)) is None
