"""What else differs between two ops, or two set-ups. None of it is a divergence by itself."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.backlog import masked_args
from hiptrace.compare.align.operands import Pair, is_cut_short
from hiptrace.compare.align.sides import Sides
from hiptrace.compare.values.comparer import ValueComparer
from hiptrace.compare.values.mismatch import number_pair
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.compare.values.words import USER_ADDRESSES, Word, differing_words, is_round
from hiptrace.model.declarations import Scalar, scalars_of
from hiptrace.model.elements import ElementType, is_float
from hiptrace.model.kernels import Kernel
from hiptrace.model.ops import Op, OpKind, detail_of, dimensions_text
from hiptrace.model.signatures import parameter_types
from hiptrace.store.reader import Process

ALIGNMENT = 256  # Pointers that are aligned otherwise below this differ in context.
_WORDS_SHOWN = 3
_LISTED = 8
_CODE_LABELS = {
    "compiler": "compiler",
    "registers": "registers",
    "spills": "spills",
    "stack_bytes": "bytes of stack",
    "shared_bytes": "bytes of static shared memory",
}


class Difference(NamedTuple):
    text: str
    certain: bool = True  # False if it may be just the padding in a struct.
    integer: bool = False  # Whether it is an integer argument that differs.
    error: float = math.inf  # For a float, relative to its size.


def row_differences(a: Op, b: Op) -> list[Difference]:
    """How two copies or memsets of rows differ in shape."""
    x, y = (detail_of(op) if op.detail and "width" in op.detail else {} for op in (a, b))
    keys = [key for key in ("width", "height", "depth", "dst_pitch", "src_pitch") if key in x and key in y]
    return [found for key in keys for found in _unequal(key.replace("_", " "), x[key], y[key])]


def context_of(sides: Sides, a: Op, b: Op, pairs: list[Pair], *, padding: bool = True) -> list[Difference]:
    """All that differs around two paired ops. Without `padding`, none of what may be a struct's padding."""
    x, y, found = a.site, b.site, []
    if x.kernel and y.kernel:
        found += scalar_differences(a, b, padding=padding)  # First, as the likeliest cause.
        if a.name != b.name:
            found.append(Difference("another kernel"))
        else:
            found += _code_differences(x.kernel, y.kernel)
        found += _unequal("grid", dimensions_text(x.grid), dimensions_text(y.grid))
        found += _unequal("block", dimensions_text(x.block), dimensions_text(y.block))
        found += _unequal("shared memory", f"{x.shared} bytes", f"{y.shared} bytes")
    elif x.kind is OpKind.MEMSET and detail_of(a).get("element") == detail_of(b).get("element"):
        found += _unequal("value", detail_of(a).get("value"), detail_of(b).get("value"))
    found += row_differences(a, b)
    for pair in pairs[:64]:
        if pair.a.allocation is None or pair.b.allocation is None:
            continue
        path = pair.a.path
        if pair.b.path != path and any(pair.changed):
            found.append(Difference(f"A's {path} is B's {pair.b.path}"))
        if not is_cut_short(sides, pair):
            found += _unequal(f"{path} length", f"{pair.a.size:,} bytes", f"{pair.b.size:,} bytes")
        found += _unequal(f"{path} alignment", _alignment(pair.a.offset), _alignment(pair.b.offset))
        found += _unequal(f"{path} memory", sides[0].memory(pair.a), sides[1].memory(pair.b))
    return sorted(found, key=lambda difference: not difference.certain)


def _code_differences(a: Kernel, b: Kernel) -> list[Difference]:
    if not (a.code.hash and b.code.hash):  # As in format 1. All that is known is that something was rebuilt.
        rebuilt = a.code_hash and b.code_hash and a.code_hash != b.code_hash
        return [Difference("code object differs")] if rebuilt else []
    if a.code.hash == b.code.hash:
        return []
    found = [Difference("the kernel's code differs")]
    for field, label in _CODE_LABELS.items():
        x, y = getattr(a.code, field), getattr(b.code, field)
        found += [] if x is None or y is None else _unequal(label, x, y)
    return found


def scalar_differences(a: Op, b: Op, *, padding: bool = True) -> list[Difference]:
    if a.name != b.name or (x_args := masked_args(a)) == (y_args := masked_args(b)):
        return []
    masked = a._replace(args=x_args), b._replace(args=y_args)
    ours, theirs = ({scalar.path: scalar for scalar in scalars_of(op)} for op in masked)
    # If the name lists the parameters' types, an argument that still has none is a struct or an enum.
    has_signature = parameter_types(a.name) is not None
    shared = [(x, theirs[path]) for path, x in ours.items() if path in theirs]
    found = [difference for x, y in shared for difference in _in_scalar(x, y, has_signature, padding)]
    lone = [
        (ours.get(path) or theirs[path], "B" if path in ours else "A") for path in sorted({*ours} ^ {*theirs})
    ]
    found += [Difference(f"{scalar.path} points to known memory only in {run}") for scalar, run in lone]
    return found


