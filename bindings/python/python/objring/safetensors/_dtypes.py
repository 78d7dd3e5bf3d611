"""The format's types of elements, and the frameworks' names for them."""

# As a header spells each, and as both torch and numpy (with ml_dtypes) do. A file holds its tensors in this order: the
# widest come first, so that every tensor is aligned.
FRAMEWORK_NAMES = {
    "U64": "uint64",
    "I64": "int64",
    "F64": "float64",
    "C64": "complex64",
    "F32": "float32",
    "U32": "uint32",
    "I32": "int32",
    "BF16": "bfloat16",
    "F16": "float16",
    "U16": "uint16",
    "I16": "int16",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "I8": "int8",
    "U8": "uint8",
    "F4": "float4_e2m1fn_x2",
    "BOOL": "bool",
}
HEADER_NAMES = {name: dtype for dtype, name in FRAMEWORK_NAMES.items()}

PAIRED = "F4"
"""Torch counts two of these as one element, along the last dimension. A header counts each."""
