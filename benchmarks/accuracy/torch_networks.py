"""The networks of the PyTorch cases: deep, so that noise grows, and narrow, so that runs are small."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_kernels import Add, RMSNorm, Swish

VOCABULARY = 96
HEAD = 16


class Attend(nn.Module):
    """Attention without its projections."""

    def __init__(self, causal: bool) -> None:
        super().__init__()
        self.causal, self.scale, self.eager = causal, HEAD**-0.5, False

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        causal = self.causal and q.shape[2] > 1
        if not self.eager:
            return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, scale=self.scale)
        scores = q @ k.mT * self.scale
        if causal:
            scores = scores + torch.full_like(scores[0, 0], -torch.inf).triu(1)
        return scores.softmax(-1, dtype=torch.float32).to(v.dtype) @ v


class Rotary(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        angles = (torch.arange(32.0)[:, None] * 10000 ** -torch.arange(0, 1, 2 / HEAD)).repeat(1, 2)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())
        self.interleaved = False

    def forward(self, x: Tensor, start: int) -> Tensor:
        first, second = (x[..., ::2], x[..., 1::2]) if self.interleaved else x.chunk(2, -1)
        positions = slice(start, start + x.shape[2])
        return x * self.cos[positions] + torch.cat([-second, first], -1) * self.sin[positions]


class Attention(nn.Module):
    def __init__(self, width: int, causal: bool = True, rotary: bool = False) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(width, 3 * width, not rotary), nn.Linear(width, width, not rotary)
        self.rotary = Rotary() if rotary else None
        self.attend = Attend(causal)
        self.cache: list[Tensor] | None = None

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, -1, HEAD)).permute(2, 0, 3, 1, 4)
        if self.rotary:
            start = self.cache[0].shape[2] if self.cache else 0
            q, k = self.rotary(q, start), self.rotary(k, start)
        if self.cache:
            k, v = torch.cat([self.cache[0], k], 2), torch.cat([self.cache[1], v], 2)
        if self.cache is not None:
            self.cache = [k, v]
        return self.out(self.attend(q, k, v).transpose(1, 2).flatten(2))


class GatedMlp(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.gate, self.up = nn.Linear(width, inner, False), nn.Linear(width, inner, False)
        self.act, self.down = nn.SiLU(), nn.Linear(inner, width, False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(self.act(self.gate(x)) * self.up(x))


class Mlp(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up, self.act, self.down = nn.Linear(width, 2 * width), Swish(), nn.Linear(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(self.act(self.up(x)))


class Router(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.normalised = True

    def forward(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        weights, experts = logits.softmax(-1, dtype=torch.float32).topk(2)
        if self.normalised:
            weights = weights / weights.sum(-1, keepdim=True)
        return weights.to(logits.dtype), experts


class Experts(nn.Module):
    """Rounding can send a token to another expert, and the experts' shapes then differ between runs."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.router = nn.Linear(width, 4, False), Router()
        self.experts = nn.ModuleList(GatedMlp(width, width) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, 1)
        weights, chosen = self.router(self.gate(rows))
        out = torch.zeros_like(rows)
        for number, expert in enumerate(self.experts):
            row, rank = torch.where(chosen == number)
            out.index_add_(0, row, expert(rows[row]) * weights[row, rank, None])
        return out.view_as(x)


class Layer(nn.Module):
    def __init__(
        self, width: int, norm: Callable[[int], nn.Module], mixer: nn.Module, mlp: nn.Module
    ) -> None:
        super().__init__()
        self.norm1, self.mixer, self.norm2, self.mlp = norm(width), mixer, norm(width), mlp
        self.add = Add()

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.mixer(self.norm1(x))
        return self.add(x, self.mlp(self.norm2(x)))


class Network(nn.Module):
    def __init__(self, embed: nn.Module, layers: list[nn.Module], *head: nn.Module) -> None:
        super().__init__()
        self.embed, self.layers, self.head = embed, nn.ModuleList(layers), nn.Sequential(*head)

    def forward(self, x: Tensor) -> Tensor:
        x = self.embed(x)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


