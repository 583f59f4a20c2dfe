"""Tensors and operators for synthetic runs."""

import numpy as np

from hiptrace.model.scopes import Phase, Scope
from hiptrace.model.tensors import Use


class Framework:
    """Declares tensors and operators as PyTorch does."""

    def __init__(self, run, dtype=np.float32):
        self.run, self.dtype = run, dtype

    def empty(self, shape, *, strides=None, scratch=False):
        block = self.run.allocate(int(np.prod(shape)), self.dtype, kind="tensor", scratch=scratch)
        return block.tensor(shape, strides=strides)

    def random(self, seed, shape, size=1):
        values = size * np.random.default_rng(seed).standard_normal(shape)
        return self.run.upload(values.astype(self.dtype), self.empty(shape))

    def call(self, operator, module):
        return self.run.within(Scope((operator,), module, Phase.FORWARD))

    def kernel(self, name, function, out, use=Use.OUTPUT, **inputs):
        """out = function(*inputs), computed in float64. The inputs' keywords are the operator's arguments."""
        arguments = [self._as(out, use, None), *(self._as(x, Use.INPUT, key) for key, x in inputs.items())]
        with self.run.launch(f"{name}({', '.join(['void*'] * len(arguments))})", *arguments):
            array_of(out)[:] = function(*(array_of(x).astype(float) for x in inputs.values()))
        return out

    def operator(self, operator, module, function, shape, **inputs):
        """A call that launches one kernel."""
        with self.call(f"aten::{operator}", module):
            return self.kernel(f"{operator}_kernel", function, self.empty(shape), **inputs)

    def finish(self, x):
        """One more launch, which both runs have."""
        self.run.download(self.operator("tanh", "head", np.tanh, x.view.shape, input=x))

    def _as(self, tensor, use, name):
        use = Use.SCRATCH if tensor.view.use is Use.SCRATCH else use
        return tensor.tensor(tensor.view.shape, strides=tensor.view.strides, use=use, name=name)

    def workspace(self, shape):
        return self.empty(shape, scratch=True).tensor(shape, use=Use.SCRATCH)


def array_of(tensor):
    strides = [stride * tensor.dtype.itemsize for stride in tensor.view.strides]
    return np.ndarray(tensor.view.shape, tensor.dtype, tensor.bytes, strides=strides)
