"""How two arrays of one type differ."""

from dataclasses import dataclass
from typing import NamedTuple

Number = int | float


class Sample(NamedTuple):
    index: int  # type: ignore[assignment]
    field: str  # The part of a vector or record, if any.
    a: Number
    b: Number


@dataclass(slots=True)
class Mismatch:
    """Counts are of elements. The largest errors leave out NaN and Inf."""

    dtype: str
    compared: int = 0
    different: int = 0  # In any bit.
    count: int = 0  # Beyond the tolerance.
    # The largest |a - b| / max(|a|, |b|, scale). It is 1 for an integer, and infinite for NaN or Inf.
    error: float = 0
    rtol: float = 0  # The relative limit that applied to the worst element.
    # Of the floats taken together, in the field of a record where that error is largest.
    whole: float = 0  # ‖a - b‖ / max(‖a‖, ‖b‖).
    distance: float = 0  # ‖a - b‖.
    evenness: float = 0  # The share of a - b that lies along the values: 1 if B is A times a number.
    unit: float = 0  # The largest relative error of rounding once to their type.
    integers: bool = False  # Whether any integer differs.
    first: Sample | None = None  # Beyond the tolerance; if none is, the first with a different bit.
    worst: Sample | None = None
    last_index: int | None = None  # Beyond the tolerance.
    max_abs: Number = 0
    max_rel: float = 0
    max_ulp: int = 0
    nan_a: int = 0
    nan_b: int = 0
    inf_a: int = 0
    inf_b: int = 0
    pattern: str | None = None
    reordered: bool = False  # Whether the same values stand in another order.
    flags: bool = False  # Whether those are only two values, each many times over.
    factor: float | None = None  # What B is A times throughout, but for noise.

    @property
    def matches(self) -> bool:
        return self.count == 0

    @property
    def is_widespread(self) -> bool:
        """Whether most elements are beyond the tolerance."""
        return 2 * self.count > self.compared

    @property
    def spread(self) -> int:
        """Over how many elements the error may be spread."""
        return self.different

    @property
    def peak(self) -> float:
        """The error of the worst element."""
        return self.error

    @property
    def atol(self) -> float:
        """An absolute limit that passes it, together with `error` as the relative one."""
        return self.max_abs


def number_pair(a: float, b: float) -> tuple[str, str]:
    """The two numbers, with four digits or as many more as tell them apart."""
    if isinstance(a, int):
        return str(a), str(b)
    for digits in range(4, 18):
        texts = f"{a:.{digits}g}", f"{b:.{digits}g}"
        if texts[0] != texts[1]:
            break
    ours, theirs = (text.replace("nan", "NaN").replace("inf", "Inf") for text in texts)
    return ours, theirs
