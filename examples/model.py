"""A small transformer with random weights, for docs/guides/pytorch.md. It prints its loss."""

import argparse

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH, HEADS, LAYERS, TOKENS, VOCABULARY = 64, 2, 4, 16, 50

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fused", action="store_true", help="use fused kernels for attention and the norms")
parser.add_argument("--plant-bug", action="store_true", help="give one norm the wrong epsilon")
parser.add_argument(
    "--plant-overflow", action="store_true", help="use float16, with large weights in a layer"
)
options = parser.parse_args()


class Norm(nn.Module):
    epsilon = 1e-6

    def forward(self, x: Tensor) -> Tensor:
        if options.fused:
            return functional.rms_norm(x, [WIDTH], eps=self.epsilon)
        wide = x.float()
        return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + self.epsilon)).to(x.dtype)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        if options.fused:
            mixed = functional.scaled_dot_product_attention(q, k, v)
        else:
            mixed = (q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v
        return self.out(mixed.transpose(1, 2).flatten(2))


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm, self.attention, self.mlp_norm = Norm(), Attention(), Norm()
        self.up, self.down = nn.Linear(WIDTH, WIDTH, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x))
        return x + self.down(functional.silu(self.up(self.mlp_norm(x))))


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


torch.manual_seed(0)
model, tokens = Model().requires_grad_(False), torch.randint(VOCABULARY, (2, TOKENS))
if options.plant_bug:
    model.layers[2].mlp_norm.epsilon = 0.1
if options.plant_overflow:
    model.layers[2].attention.qkv.weight.mul_(200)
model.to("cuda", torch.float16 if options.plant_overflow else torch.bfloat16)
logits = model(tokens.cuda()).cpu()
print(f"loss {functional.cross_entropy(logits.float().mT, tokens):.4f}")
