"""Recognises differences that mean nothing: stale bytes, padding and addresses."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.sides import Sides
from hiptrace.compare.evidence.records import Output
from hiptrace.compare.evidence.scanning import Both, Measured, Scanner, mask_of, read
from hiptrace.compare.values.comparer import BLOCK_BYTES, any_in, unequal
from hiptrace.compare.values.words import USER_ADDRESSES
from hiptrace.model.debug_types import ADDRESS
from hiptrace.model.declarations import TypeSource, declaration_of
from hiptrace.model.elements import Array, ElementType, float_info, is_float
from hiptrace.model.guessing import guess_type
from hiptrace.model.ops import Gap, MemoryKind, Role, detail_of
from hiptrace.model.spans import Span, common

_NEARBY_ELEMENTS = 1 << 18
_WIDEST_RECORD = 64
NOT_NOISE = 0.1  # Two random floats are hardly ever this close.
_FEWEST_GUESSED = 32
_ROUNDINGS = 8
_HEAD_BYTES = 32 << 10
_SAMPLED_WORDS, _CHANCE = 32, 100
_RECORD_BYTES, _FEW_WORDS = 256, 4


def ever_written(sides: Sides, pair: Pair, start: int, *contents: Array) -> Array:
    """Which of these bytes of an operand either run has written since it first saw them."""
    in_a, in_b = (
        side.history.written(operand.allocation or 0, operand.offset + start, content, op.number)
        for side, op, operand, content in zip(sides, pair.ops, (pair.a, pair.b), contents, strict=True)
    )
    return in_a | in_b


def garbled_part(
    scanner: Scanner, output: Output, stale: list[Pair]
) -> tuple[Measured, Measured | None] | None:
    """The elements that are far off just where an input held garbage, and the others that differ.

    That is what a kernel leaves when it runs over padding. None if it does not describe the output.
    """
    pair, typed = output.pair, output.typed
    before, after = scanner.before(pair), scanner.after(pair)
    if not (typed and output.mismatch and before and after) or 2 * sum(output.only) > output.mismatch.count:
        return None
    size = typed.element.size
    middle = output.mismatch.first.index if output.mismatch.first else output.spans[0][0] // size
    first, last = max(middle - _NEARBY_ELEMENTS, 0), min(middle + _NEARBY_ELEMENTS, pair.size // size)

    def part(both: Both, width: int, limit: int) -> list[Array]:
        return [
            read(each, min(first * width, limit), last * width, limit)[: (last - first) * width]
            for each in both
        ]

    old, new = part(before, size, pair.size), part(after, size, pair.size)
    written = unequal(old[0], new[0], size) | unequal(old[1], new[1], size)
    wrong = _far_off(new[0], new[1], typed.element) & written
    for source in stale if wrong.any() else ():
        element, both = (scanner.declaration(source).typed or typed).element, scanner.before(source)
        if not both or first * element.size >= source.size or element.size > _WIDEST_RECORD:
            continue
        x, y = part(both, element.size, source.size)
        garbage = _far_off(x, y, element) & written
        fits = not (wrong > garbage).any() and garbage.sum() <= min(2 * wrong.sum(), 0.98 * written.sum())
        # What an output held before is no input, unless the new values show it.
        if fits and (source is not pair or _follows(typed.element, old, new, wrong)):
            far = scanner.measure(pair, after, output.spans, partial(_select, typed.element, True))
            return far and (
                far,
                scanner.measure(pair, after, output.spans, partial(_select, typed.element, False)),
            )
    return None


def _far_off(a: Array, b: Array, element: ElementType) -> Array:
    """Which elements differ by more than noise does."""
    scalar = element.fields[0].scalar
    if len(element.fields) > 1 or not is_float(scalar):
        return unequal(a, b, element.size)
    with np.errstate(all="ignore"):
        x, y = (each.view(scalar).astype(float) for each in (a, b))
        far = ~(abs(x - y) <= NOT_NOISE * np.maximum(abs(x), abs(y))) & unequal(a, b, scalar.itemsize)
    return any_in(far, element.size // scalar.itemsize)


def _select(element: ElementType, far: bool, _: int, a: Array, b: Array) -> Array:
    return np.asarray(_far_off(a, b, element) == far).repeat(element.size)


def _follows(element: ElementType, old: list[Array], new: list[Array], chosen: Array) -> bool:
    """Whether the run with the larger value before mostly has the larger one after, or always the smaller."""
    field = element.fields[0]
    with np.errstate(all="ignore"):
        x, y, u, v = (
            field.values_in(each.reshape(-1, element.size))[chosen].astype(float) for each in (*old, *new)
        )
        kept = np.nan_to_num(np.sign(x - y) * np.sign(u - v))
    return bool(abs(kept.sum()) >= 0.8 * np.count_nonzero(kept))


def made_from_garbage(scanner: Scanner, output: Output, *, fresh: bool) -> bool:
    """Whether an output bears the signs of arithmetic on memory that nothing had written.

    `fresh` says that the operand itself differed before the op, and that no step had made it so.
    """
    pair = output.pair
    if not (values := _written_values(scanner, pair, output.spans)):
        return False
    differing = unequal(values[2].view(np.uint8), values[3].view(np.uint8), values[2].itemsize)
    if not differing.any():  # Every test below would pass on nothing.
        return False
    old_a, old_b, a, b = (each[differing] for each in values)
    with np.errstate(all="ignore"):
        if not is_float(a.dtype):
            return a.itemsize > 1 and fresh and bool((a - old_a == b - old_b).all())
        spoilt = [~np.isfinite(old) & np.isnan(new) for old, new in ((old_a, a), (old_b, b))]
    if (spoilt[0] | spoilt[1]).all():
        return True
    if fresh and pair.a.size == pair.b.size and accumulates(scanner, pair, [(0, pair.size)]):
        before = scanner.before(pair)
        start, stop = output.spans[0][0], min(output.spans[-1][1], output.spans[0][0] + BLOCK_BYTES)
        x, y = (read(each, start, stop, pair.size) for each in before or ())
        return bool(((x != y) > ever_written(scanner.sides, pair, start, x, y)).any())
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
    typed, before, after = pair.typed, scanner.before(pair), scanner.after(pair)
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


def may_have_stored_addresses(scanner: Scanner, output: Output) -> bool:
    """Whether all that digests show may be that a launch stored its pointers, which differ between runs."""
    if output.mismatch or output.doubt or output.pair.size < ADDRESS.itemsize:
        return False
    if output.typed:
        scalars = (field.scalar for field in output.typed.element.fields)
        if not any(each.kind in "iu" and each.itemsize == ADDRESS.itemsize for each in scalars):
            return False
    elif (declaration := scanner.declaration(output.pair)).hints and not declaration.struct:
        return False
    ours, theirs = (
        [
            side.process.allocation(each.allocation).address + each.offset
            for each in op.operands
            if each.allocation
        ]
        for side, op in zip(scanner.sides, output.pair.ops, strict=True)
    )
    return ours != theirs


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


def without_random_bytes(scanner: Scanner, pair: Pair, both: Both, found: Measured) -> Measured | None:
    """What else differs, if the elements that are far off look like memory that nothing ever wrote."""
    assert pair.typed is not None
    element = pair.typed.element
    block = next(scanner.blocks(pair, both, found.spans, pair.typed))
    far = _select(element, True, 0, block.a, block.b)
    # The top bytes of real numbers and counts take few values.
    tops = [content[far][3::4][:_SAMPLED_WORDS] for content in (block.a, block.b)]
    if not all(len(top) >= _FEW_WORDS and 4 * len(np.unique(top)) >= 3 * len(top) for top in tops):
        return found
    rest = scanner.measure(pair, both, found.spans, partial(_select, element, False))
    # Of many random floats, one in a thousand lies close to its twin by chance.
    return rest if rest and rest.mismatch.different * _CHANCE > found.mismatch.different else None


def first_differing_words(scanner: Scanner, pair: Pair, spans: list[Span]) -> frozenset[int]:
    """Their indices, among the first few thousand of an input."""
    head = common(spans, [(0, _HEAD_BYTES)])
    return frozenset(
        index for indices, *_ in _differing_words(scanner, pair, head) for index in indices.tolist()
    )


def _differing_words(scanner: Scanner, pair: Pair, spans: list[Span]) -> Iterator[tuple[Array, Array, Array]]:
    """For each block: where its 8-byte words differ, and both values there."""
    both = scanner.before(pair)
    for start, a, b, _ in scanner.blocks(pair, both, spans, None) if both else ():
        x, y = a.view(np.uint64), b.view(np.uint64)
        at = ((x != y) & any_in(mask_of(spans, start, len(a)), 8)).nonzero()[0]
        yield start // 8 + at, x[at], y[at]


def copies_addresses(pair: Pair) -> bool:
    """Whether the agent saw device addresses in what both runs uploaded."""
    return all("pointers" in detail_of(op) for op in pair.ops)


def may_be_padded(scanner: Scanner, upload: Pair) -> bool:
    """Whether data from the host may be structs, whose padding and addresses differ in every run."""
    side, declaration = scanner.sides[0], scanner.declaration(upload)
    typed, values = upload.typed or declaration.typed, scanner.after(upload) is not None
    known = typed and typed.source not in (TypeSource.GUESS, TypeSource.TEMPLATE) and not declaration.struct
    if typed and known and (values or not typed.element.is_padded):
        return False
    holder = upload.a.allocation in side.history.pointer_holders
    unfollowed = any(count.gaps & Gap.POINTER_LIMIT for count in side.process.gaps)
    padded = bool(declaration.struct or (typed and typed.element.is_padded))
    return padded or holder or unfollowed or (values and side.memory(upload.a) is MemoryKind.SYMBOL)
