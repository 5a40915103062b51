from hypothesis import given
from hypothesis import strategies as st

from fewpoint.pipeline.class_codes import assign_class_codes


def test_names_get_given_asprs_or_free_codes():
    names = {40: "Leaf"}
    codes = assign_class_codes(["wood", "Trees", "leaf", "vegetation", "24", "pole"], names, used_codes=[25])
    assert codes == {"wood": 23, "Trees": 5, "leaf": 40, "vegetation": 26, "24": 24, "pole": 27}
    assert names == {40: "Leaf", 23: "wood", 5: "Trees", 26: "vegetation", 27: "pole"}


@given(st.integers(1, 150), st.sets(st.integers(0, 80), max_size=20))
def test_automatic_codes_are_distinct_and_have_no_meaning_in_las(class_count, used_codes):
    codes = set(assign_class_codes([f"class {index}" for index in range(class_count)], {}, used_codes).values())
    assert len(codes) == class_count and codes.isdisjoint(used_codes)
    assert codes <= {*range(23, 32), *range(64, 256)}


def test_legacy_point_formats_use_their_reserved_codes():
    codes = assign_class_codes([f"class {index}" for index in range(19)], {}, max_code=31)
    assert set(codes.values()) == set(range(13, 32))
