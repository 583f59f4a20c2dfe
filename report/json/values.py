"""What every JSON document shares."""

import math
from typing import Any

import numpy as np

from hiptrace.model.elements import is_float

Json = dict[str, Any]


def json_number(value: float) -> float | str:
    """JSON has no NaN or Inf, so those become strings."""
    if isinstance(value, int) or math.isfinite(value):
        return value
    return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"


def plain(value: Any) -> Any:
    """A NumPy value as JSON can hold it: floats in their shortest form, and bytes in hex."""
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, np.ndarray):
        return [plain(item) for item in value]
    if value.dtype.names:
        return {name: plain(value[name]) for name in value.dtype.names}
    if value.dtype.kind == "c":
        return [plain(value.real), plain(value.imag)]
    if not is_float(value.dtype):
        return value.item()
    return json_number(float(value) if value.itemsize == 8 else float(str(np.float32(value))))
