"""Recognises differences that mean nothing: stale bytes, padding and addresses."""

from collections.abc import Iterator

import numpy as np

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.blame.inputs import Inputs
from hiptrace.compare.blame.marks import Taint
from hiptrace.compare.blame.scanning import Both, Scanner, mask_of, read
from hiptrace.compare.values.comparer import BLOCK_BYTES, any_in, unequal
from hiptrace.compare.values.words import USER_ADDRESSES
from hiptrace.model.declarations import declaration_of
from hiptrace.model.elements import Array, float_info, is_float
from hiptrace.model.guessing import guess_type
from hiptrace.model.ops import MemoryKind, Role
from hiptrace.model.spans import Span, common, merged, without

_NEARBY_ELEMENTS = 1 << 18
_SCANNED_BYTES = 64 << 20
_FEWEST_GUESSED = 32
_ROUNDINGS = 8
_TAIL_BYTES = 128
_HEAD_BYTES = 32 << 10
_RECORD_BYTES, _FEW_WORDS = 256, 4


def carries_garbage(scanner: Scanner, output: Pair, spans: list[Span], stale: list[Pair]) -> bool:
    """Whether an output differs just where an input held garbage, as when a kernel runs over padding."""
    result, before, after = output.result, scanner.before(output), scanner.after(output)
    if not (result.typed and result.output and before and after):
        return False
    if 2 * (result.only_a + result.only_b) > result.output.different:
        return False
    size = result.typed.element.size
    middle = spans[0][0] // size
    first, last = max(middle - _NEARBY_ELEMENTS, 0), min(middle + _NEARBY_ELEMENTS, output.size // size)
    if first >= last:
        return False

    def differing(both: Both, width: int, limit: int) -> Array:
        a, b = (
            read(side, min(first * width, limit), last * width, limit)[: (last - first) * width]
            for side in both
        )
        return unequal(a, b, width)

    written = differing((before[0], after[0]), size, output.size) | differing(
        (before[1], after[1]), size, output.size
    )
    wrong = differing(after, size, output.size) & written
    for pair in stale:
        declared, both = scanner.declaration(pair).typed, scanner.before(pair)
        width = declared.element.size if declared else size
        if both and first * width < pair.size and width <= 64:
            garbage = differing(both, width, pair.size) & written
            count = np.count_nonzero(garbage)
            if not (wrong > garbage).any() and count <= min(2 * wrong.sum(), 0.98 * written.sum()):
                return True
    return False


def made_from_garbage(scanner: Scanner, inputs: Inputs, output: Pair, spans: list[Span]) -> bool:
    """Whether an output that differs bears the signs of arithmetic on memory that nothing had written."""
    if not (values := _written_values(scanner, output, spans)):
        return False
    differing = unequal(values[2].view(np.uint8), values[3].view(np.uint8), values[2].itemsize)
    if not differing.any():  # Every test below would pass on nothing.
        return False
    old_a, old_b, a, b = (each[differing] for each in values)
    with np.errstate(all="ignore"):
        if not is_float(a.dtype):
            return a.itemsize > 1 and bool((a - old_a == b - old_b).all())
        spoilt = [~np.isfinite(old) & np.isnan(new) for old, new in ((old_a, a), (old_b, b))]
    if (spoilt[0] | spoilt[1]).all():
        return True
    unmarked = not output.result.input_differs and output.a.size == output.b.size
    if unmarked and accumulates(scanner, output, [(0, output.size)]):
        return inputs.holds_garbage(output, spans)
    # Exponents that are spread as widely as in random bytes come from no calculation.
    wild = len(a) >= _FEWEST_GUESSED and not any(guess_type(x.tobytes()).element.has_floats for x in (a, b))
    return wild and _unrelated(a, b)


def _unrelated(a: Array, b: Array) -> bool:
    """Whether a value is about as far from its twin as from any other. Wide probabilities are not."""
    with np.errstate(all="ignore"):
        ours, theirs = (np.frexp(values.astype(np.float64))[1] for values in (a, b))
    return bool(2 * np.median(abs(ours - theirs)) >= np.median(abs(ours - np.roll(theirs, len(b) // 3))))


def accumulates(scanner: Scanner, pair: Pair, spans: list[Span]) -> bool:
    """Whether floats lie as far apart after an op as before it, but for what was too small to survive."""
    values = _written_values(scanner, pair, spans)
    if not (values and is_float(values[0].dtype)):
        return False
    with np.errstate(all="ignore"):
        old_a, old_b, a, b = (each.astype(np.float64) for each in values)
        rounding = _ROUNDINGS * float(float_info(values[0].dtype).eps) * np.maximum(abs(a), abs(b))
        kept = abs((a - b) - (old_a - old_b)) <= abs(a - b) / 10 + rounding
        kept |= ~(np.isfinite(old_a - old_b) | np.isfinite(a - b))
        return bool(kept.all() and not (abs(a - b) <= rounding).all())


def _written_values(scanner: Scanner, pair: Pair, spans: list[Span]) -> list[Array] | None:
    """The first numbers in the spans that either run wrote: A's and B's before, then A's and B's after."""
    typed, before, after = pair.result.typed, scanner.before(pair), scanner.after(pair)
    if not (typed and before and after) or len(typed.element.fields) != 1:
        return None
    scalar = typed.element.fields[0].scalar
    width = scalar.itemsize
    start = spans[0][0] // width * width
    stop = min(-(-spans[-1][1] // width) * width, start + BLOCK_BYTES)
    old_a, old_b, a, b = (read(side, start, stop, pair.size) for side in (*before, *after))
    written = unequal(old_a, a, width) | unequal(old_b, b, width)
    return [content.view(scalar)[written] for content in (old_a, old_b, a, b)] if written.any() else None


def may_keep_garbage(scanner: Scanner, pair: Pair) -> bool:
    """Digests cannot show that an op wrote over all that differed, unless that is a single number."""
    if pair.a.before == pair.b.before or not (pair.a.before and pair.b.before):
        return False
    typed = scanner.declaration(pair).typed
    width = typed.element.fields[0].scalar.itemsize if typed else 0
    return not (all(pair.changed) and pair.a.size == pair.b.size == width)


def depends_on_timing(scanner: Scanner, pair: Pair) -> bool:
    """Digests of more than an op writes also catch what other streams have done there so far."""
    a, b = scanner.sides
    wider = pair.a.role == Role.REACHED or pair.a.before is not None
    return wider and (a.is_contested(pair.ops[0], pair.a) or b.is_contested(pair.ops[1], pair.b))


def may_hold_pointers(scanner: Scanner, pair: Pair) -> bool:
    """Addresses differ in every run, and digests cannot leave them out."""
    side, own = scanner.sides[0], declaration_of(pair.ops[0], pair.a)
    declared = own.hints or (own.typed and not own.typed.element.dtype.names)
    known = own.struct if declared else pair.a.allocation in side.history.pointer_holders
    # Its writer may take a table for integers, as PyTorch's does for a batch of matrices.
    return known or side.types.is_read_as_table(pair.ops[0], pair.a)


def like_padding(scanner: Scanner, pair: Pair, spans: list[Span], *, recurring: bool = False) -> bool:
    """Whether an input of unknown layout differs only in host addresses, or just after short fields.

    Padding ends a word, and comes back in record after record. With `recurring`, it must be seen to.
    """
    declaration = scanner.declaration(pair)
    symbol = scanner.sides[0].memory(pair.a) is MemoryKind.SYMBOL
    if not (declaration.struct or (symbol and not declaration.typed)):
        return False
    count = sum(len(indices) for indices, _, _ in _differing_words(scanner, pair, spans))
    for _, x, y in _differing_words(scanner, pair, spans):
        addresses = (np.minimum(x, y) >= USER_ADDRESSES.start) & (np.maximum(x, y) < USER_ADDRESSES.stop)
        excused, flipped = addresses, x ^ y
        if count * _RECORD_BYTES >= pair.size:
            excused |= (flipped & 0xFF == 0) & ((count > _FEW_WORDS) | (flipped >> 56 != 0))
        if not recurring:
            excused |= (flipped & 0xFFFFFFFF == 0) & (x & 0xFFFFFFFF != 0)  # After an int.
            excused |= (flipped & 0xFF == 0) & (x & 0xFF <= 1) & (flipped & 0xFF00 != 0)  # After a bool.
        if not excused.all():
            return False
    return True


def like_unused_tail(scanner: Scanner, pair: Pair, spans: list[Span]) -> bool:
    """Whether an input differs up to its very end, in what look like random bytes."""
    both, (start, stop) = scanner.before(pair), spans[-1]
    if both is None or stop < pair.size - 8:
        return False
    # The top bytes of real numbers and counts take few values.
    tops = [side.read(max(start, stop - _TAIL_BYTES) // 4 * 4, stop)[3::4] for side in both]
    return all(len(top) >= _FEW_WORDS and 4 * len(np.unique(top)) >= 3 * len(top) for top in tops)


def first_differing_words(scanner: Scanner, pair: Pair, spans: list[Span]) -> list[int]:
    """Their indices, among the first few thousand of an input."""
    head = common(spans, [(0, _HEAD_BYTES)])
    return [index for indices, *_ in _differing_words(scanner, pair, head) for index in indices.tolist()]


def _differing_words(scanner: Scanner, pair: Pair, spans: list[Span]) -> Iterator[tuple[Array, Array, Array]]:
    """For each block: where its 8-byte words differ, and both values there."""
    both = scanner.before(pair)
    for start, a, b, _ in scanner.blocks(pair, both, spans, None) if both else ():
        x, y = a.view(np.uint64), b.view(np.uint64)
        at = ((x != y) & any_in(mask_of(spans, start, len(a)), 8)).nonzero()[0]
        yield start // 8 + at, x[at], y[at]


def stale_left(scanner: Scanner, inputs: Inputs, pair: Pair) -> tuple[int, Span] | None:
    """How many unmarked bytes differed before an op and were left so, and where the first of them lie."""
    before, after = scanner.before(pair), scanner.after(pair)
    if not before:
        return None
    explained = merged((start, stop) for start, stop, mark in inputs.marked(pair) if mark.taint > Taint.STALE)
    spans = common(without([(0, pair.size)], explained), before[0].unlike(before[1], 0, pair.size))
    count, scanned, first = 0, 0, None
    for start, a, b, raw_b in scanner.blocks(pair, before, spans, None):
        stale = (a != b) & mask_of(spans, start, len(a))
        if after:
            now_a, now_b = (read(side, start, start + len(a), pair.size) for side in after)
            stale &= ~(unequal(a, now_a, 4) | unequal(raw_b, now_b, 4)).repeat(4)
        if first is None and stale.any():
            at = start + int(stale.argmax())
            first = (at - at % 4, min(at - at % 4 + 4, pair.size))
        count, scanned = count + 4 * int(np.count_nonzero(stale.view(np.uint32))), scanned + len(a)
        if scanned > _SCANNED_BYTES:
            break
    return (min(count, pair.size), first) if first else None
