"""Runs one PyTorch model, with harmless changes and at most one fault. torch_cases.py makes its commands."""

import argparse
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import torch
import torch_kernels
import torch_networks as networks
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Optimizing = Callable[..., torch.optim.Optimizer]

ATTENTION_BACK_ENDS = {
    "math_attention": SDPBackend.MATH,
    "efficient_attention": SDPBackend.EFFICIENT_ATTENTION,
    "flash_attention": SDPBackend.FLASH_ATTENTION,
}
CHANGES = [
    *ATTENTION_BACK_ENDS,
    *("eager_attention", "cublaslt", "full_reductions", "split_k", "tf32", "warps", "autotune", "no_cudnn"),
    *("channels_last", "compile", "fused_optimizer", "looped_optimizer", "half_batch"),
]
# Each makes a module compute something else, in all its calls.
MISTAKES: dict[str, Callable[[nn.Module], None]] = {
    "epsilon": lambda norm: setattr(norm, "eps", 0.2),
    "no_bias": lambda linear: setattr(linear, "forward", partial(functional.linear, weight=linear.weight)),
    "gelu": lambda activation: setattr(activation, "forward", functional.gelu),
    "circular_padding": lambda convolution: setattr(convolution, "padding_mode", "circular"),
    "temperature": lambda attend: setattr(attend, "scale", 2 * attend.scale),
    "other_mask": lambda attend: setattr(attend, "causal", not attend.causal),
    "interleaved": lambda rotary: setattr(rotary, "interleaved", True),
    "unnormalised": lambda router: setattr(router, "normalised", False),
}


def split_product(linear: nn.Linear, x: Tensor) -> Tensor:
    """Rounds two partial sums, as tensor parallelism does. Libraries do not split products this small."""
    (x1, x2), (w1, w2) = x.chunk(2, -1), linear.weight.chunk(2, -1)
    return functional.linear(x1, w1, linear.bias) + functional.linear(x2, w2)


def tokens(length: int = 16) -> Tensor:
    return torch.randint(networks.VOCABULARY, (2, length))


def images(batch: int) -> Tensor:
    return torch.randn(batch, 3, 16, 16)


