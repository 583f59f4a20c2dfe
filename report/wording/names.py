"""Shortens long kernel names to what tells them apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hiptrace.model.selectors import bare_name

_WORD = re.compile(r"-?\w+(?:::\w+)*")
# Words that say little about a kernel. They are shown only where they tell two names apart.
_FILLER = re.compile(r"const|lambda|operator|void|array|char|\d+ul")


class _Parts(NamedTuple):
    """A long name, taken apart."""

    name: str
    head: str  # The function's own name. Names with one head form a family, and must be told apart.
    words: list[str]  # Template arguments, parameters and namespaces; or the pieces of a generated name.
    brackets: str  # What encloses the words: "<>" or "()". Empty to join them with underscores.
    optional: int  # How many words, from the first, are worth showing where there is room.


def shorten(name: str, width: int = 60) -> str:
    return short_names([name], width)[name]


def short_names(names: Iterable[str], width: int = 60) -> dict[str, str]:
    """A distinct short form of each name. It exceeds `width` only to stay distinct."""
    families: dict[str, list[_Parts]] = defaultdict(list)
    short = {name: name.removeprefix("void ") for name in names}
    templates = Counter(map(_without_parameters, short.values()))
    for name, form in short.items():
        if len(form) <= width:
            continue
        if len(template := _without_parameters(form)) <= width and templates[template] == 1:
            short[name] = template
        else:
            parts = _split(name, width)
            families[parts.head].append(parts)
    for family in families.values():
        telling = _telling_places(family)
        short.update({parts.name: _join(parts, telling[parts.name], width) for parts in family})
    seen: dict[str, int] = defaultdict(int)
    for name, form in short.items():
        seen[form] += 1
        if seen[form] > 1:
            short[name] = f"{form} #{seen[form]}"
    return short


def _without_parameters(name: str) -> str:
    template, found, _ = name.rpartition(">(")
    return f"{template}>(…)" if found and template.count("<") == template.count(">") + 1 else name


def _split(name: str, width: int) -> _Parts:
    qualified = bare_name(name).rpartition(" ")[2]
    head = qualified.rpartition("::")[2] or name
    if len(head) > width * 2 // 3:
        # Generated names, such as a BLAS library's, put their settings between underscores.
        first, *pieces = name[max(name.find(head), 0) :].split("_")
        words = [piece[: width // 2] for piece in pieces if piece]
        return _Parts(name, first[: width // 2], words, "", len(words))
    rest = name.replace("(anonymous namespace)::", "").partition(head)[2]
    words = [word.rpartition("::")[2] for word in _WORD.findall(rest)]
    in_template = len(_WORD.findall(rest[: rest.rfind(">(") + 1] or rest)) if rest.startswith("<") else 0
    return _Parts(
        name, head, [*words, *qualified.split("::")[:-1]], "<>" if in_template else "()", in_template
    )


def _telling_places(family: list[_Parts]) -> dict[str, set[int]]:
    """For each name, the indices of the words that tell it from the rest of its family."""
    telling: dict[str, set[int]] = {parts.name: set() for parts in family}
    unsplit = [(family, 0)]
    while unsplit:
        group, place = unsplit.pop()
        branches: dict[str, list[_Parts]] = defaultdict(list)
        for parts in group:
            if place < len(parts.words):
                branches[parts.words[place]].append(parts)
        for branch in branches.values():
            if len(branch) < len(group):
                for parts in branch:
                    telling[parts.name].add(place)
            if len(branch) > 1:
                unsplit.append((branch, place + 1))
    return telling


def _join(parts: _Parts, telling: set[int], width: int) -> str:
    """The telling words, and as many of the first words as there is room for."""
    kept = set(telling)
    shown = {parts.words[place] for place in kept}
    room = width - len(parts.head) - 3 - sum(len(parts.words[place]) + 2 for place in kept)
    for place, word in enumerate(parts.words[: parts.optional]):
        if word not in shown and not _FILLER.fullmatch(word):
            room -= len(word) + 2
            if room < 0:
                break
            kept.add(place)
            shown.add(word)
    words = [parts.words[place] for place in sorted(kept)]
    if not parts.brackets:
        return "_".join([parts.head, *words]) + "…"
    return f"{parts.head}{parts.brackets[0]}{', '.join(words)}…{parts.brackets[1]}"
