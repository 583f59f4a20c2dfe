"""Objects like PyTorch's modules, for Pythons that have no PyTorch. Its arguments are libraries to load."""

import ctypes
import enum
import sys

_, plugin = map(ctypes.CDLL, sys.argv[1:])


class Name(str, enum.Enum):  # noqa: UP042
    HEAD = "head"


class Mixin:
    pass


class Module:
    def __init__(self, **children):
        self.training = True
        self.__dict__["_modules"] = children

    def __call__(self):
        return (lambda: self.forward())()  # This makes `self` a cell.

    def forward(self):
        plugin.plugin_step()
        for child in self._modules.values():
            for module in child._modules.values() if isinstance(child, Container) else [child]:
                module()


class Container(Module):
    pass


class Model(Mixin, Module):
    pass


class Optimizer:
    def step(self):
        plugin.plugin_step()


layers = Container(**{str(number): Module(mlp=Module()) for number in range(2)})
model = Model(layers=layers, größe=Module(), 层=Module())
model._modules[Name.HEAD] = Module()
model()
Optimizer().step()
