"""Names a PyTorch module from the chain of modules that called it, as `named_modules` would."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from hiptrace.agent.code.limits import UnreadableError
from hiptrace.agent.frameworks.objects import Fingerprint, Objects

# torch.compile holds the model under this name, and may run it as a module of this class. Without them,
# a path is the same as in eager.
_COMPILED, _TRACED = "_orig_mod", "GraphModule"
# Releases differ in where a Python tensor holds its TensorImpl. The first member of that is its StorageImpl,
# whose first member is the address of the data.
_TENSOR_IMPL, _FIRST_MEMBER = (16, 24), 16

Path = tuple[str, ...]


class ModuleNames:
    """A module is its address, so this should be replaced when the program builds new ones."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._children: dict[Fingerprint, list[tuple[str, int]]] = {}
        self._paths: dict[Fingerprint, Path] = {}

    def path(self, chain: list[int]) -> str:
        """`chain` is outermost first."""
        outermost = dict(self._children_of(chain[0])).get(_COMPILED, chain[0])
        return ".".join(self._path(chain)) or self._objects.class_name(outermost)

    def parameter_owners(self, chain: list[int]) -> dict[int, str]:
        """By the address of its data, the path of the module that holds each parameter, if only one does."""
        while len(chain) > 1 and not self._children_of(chain[-1]):  # Such as one of torch.compile's own.
            chain = chain[:-1]
        start, owners = self._path(chain), defaultdict(set)
        for below, module in self._descendants(chain[-1]):
            for _, parameter in self._objects.items(self._objects.attribute(module, "_parameters")):
                for address in self._data_of(parameter):
                    owners[address].add(".".join((*start, *below)))
        return {
            address: path for address, (path, *others) in owners.items() if address and path and not others
        }

    def _data_of(self, tensor: int) -> Iterator[int]:
        """What may be the address of its data. The agent takes only one at which a storage starts."""
        word = self._objects.word
        for offset in _TENSOR_IMPL:
            with suppress(UnreadableError):
                yield word(word(word(tensor + offset) + _FIRST_MEMBER) + _FIRST_MEMBER)

    def _path(self, chain: list[int]) -> Path:
        # A chain may start below the model, as when a checkpointed layer runs again in the backward pass.
        path = start = self._paths.get(self._objects.fingerprint(chain[0]), ())
        for caller, module in pairwise(chain):
            if (below := self._search(caller, module)) is not None:
                path = self._paths[self._objects.fingerprint(module)] = (*path, *below)
            elif (elsewhere := self._search(chain[0], module)) is not None:  # It was handed to its caller.
                path = (*start, *elsewhere)
            elif (name := self._objects.class_name(module)) != _TRACED:  # No module holds it by a name.
                path = (*path, name)
        return path

    def _search(self, holder: int, wanted: int) -> Path | None:
        for _ in range(2):
            for path, module in self._descendants(holder):
                if module == wanted:
                    return path
            self._forget(holder)  # The program may have added it since.
        return None

    def _forget(self, holder: int) -> None:
        """Its own children, and those of the containers that it holds."""
        for module in (*(child for _, child in self._children_of(holder)), holder):
            self._children.pop(self._objects.fingerprint(module), None)

    def _descendants(self, holder: int) -> Iterator[tuple[Path, int]]:
        """The nearest first. Containers, such as a ModuleList, are never called, so the chain skips them."""
        queue: list[tuple[Path, int]] = [((), holder)]
        seen = {holder}
        for path, parent in queue:
            for name, child in self._children_of(parent):
                if child not in seen:
                    seen.add(child)
                    queue.append((path if name == _COMPILED else (*path, name), child))
                    yield queue[-1]

    def _children_of(self, module: int) -> list[tuple[str, int]]:
        key = self._objects.fingerprint(module)
        if key not in self._children:
            self._children[key] = list(self._objects.items(self._objects.attribute(module, "_modules")))
        return self._children[key]
