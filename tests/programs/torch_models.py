"""A tiny Llama, put to several uses. Usage: torch_models.py SCENARIO [bad]. It prints a sum, bit for bit."""

import sys

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import LlamaConfig, LlamaForCausalLM

BAD = "bad" in sys.argv[2:]
WIDTH = 32


def llama(dtype=torch.bfloat16, layers=3):
    config = LlamaConfig(
        vocab_size=40,
        hidden_size=WIDTH,
        intermediate_size=48,
        num_hidden_layers=layers,
        num_attention_heads=2,
        num_key_value_heads=2,
        eos_token_id=None,
    )
    return LlamaForCausalLM(config).to("cuda", dtype).eval(), torch.randint(40, (2, 8)).cuda()


@torch.no_grad()
def overflow():
    """If bad, the product in layer 2's MLP overflows."""
    model, tokens = llama(torch.float16)
    mlp = model.model.layers[2].mlp
    mlp.up_proj.weight.mul_(10000 if BAD else 1)
    mlp.gate_proj.weight.mul_(10000 if BAD else 1)
    return model(tokens).logits


@torch.no_grad()
def triton_norm():
    """If bad, layer 1's first norm leaves out its last 4 lanes."""
    import triton
    import triton.language as tl

    @triton.jit
    def rms_norm(out, x, weight, counted, width: tl.constexpr):
        lanes = tl.arange(0, width)
        values = tl.load(x + tl.program_id(0) * width + lanes).to(tl.float32)
        scale = tl.rsqrt(tl.sum(tl.where(lanes < counted, values * values, 0.0)) / width + 1e-6)
        tl.store(out + tl.program_id(0) * width + lanes, values * scale * tl.load(weight + lanes))

    def forward(x):
        out = torch.empty_like(x)
        rms_norm[(x.numel() // WIDTH,)](out, x, norm.weight, WIDTH - 4 * BAD, WIDTH)
        return out

    model, tokens = llama(layers=2)
    norm = model.model.layers[1].input_layernorm
    norm.forward = forward
    return model(tokens).logits


@torch.no_grad()
def compiled():
    model, tokens = llama(layers=1)
    return torch.compile(model)(tokens).logits


def generate():
    model, tokens = llama(layers=1)
    mask = torch.ones_like(tokens)
    mask[0, :2] = 0
    return model.generate(tokens, attention_mask=mask, max_new_tokens=3, do_sample=True, top_k=5)


def train():
    """The first step overflows, as a gradient scaler's first steps do, and is skipped."""
    model, tokens = llama(torch.float32, layers=1)
    optimizer, scaler = (
        torch.optim.AdamW(model.train().parameters()),
        torch.amp.GradScaler(init_scale=2.0**24, backoff_factor=2.0**-14),
    )
    for _ in range(2):
        with torch.autocast("cuda", torch.float16), sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
            loss = model(tokens, labels=tokens).loss
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    return loss


@torch.no_grad()
def serve():
    """Runs the model for each line of input."""
    model, tokens = llama(layers=1)
    logits = model(tokens).logits.cpu()
    print("ready", flush=True)
    for _ in sys.stdin:
        logits = model(tokens).logits.cpu()
        print("done", flush=True)
    return logits


torch.manual_seed(0)
print(globals()[sys.argv[1]]().detach().cpu().double().sum().item().hex())
