"""Which harmless changes and which faults each PyTorch model gets. It imports no PyTorch."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

KINDS = ("scale", "lanes", "element", "scale", "row", "nan")
KERNEL_FAULTS_ALONE = 2
SLIGHT_SCALES = (1.03, 1.07)  # Near the noise of half precision, where chance would put few faults.


@dataclass(frozen=True)
class Model:
    name: str
    depth: int
    changes: tuple[str, ...]
    """Each is harmless. `+` joins those that are made together."""
    kernels: dict[str, tuple[str, ...]]
    """For each kernel of torch_kernels.py, the modules of a layer that launch it, in order."""
    mistakes: dict[str, str]
    """For each of torch_program.MISTAKES that applies, the module of a layer that can make it."""
    passes: int = 1


@dataclass(frozen=True)
class Fault:
    label: str
    arguments: tuple[str, ...]
    module: str
    kernel: str | None = None
    occurrence: int | None = None
    """Of that kernel, from 1. Without a kernel, every call of the module is wrong."""


@dataclass(frozen=True)
class Variant:
    """The run that is compared with the model's plain one."""

    model: Model
    seed: int
    change: str = ""
    fault: Fault | None = None

    @property
    def label(self) -> str:
        change = self.change.replace(_UPGRADE, "upgrade")
        return "-".join(filter(None, [change, self.fault and self.fault.label])) or "rerun"

    @property
    def changes(self) -> list[str]:
        return self.change.split("+") if self.change else []

    @property
    def arguments(self) -> list[str]:
        """For torch_program.py."""
        model = [self.model.name, str(self.model.depth), f"--seed={self.seed}"]
        changes = [f"--change={change}" for change in self.changes]
        return [*model, *changes, *(self.fault.arguments if self.fault else ())]


_LLAMA = {"rms_norm": ("norm1", "norm2"), "residual_add": ("add",)}
_ENCODER = {"swish_forward": ("mlp.act",), "residual_add": ("add",)}
_CONVOLUTIONS = {"swish_forward": ("act1",), "residual_add": ("add",)}
_GPT2 = {"swish_backward": ("mlp.act",), **_ENCODER}
_UPGRADE = "efficient_attention+cublaslt+full_reductions+split_k+warps"

MODELS = (
    Model(
        "llama", 10,
        ("eager_attention", "math_attention", "cublaslt+full_reductions", _UPGRADE, "compile", "half_batch"),
        _LLAMA, {"interleaved": "mixer.rotary", "gelu": "mlp.act", "temperature": "mixer.attend"},
    ),
    Model(
        "generate", 6, ("eager_attention", "flash_attention+warps", _UPGRADE, "half_batch"),
        _LLAMA, {"temperature": "mixer.attend", "interleaved": "mixer.rotary"}, passes=3,
    ),
    Model(
        "experts", 6, ("eager_attention", "cublaslt+warps", _UPGRADE),
        _LLAMA, {"unnormalised": "mlp.router", "gelu": "mlp.experts.1.act"},
    ),
    Model(
        "vit", 12, ("eager_attention", "channels_last+autotune", _UPGRADE, "compile", "half_batch"),
        _ENCODER, {"epsilon": "norm2", "no_bias": "mlp.down", "other_mask": "mixer.attend"},
    ),
    Model(
        "lstm", 6, ("no_cudnn", "tf32", "cublaslt+split_k+warps", "half_batch"),
        _ENCODER, {"epsilon": "norm1", "no_bias": "mlp.up"},
    ),
    Model(
        "unet", 6, ("channels_last", "autotune+warps", "no_cudnn", "compile", "half_batch"),
        _CONVOLUTIONS, {"circular_padding": "conv2", "epsilon": "norm1", "gelu": "act2"},
    ),
    Model(
        "gpt2", 6, ("eager_attention", "fused_optimizer", "tf32", "cublaslt+split_k+warps+looped_optimizer"),
        _GPT2, {"epsilon": "norm1", "other_mask": "mixer.attend"}, passes=2,
    ),
    Model(
        "gpt2_autocast", 6, ("math_attention", f"{_UPGRADE}+fused_optimizer"),
        _GPT2, {"temperature": "mixer.attend"}, passes=2,
    ),
    Model(
        "resnet", 6, ("autotune", "channels_last", "tf32+warps", "no_cudnn+fused_optimizer"),
        {"swish_backward": ("act1",), **_CONVOLUTIONS}, {"circular_padding": "conv1", "epsilon": "norm2"},
        passes=2,
    ),
)  # fmt: skip


def launching_modules(model: Model, kernel: str) -> list[str]:
    """The module of each launch of that kernel, in order."""
    modules = [f"layers.{layer}.{name}" for layer in range(model.depth) for name in model.kernels[kernel]]
    if kernel == "rms_norm":
        modules.append("head.0")
    return (modules[::-1] if kernel == "swish_backward" else modules) * model.passes


def kernel_fault(model: Model, kernel: str, kind: str, chance: random.Random, scale: float = 0) -> Fault:
    modules = launching_modules(model, kernel)
    occurrence = chance.randint(1, len(modules))
    # A scale is 3% to 100% too large, evenly in the logarithm. An element is off by that many times
    # the largest of its neighbours.
    size = f"{scale or 1 + 0.03 ** chance.random():.3f}"
    arguments = ("--kernel-fault", kernel, str(occurrence), kind, size, f"{chance.uniform(0, 0.99):.3f}")
    label = f"{kernel}{occurrence}_{kind}{size if kind == 'scale' else ''}"
    return Fault(label, arguments, modules[occurrence - 1], kernel, occurrence)


def module_fault(model: Model, mistake: str, chance: random.Random) -> Fault:
    layer = chance.randrange(model.depth)
    module = f"layers.{layer}.{model.mistakes[mistake]}"
    return Fault(f"layer{layer}_{mistake}", ("--module-fault", module, mistake), module)


def variants(model: Model, seed: int) -> Iterator[Variant]:
    """A rerun, faults alone, each change alone and with a fault of either sort, and two slight faults."""
    chance = random.Random(f"{model.name} {seed}")
    kinds, kernels = cycle(chance.sample(KINDS, len(KINDS))), cycle(model.kernels)
    mistakes = cycle(model.mistakes)
    for change in ("", *model.changes):
        yield Variant(model, seed, change)
        for _ in range(1 if change else KERNEL_FAULTS_ALONE):
            yield Variant(model, seed, change, kernel_fault(model, next(kernels), next(kinds), chance))
        if change != "compile":  # It fuses modules, so no op would be the faulty module's own.
            yield Variant(model, seed, change, module_fault(model, next(mistakes), chance))
    for scale in SLIGHT_SCALES:
        yield Variant(
            model, seed, model.changes[0], kernel_fault(model, next(kernels), "scale", chance, scale)
        )