class Positioned(nn.Module):
    """Embeds tokens, or an image's patches, and adds their positions."""

    def __init__(self, content: nn.Module, width: int) -> None:
        super().__init__()
        self.content, self.positions = content, nn.Parameter(torch.randn(16, width) / 2)

    def forward(self, x: Tensor) -> Tensor:
        x = self.content(x)
        return (x.flatten(2).mT.contiguous() if x.dim() == 4 else x) + self.positions


class Recurrent(nn.LSTM):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)[0]


class ConvBlock(nn.Module):
    def __init__(self, channels: int, norm: Callable[[int], nn.Module], act: nn.Module) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(channels, channels, 3, padding=1, bias=False) for _ in range(2))
        self.norm1, self.norm2 = norm(channels), norm(channels)
        self.act1, self.add, self.act2 = Swish(), Add(), act

    def forward(self, x: Tensor) -> Tensor:
        branch = self.act1(self.norm1(self.conv1(x)))
        return self.act2(self.add(x, self.norm2(self.conv2(branch))))


class UNet(nn.Module):
    def __init__(self, depth: int, channels: int = 16) -> None:
        super().__init__()
        self.embed, self.head = nn.Conv2d(3, channels, 3, padding=1), nn.Conv2d(channels, 3, 1)
        self.layers = nn.ModuleList(
            ConvBlock(channels, lambda count: nn.GroupNorm(4, count), nn.SiLU()) for _ in range(depth)
        )
        self.merges = nn.ModuleList(nn.Conv2d(2 * channels, channels, 1) for _ in range(depth // 2))

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.embed(x), []
        for layer in self.layers[: len(self.merges)]:
            skips.append(layer(x))
            x = functional.max_pool2d(skips[-1], 2)
        for layer, merge in zip(self.layers[len(self.merges) :], self.merges, strict=True):
            x = layer(merge(torch.cat([functional.interpolate(x, scale_factor=2), skips.pop()], 1)))
        return self.head(x)


def llama(depth: int, mlp: Callable[[int], nn.Module] = lambda width: GatedMlp(width, 2 * width)) -> Network:
    layers = [Layer(64, RMSNorm, Attention(64, rotary=True), mlp(64)) for _ in range(depth)]
    return Network(nn.Embedding(VOCABULARY, 64), layers, RMSNorm(64), nn.Linear(64, VOCABULARY, False))


def mixture(depth: int) -> Network:
    return llama(depth, Experts)


def gpt2(depth: int, width: int = 32) -> Network:
    """Narrower than the others, since AdamW writes about ten arrays for each parameter."""
    layers = [Layer(width, nn.LayerNorm, Attention(width), Mlp(width)) for _ in range(depth)]
    embed = Positioned(nn.Embedding(VOCABULARY, width), width)
    return Network(embed, layers, nn.LayerNorm(width), nn.Linear(width, VOCABULARY))


def vit(depth: int) -> Network:
    layers = [Layer(64, nn.LayerNorm, Attention(64, causal=False), Mlp(64)) for _ in range(depth)]
    return Network(Positioned(nn.Conv2d(3, 64, 4, 4), 64), layers, nn.LayerNorm(64), nn.Linear(64, 16))


def lstm(depth: int) -> Network:
    layers = [Layer(64, nn.LayerNorm, Recurrent(64, 64, batch_first=True), Mlp(64)) for _ in range(depth)]
    return Network(nn.Embedding(VOCABULARY, 64), layers, nn.LayerNorm(64), nn.Linear(64, VOCABULARY))


def resnet(depth: int) -> Network:
    stem = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1, bias=False), nn.BatchNorm2d(16), nn.MaxPool2d(3, 2, 1))
    layers = [ConvBlock(16, nn.BatchNorm2d, nn.ReLU(inplace=True)) for _ in range(depth)]
    return Network(stem, layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10))
