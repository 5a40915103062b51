"""The descriptors of a LAS file's extra bytes: the fields that follow the standard ones in each point record."""

import numpy as np

from fewpoint.core.errors import FewpointError

MAX_NAME_BYTES = 32
DESCRIPTOR_TYPE = np.dtype(
    [
        ("reserved", "V2"),
        ("data_type", "u1"),
        ("options", "u1"),  # a bit field; for UNDOCUMENTED_TYPE, the size in bytes
        ("name", f"S{MAX_NAME_BYTES}"),
        ("unused", "V4"),
        ("no_data", "<u8", 3),  # uint64, int64 or float64, according to data_type
        ("limits_scales_and_offsets", "V96"),
        ("description", "S32"),
    ]
)
MAX_DESCRIPTOR_COUNT = 65535 // DESCRIPTOR_TYPE.itemsize  # the payload size of a VLR has 16 bits
UNDOCUMENTED_TYPE = 0
SCALAR_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")  # data types 1 to 10
NO_DATA_BIT = 0x01


def _get_field_type(data_type: int) -> tuple[np.dtype, int]:
    """Return the scalar type and the component count. Data types 11 to 30 are vectors of 2 and 3 components."""
    extra_component_count, type_index = divmod(data_type - 1, len(SCALAR_TYPES))
    return np.dtype(SCALAR_TYPES[type_index]), extra_component_count + 1


def _get_field_size(descriptor: np.void) -> int:
    if descriptor["data_type"] == UNDOCUMENTED_TYPE:
        return int(descriptor["options"])
    scalar_type, component_count = _get_field_type(int(descriptor["data_type"]))
    return scalar_type.itemsize * component_count


def parse_no_data_values(payload: bytes) -> dict[str, np.generic]:
    """Return the raw value that means "no data" for each scalar field that declares one."""
    no_data_values = {}
    for descriptor in np.frombuffer(payload, DESCRIPTOR_TYPE):
        if 1 <= descriptor["data_type"] <= len(SCALAR_TYPES) and descriptor["options"] & NO_DATA_BIT:
            scalar_type, _ = _get_field_type(int(descriptor["data_type"]))
            name = descriptor["name"].split(b"\0")[0].decode(errors="replace")
            with np.errstate(over="ignore"):
                no_data_values[name] = descriptor["no_data"].view(f"<{scalar_type.kind}8").astype(scalar_type)[0]
    return no_data_values


def append_descriptors(payload: bytes, extra_byte_count: int, new_fields: np.dtype) -> bytes:
    """Return `payload` with descriptors for `new_fields`, which follow the `extra_byte_count` existing extra bytes."""
    undescribed_size = extra_byte_count - sum(map(_get_field_size, np.frombuffer(payload, DESCRIPTOR_TYPE)))
    entries = [("unknown", UNDOCUMENTED_TYPE, undescribed_size)] if undescribed_size else []
    entries += [(name, SCALAR_TYPES.index(new_fields[name].str[1:]) + 1, 0) for name in new_fields.names or ()]
    descriptors = np.zeros(len(entries), DESCRIPTOR_TYPE)
    for descriptor, (name, data_type, options) in zip(descriptors, entries, strict=True):
        descriptor["name"] = name.encode()
        descriptor["data_type"] = data_type
        descriptor["options"] = options
    field_count = len(payload) // DESCRIPTOR_TYPE.itemsize + len(entries)
    if field_count > MAX_DESCRIPTOR_COUNT:
        raise FewpointError(f"expected at most {MAX_DESCRIPTOR_COUNT} extra fields in LAS, got {field_count}.")
    return payload + descriptors.tobytes()
