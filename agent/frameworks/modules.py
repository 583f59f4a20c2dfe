"""Names a PyTorch module from the chain of modules that called it, as `named_modules` would."""

from collections.abc import Iterator
from itertools import pairwise

from hiptrace.agent.frameworks.objects import Objects

_COMPILED = "_orig_mod"  # torch.compile's wrapper adds this name. Without it, a path is the same as in eager.

Path = tuple[str, ...]


class ModuleNames:
    """It knows modules by their addresses, so it must be replaced when the program builds new ones."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._children: dict[int, list[tuple[str, int]]] = {}
        self._paths: dict[int, Path] = {}

    def path(self, chain: list[int]) -> str:
        """`chain` is outermost first."""
        # A chain may start below the model, as when a checkpointed layer runs again in the backward pass.
        path = self._paths.get(chain[0], ())
        outermost = chain[0]
        for caller, module in pairwise(chain):
            if (below := self._search(caller, module)) is not None:
                path = self._paths[module] = (*path, *below)
            elif (
                elsewhere := self._search(chain[0], module)
            ) is not None:  # It was handed down to its caller.
                path = self._paths[module] = (*self._paths.get(chain[0], ()), *elsewhere)
            else:  # No module holds it by a name.
                path = (*path, self._objects.class_name(module))
            outermost = outermost if path else module
        return ".".join(path) or self._objects.class_name(outermost)

    def _search(self, holder: int, wanted: int) -> Path | None:
        for _ in range(2):
            for path, module in self._descendants(holder):
                if module == wanted:
                    return tuple(name for name in path if name != _COMPILED)
            self._children.pop(holder, None)  # The program may have added it since.
        return None

    def _descendants(self, holder: int) -> Iterator[tuple[Path, int]]:
        """The nearest first. Containers, such as a ModuleList, are never called, so the chain skips them."""
        queue: list[tuple[Path, int]] = [((), holder)]
        seen = {holder}
        for path, parent in queue:
            if parent not in self._children:
                self._children[parent] = list(
                    self._objects.items(self._objects.attribute(parent, "_modules"))
                )
            for name, child in self._children[parent]:
                if child not in seen:
                    seen.add(child)
                    queue.append(((*path, name), child))
                    yield queue[-1]
