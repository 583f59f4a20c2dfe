"""Sets a compiler's trials aside. What they leave in a pool is no more than garbage to the program."""

from collections import deque

from hiptrace.compare.evidence.records import MEANINGLESS
from hiptrace.compare.evidence.scanning import changed_spans
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.evidence.tally import Tally
from hiptrace.model.ops import OpKind
from hiptrace.store.queries.ops import numbers_at_sites


class Trials:
    def __init__(self, scene: Scene, tally: Tally) -> None:
        self._scene, self._tally = scene, tally
        self._waiting = [
            deque(n for n in numbers_at_sites(side.process, side.trial_sites) if n >= side.first_op)
            for side in scene.sides
        ]

    def set_aside(self, run: int, until: int) -> None:
        """Those of one run up to that op."""
        scene, side, waiting = self._scene, self._scene.sides[run], self._waiting[run]
        while waiting and waiting[0] <= until:
            if op := side.process.op(waiting.popleft()):
                self._tally.launches[run] += op.site.kind is OpKind.LAUNCH
                scene.extra[run].add(op.number)
                for operand in op.operands:
                    spans = changed_spans(side, operand, 0, operand.size)
                    scene.ledger.lay_alone(run, operand, spans, MEANINGLESS)
