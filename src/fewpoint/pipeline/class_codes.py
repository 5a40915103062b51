"""Codes for classes that the user gives by name."""

import itertools
from collections.abc import Iterable, Iterator

from fewpoint.core.cloud import normalize_class_name
from fewpoint.io.asprs import GROUND, find_asprs_codes

# LAS 1.4 R15 defines the codes 0 to 22 for point formats 6 to 10, reserves 23 to 63, and leaves 64 to 255 to users.
# Point formats 0 to 5 store codes up to 31, define 0 to 9 and 12, and reserve the others.
LEGACY_MAX_CODE = 31
_UNDEFINED_IN_ALL_FORMATS = range(23, LEGACY_MAX_CODE + 1)
_UNDEFINED_IN_LEGACY_FORMATS = range(22, 12, -1)
_FIRST_USER_CODE = 64


def assign_class_codes(
    classes: Iterable[str], names: dict[int, str], used_codes: Iterable[int] = (), max_code: int | None = None
) -> dict[str, int]:
    """Return the code of each class, which is given by code or by name. New names are added to `names`.

    A new name gets its ASPRS code if it has one, and otherwise a code to which LAS gives no meaning.
    max_code: the largest code that the output can store.
    """
    unique_classes = list(dict.fromkeys(classes))
    codes = {text: int(text) for text in unique_classes if text.isdecimal()}
    taken_codes = {*used_codes, *names, *codes.values()}
    for name in unique_classes:
        if name in codes:
            continue
        key = normalize_class_name(name)
        named_codes = (code for code, known_name in names.items() if normalize_class_name(known_name) == key)
        free_codes = (code for code in _iter_candidate_codes(name, max_code) if code not in taken_codes)
        codes[name] = next(itertools.chain(named_codes, free_codes))
        names.setdefault(codes[name], name)
        taken_codes.add(codes[name])
    return codes


def _iter_candidate_codes(name: str, max_code: int | None) -> Iterator[int]:
    yield from (code for code in find_asprs_codes(name)[:1] if code >= GROUND)  # 0 and 1 are no classes
    yield from _UNDEFINED_IN_ALL_FORMATS
    if max_code is not None and max_code <= LEGACY_MAX_CODE:
        yield from _UNDEFINED_IN_LEGACY_FORMATS
    yield from itertools.count(_FIRST_USER_CODE)
