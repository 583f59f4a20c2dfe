"""What a launch's integers say of the lengths of its arrays. A pointer itself has none."""

import numpy as np

from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.ops import Op


def counts_of(source: TypedProcess, op: Op) -> set[int]:
    """The arguments that may be a length. In a struct, or without a type, that is any word."""
    counts: set[int] = set()
    for scalar in source.scalars(op):
        kind = scalar.typed.element.dtype.kind if scalar.typed else "V"
        if kind in "iub":
            counts.update(np.ravel(scalar.value).astype(np.int64).tolist())
        elif kind == "V" and not (scalar.typed and len(scalar.typed.element.fields) == 1):
            counts.update(np.frombuffer(scalar.content, np.int32, len(scalar.content) // 4).tolist())
    return {count for count in counts if count >= 0}


def is_product(length: int, counts: set[int], axes: int = 3) -> bool:
    """Whether it is one of the counts, or the size of an array whose axes they give."""
    factors = (count for count in counts if count > 1 and length % count == 0 and axes > 1)
    return length in counts or any(is_product(length // count, counts, axes - 1) for count in factors)
