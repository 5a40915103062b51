"""Class names in LAS: the standard Classification Lookup record, and a private record for what that cannot store.

The lookup record has 15 ASCII characters for each code of the classification. The private record is JSON, with the
exact names of the codes of any field.
"""

import json
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fewpoint.core.cloud import FieldClassNames
from fewpoint.io.formats.las_container import Container, RecordKey, get_record_key, make_vlr

CLASSIFICATION_FIELD = "classification"
LOOKUP_RECORD = RecordKey(b"LASF_Spec", 0)
EXACT_NAMES_RECORD = RecordKey(b"fewpoint", 1)
NAME_RECORDS = frozenset({LOOKUP_RECORD, EXACT_NAMES_RECORD})

_MAX_DESCRIPTION_BYTES = 15
_LOOKUP_ENTRY = np.dtype([("code", "u1"), ("description", f"S{_MAX_DESCRIPTION_BYTES}")])
_LOOKUP_ENTRY_COUNT = 256
_MAX_PAYLOAD_BYTES = 65535


def _to_description(name: str) -> str:
    """Remove accents and whatever else is not printable ASCII, and truncate."""
    characters = (character for character in unicodedata.normalize("NFKD", name) if " " <= character <= "~")
    return "".join(characters)[:_MAX_DESCRIPTION_BYTES].strip()


def _is_description_of(description: str, name: str) -> bool:
    """Compare only letters and digits, since laspy removes punctuation when it copies the record."""
    return list(filter(str.isalnum, description)) == list(filter(str.isalnum, _to_description(name)))


def _parse_lookup(payload: bytes) -> dict[int, str]:
    entries = np.frombuffer(payload, _LOOKUP_ENTRY, len(payload) // _LOOKUP_ENTRY.itemsize).tolist()
    descriptions = ((code, text.split(b"\0")[0].decode(errors="replace").strip()) for code, text in entries)
    return {code: description for code, description in descriptions if description}


def read_class_names(container: Container) -> dict[str, dict[int, str]]:
    """Return the names of each field's codes. A lookup entry that another program has changed takes precedence."""
    class_names: dict[str, dict[int, str]] = {}
    with suppress(ValueError, AttributeError):  # without a valid record, the lookup still has the names
        document = json.loads(container.get_payload(EXACT_NAMES_RECORD) or "{}")
        class_names = {
            field_name: {int(code): str(name) for code, name in names.items()} for field_name, names in document.items()
        }
    for code, description in _parse_lookup(container.get_payload(LOOKUP_RECORD)).items():
        names = class_names.setdefault(CLASSIFICATION_FIELD, {})
        if code not in names or not _is_description_of(description, names[code]):
            names[code] = description
    return class_names


def _format_lookup(names: Mapping[int, str]) -> bytes:
    entries = [(code, _to_description(names.get(code, ""))) for code in range(_LOOKUP_ENTRY_COUNT)]
    return np.array(entries, _LOOKUP_ENTRY).tobytes()


def with_class_names(container: Container, class_names: FieldClassNames) -> Container:
    """Return a container that stores exactly these names. If it has them already, no byte changes."""
    if class_names == read_class_names(container):
        return container
    vlrs = [record for record in container.vlrs if get_record_key(record) not in NAME_RECORDS]
    if CLASSIFICATION_FIELD in class_names:
        vlrs.append(make_vlr(LOOKUP_RECORD, _format_lookup(class_names[CLASSIFICATION_FIELD])))
    if class_names != read_class_names(replace(container, vlrs=tuple(vlrs))):
        payload = json.dumps({field_name: dict(names) for field_name, names in class_names.items()}).encode()
        starts = range(0, len(payload), _MAX_PAYLOAD_BYTES)
        vlrs += [make_vlr(EXACT_NAMES_RECORD, payload[start : start + _MAX_PAYLOAD_BYTES]) for start in starts]
    return replace(container, vlrs=tuple(vlrs))
