"""The class codes of the ASPRS LAS 1.4 specification, in its table for point formats 6 to 10."""

from fewpoint.core.cloud import normalize_class_name

GROUND, LOW_VEGETATION, BUILDING = 2, 3, 6
NOISE_CODES = (7, 18)

# In the specification's spelling. The codes 8, 12 and 23 to 63 are reserved, and 64 to 255 are left to users.
ASPRS_NAMES = {
    0: "Never Classified",
    1: "Unclassified",
    2: "Ground",
    3: "Low Vegetation",
    4: "Medium Vegetation",
    5: "High Vegetation",
    6: "Building",
    7: "Low Point (Noise)",
    9: "Water",
    10: "Rail",
    11: "Road Surface",
    13: "Wire - Guard (Shield)",
    14: "Wire - Conductor (Phase)",
    15: "Transmission Tower",
    16: "Wire-Structure Connector",
    17: "Bridge Deck",
    18: "High Noise",
    19: "Overhead Structure",
    20: "Ignored Ground",
    21: "Snow",
    22: "Temporal Exclusion",
}
# The first code is the one that a new class of this name gets.
_SYNONYMS = {
    "vegetation": (5, 3, 4),
    "tree": (5,),
    "roof": (6,),
    "noise": NOISE_CODES,
    "low noise": (7,),
    "road": (11,),
    "wire": (14, 13),
    "bridge": (17,),
}


def find_asprs_codes(name: str) -> tuple[int, ...]:
    """Return the codes that a standard name or a synonym denotes."""
    key = normalize_class_name(name)
    standard_codes = tuple(code for code, known_name in ASPRS_NAMES.items() if normalize_class_name(known_name) == key)
    return standard_codes or _SYNONYMS.get(key, ())