class Program:
    """`watch` is shown the model before it runs."""

    def __init__(self, arguments: list[str], watch: Callable[[nn.Module], object] = lambda _: None) -> None:
        self.options, self.watch = _parser().parse_args(arguments), watch
        self.changes, self.device = self.options.change, self.options.device

    def run(self) -> Tensor:
        torch.manual_seed(self.options.seed)
        self._configure_libraries()
        torch_kernels.rebuild(4 if "warps" in self.changes else 1, self.options.kernel_fault)
        back_ends = [ATTENTION_BACK_ENDS[change] for change in self.changes if change in ATTENTION_BACK_ENDS]
        with sdpa_kernel(back_ends) if back_ends else nullcontext():
            return MODELS[self.options.model](self, self.options.depth).cpu()

    @torch.no_grad()
    def infer(self, model: nn.Module, dtype: torch.dtype, x: Tensor) -> Tensor:
        model, x = self._prepare(model.eval(), dtype, x)
        return model(x)

    @torch.no_grad()
    def generate(self, model: nn.Module, dtype: torch.dtype, prompt: Tensor) -> Tensor:
        """Greedy decoding. Each token goes through the host, as in a server."""
        for layer in model.layers:
            layer.mixer.cache = []
        model, fed = self._prepare(model.eval(), dtype, prompt)
        logits = []
        for _ in range(3):
            logits.append(model(fed))
            fed = torch.tensor(logits[-1][:, -1:].argmax(-1).tolist(), device=self.device)
        return torch.cat(logits, 1)

    def train(
        self, model: nn.Module, x: Tensor, labels: Tensor, method: Optimizing, mixed: bool = False
    ) -> Tensor:
        model, x = self._prepare(model, torch.float32, x)
        labels, fused = labels.to(self.device).flatten(), "fused_optimizer" in self.changes
        foreach = not fused and "looped_optimizer" not in self.changes
        optimizer, losses = method(model.parameters(), fused=fused, foreach=foreach), []
        for _ in range(2):
            with torch.autocast(self.device, torch.bfloat16, enabled=mixed):
                loss = functional.cross_entropy(model(x).flatten(0, -2), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        # The first weights show a fault in the last backward pass, which no loss does.
        return torch.cat([torch.stack(losses), next(model.embed.parameters()).detach().flatten()])

    def _configure_libraries(self) -> None:
        matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
        matmul.allow_tf32 = cudnn.allow_tf32 = "tf32" in self.changes
        matmul.allow_bf16_reduced_precision_reduction = "full_reductions" not in self.changes
        matmul.allow_fp16_reduced_precision_reduction = "full_reductions" not in self.changes
        cudnn.benchmark, cudnn.enabled = "autotune" in self.changes, "no_cudnn" not in self.changes
        if self.device == "cuda":
            torch.backends.cuda.preferred_blas_library("cublaslt" if "cublaslt" in self.changes else "cublas")

    def _prepare(self, model: nn.Module, dtype: torch.dtype, x: Tensor) -> tuple[nn.Module, Tensor]:
        """Puts a model and its input on the device, with the changes and the fault."""
        model.to(self.device, dtype)
        x = x[: len(x) // 2] if "half_batch" in self.changes else x
        x = x.to(self.device, dtype if x.is_floating_point() else None)
        if "channels_last" in self.changes:
            model.to(memory_format=torch.channels_last)
            x = x.contiguous(memory_format=torch.channels_last)
        for module in model.modules():
            if isinstance(module, networks.Attend):
                module.eager = "eager_attention" in self.changes
            if isinstance(module, nn.Linear) and "split_k" in self.changes:
                module.forward = partial(split_product, module)
        if self.options.module_fault:
            path, mistake = self.options.module_fault
            MISTAKES[mistake](model.get_submodule(path))
        self.watch(model)
        return torch.compile(model) if "compile" in self.changes else model, x


def train_gpt2(program: Program, depth: int, mixed: bool) -> Tensor:
    return program.train(networks.gpt2(depth), tokens(), tokens(), torch.optim.AdamW, mixed)


def train_resnet(program: Program, depth: int) -> Tensor:
    method = partial(torch.optim.SGD, lr=0.02, momentum=0.9)
    return program.train(networks.resnet(depth), images(4), torch.randint(10, (4,)), method)


MODELS: dict[str, Callable[[Program, int], Tensor]] = {
    "llama": lambda program, depth: program.infer(networks.llama(depth), torch.bfloat16, tokens()),
    "generate": lambda program, depth: program.generate(networks.llama(depth), torch.float16, tokens(8)),
    "experts": lambda program, depth: program.infer(networks.mixture(depth), torch.bfloat16, tokens()),
    "vit": lambda program, depth: program.infer(networks.vit(depth), torch.float16, images(2)),
    "lstm": lambda program, depth: program.infer(networks.lstm(depth), torch.float32, tokens(6)),
    "unet": lambda program, depth: program.infer(networks.UNet(depth), torch.float16, images(2)),
    "gpt2": partial(train_gpt2, mixed=False),
    "gpt2_autocast": partial(train_gpt2, mixed=True),
    "resnet": train_resnet,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("depth", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--change", action="append", default=[], choices=CHANGES)
    parser.add_argument("--kernel-fault", nargs=5, metavar=("KERNEL", "OCCURRENCE", "KIND", "SIZE", "WHERE"))
    parser.add_argument("--module-fault", nargs=2, metavar=("MODULE", "MISTAKE"))
    parser.add_argument("--device", default="cuda", help="cpu needs TRITON_INTERPRET=1")
    return parser


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(Program(sys.argv[1:]).run().double().abs().sum().item())
