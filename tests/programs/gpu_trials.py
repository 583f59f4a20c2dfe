"""Models as they change in an upgrade. Usage: gpu_trials.py NAME 0|1, where 1 is the changed variant."""

import sys

import torch

CHANGED = bool(int(sys.argv[2]))


def llama(layers=4, hidden=512, dtype=torch.bfloat16, attention="sdpa"):
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=4096,
        hidden_size=hidden,
        intermediate_size=hidden * 11 // 4,
        num_hidden_layers=layers,
        num_attention_heads=hidden // 64,
        num_key_value_heads=hidden // 128,
        attn_implementation=attention,
    )
    with torch.device("cuda"):
        return LlamaForCausalLM(config).to(dtype).eval(), torch.randint(config.vocab_size, (8, 96))


@torch.no_grad()
def logits(model, tokens, rows=None):
    print("logits", model(tokens).logits[:rows].float().cpu().double().abs().sum().item())


def attention_backend():
    """SDPA against eager attention."""
    logits(*llama(attention="eager" if CHANGED else "sdpa"))


def slight_fault():
    """The same, and one norm is 2% off, which is no more than the noise that reaches it."""
    model, tokens = llama(layers=12, attention="eager" if CHANGED else "sdpa")
    norm = model.model.layers[9].input_layernorm
    plain, gain = norm.forward, 1.02 if CHANGED else 1.0
    norm.forward = lambda x: plain(x) * gain
    logits(model, tokens)


def compiled():
    """Eager against torch.compile."""
    model, tokens = llama(layers=2)
    logits(torch.compile(model) if CHANGED else model, tokens)


def use_triton_norms(model, faulty_layer):
    import triton
    import triton.language as tl

    @triton.jit
    def rms_norm(out, x, w, width, counted, BLOCK: tl.constexpr):
        lanes = tl.arange(0, BLOCK)
        at = tl.program_id(0) * width + lanes
        v = tl.load(x + at).to(tl.float32)
        square = tl.where(lanes < counted, v * v, 0.0)
        tl.store(out + at, v * tl.rsqrt(tl.sum(square) / width + 1e-6) * tl.load(w + lanes).to(tl.float32))

    def use(module, lost):
        def forward(x):
            x, width = x.contiguous(), x.shape[-1]
            out = torch.empty_like(x)
            launch = rms_norm[(x.numel() // width,)]
            launch(out, x, module.weight, width, width - lost, BLOCK=width, num_warps=8 if CHANGED else 2)
            return out

        module.forward = forward

    for index, layer in enumerate(model.model.layers):
        use(layer.input_layernorm, 64 if index == faulty_layer else 0)
        use(layer.post_attention_layernorm, 0)


def upgrade(faulty_layer=None):
    """Another BLAS library and other warp counts."""
    model, tokens = llama(layers=12)
    torch.backends.cuda.preferred_blas_library("cublaslt" if CHANGED else "cublas")
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = not CHANGED
    use_triton_norms(model, faulty_layer)
    logits(model, tokens)


def upgrade_and_fault():
    """The same, and layer 9's first norm drops its last 64 lanes, which puts it 7% off."""
    upgrade(9 if CHANGED else None)


def tf32():
    """float32 products against TF32."""
    model, tokens = llama(dtype=torch.float32)
    torch.backends.cuda.matmul.allow_tf32 = CHANGED
    logits(model, tokens)


def batch_size():
    """Row 0 alone against row 0 in a batch of 8."""
    model, tokens = llama(hidden=2048, layers=2)
    logits(model, tokens[:, :8] if CHANGED else tokens[:1, :8], rows=1)


def resnet():
    """Training with autotuned convolutions. The variant halves one activation's negative side at step 2."""
    import torchvision

    torch.backends.cudnn.benchmark = True
    model = torchvision.models.resnet18().cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    x, y = torch.randn(16, 3, 64, 64, device="cuda"), torch.randint(1000, (16,), device="cuda")
    slopes = iter([1.0, 1.0, 0.5 if CHANGED else 1.0])
    model.layer3[0].conv1.register_forward_hook(
        lambda _module, _inputs, output: torch.nn.functional.leaky_relu(output, next(slopes))
    )
    for _ in range(3):
        loss = torch.nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print(loss.item())


torch.manual_seed(0)
globals()[sys.argv[1]]()