def unmatched_floats(a: Sequence[Op], b: Sequence[Op]) -> list[Difference]:
    """For other kernels, whose arguments do not correspond: how far each float of B's is from any of A's."""
    ours, theirs = ({size for op in ops for size in _float_sizes(op)} for ops in (a, b))
    errors = (min(abs(x - y) / max(x, y) for x in ours) for y in theirs - ours if ours)
    return [Difference("", certain=False, error=error if error <= 1 else math.inf) for error in errors]


def _float_sizes(op: Op) -> Iterator[float]:
    for scalar in scalars_of(op):
        element = scalar.typed and scalar.typed.element
        if element and len(scalar.content) == element.size:
            row = np.frombuffer(scalar.content, np.uint8).reshape(1, -1)
            for field in (field for field in element.fields if is_float(field.scalar)):
                yield from (abs(float(value)) for value in field.values_in(row).ravel())


def _in_scalar(x: Scalar, y: Scalar, has_signature: bool, padding: bool) -> list[Difference]:
    if x.content == y.content or len(x.content) != len(y.content):
        return []
    label = x.name or x.path
    if x.typed:
        return _in_typed(label, x.typed.element, x.content, y.content)
    if has_signature and len(x.content) == 1:  # An empty functor takes one byte of garbage.
        return []
    certain = len(x.content) <= (4 if has_signature else 8)
    if not (certain or padding):
        return []
    plausible = (word for word in differing_words(x.content, y.content) if word.plausible)
    shown = [*islice(plausible, _WORDS_SHOWN)] or [*islice(differing_words(x.content, y.content), 1)]
    return [_in_word(label, word, alone=certain) for word in shown]


def _in_word(label: str, word: Word, *, alone: bool) -> Difference:
    """`alone` says that the argument is too short to be a struct, and so has no padding."""
    floats = isinstance(word.a, float)
    # Padding may look like two floats, but not like two that somebody typed.
    certain = alone or (floats and is_round(word) and bool(word.a and word.b))
    return Difference(
        f"{label}{f'+{word.offset}' * (not alone or word.offset > 0)} {_word_text(word, certain)}",
        certain,
        word.plausible and not floats,
        abs(word.a - word.b) / (max(abs(word.a), abs(word.b)) or 1) if floats else math.inf,
    )


def _word_text(word: Word, certain: bool) -> str:
    a, b = number_pair(word.a, word.b) if word.plausible else (f"{word.a:#x}", f"{word.b:#x}")
    return f"{a} in A, {b} in B{' (or padding)' * (not certain)}"


def _in_typed(label: str, element: ElementType, x: bytes, y: bytes) -> list[Difference]:
    a, b = (np.frombuffer(content, np.uint8).copy() for content in (x, y))
    words = [field for field in element.fields if field.scalar == np.uint64]
    for at in (field.offset + 8 * lane for field in words for lane in range(field.lanes)):
        # A pointer into the host's own memory differs from run to run, and means nothing.
        if all(int.from_bytes(content[at : at + 8], "little") in USER_ADDRESSES for content in (x, y)):
            b[at : at + 8] = a[at : at + 8]
    comparer = ValueComparer(element, Tolerance(exact=True))
    comparer.add(a, b, 0)
    mismatch = comparer.finish()
    if mismatch.first is None:
        return []
    _, field, ours, theirs = mismatch.first
    texts = number_pair(ours, theirs)
    text = f"{label}{'.' * bool(field)}{field} {texts[0]} in A, {texts[1]} in B"
    return [Difference(text, True, mismatch.integers, math.inf if mismatch.integers else mismatch.max_rel)]


def environment_of(a: Process, b: Process) -> list[str]:
    x, y = a.info, b.info
    found = _unequal("platform", x.platform, y.platform) + _unequal(
        "runtime", x.runtime_version, y.runtime_version
    )
    for ours, theirs in zip(x.devices[:1], y.devices[:1], strict=False):
        found += _unequal(
            "GPU", f"{ours.name} ({ours.architecture})", f"{theirs.name} ({theirs.architecture})"
        )
        found += _unequal("wave size", ours.wave_size, theirs.wave_size)
    found += _unequal("fill of fresh memory", a.file.info.fill or "none", b.file.info.fill or "none")
    names = sorted({name for name, _ in x.environment.items() ^ y.environment.items()})
    if x.platform != y.platform:  # Each has variables of its own, whose values mean nothing to the other.
        for label, own, other in (("A", x, y), ("B", y, x)):
            alone = sorted(own.environment.keys() - other.environment.keys())
            found += [Difference(f"{len(alone)} variable{'s' * (len(alone) > 1)} only in {label}")] * bool(
                alone
            )
        names = [name for name in names if name in x.environment and name in y.environment]
    for name in names[:_LISTED]:
        found += _unequal(name, x.environment.get(name, "unset"), y.environment.get(name, "unset"))
    return [difference.text for difference in found]


def _unequal(what: str, a: object, b: object) -> list[Difference]:
    return [Difference(f"{what} {a} in A, {b} in B")] if a != b else []


def _alignment(offset: int) -> int:
    return min(offset & -offset or ALIGNMENT, ALIGNMENT)
