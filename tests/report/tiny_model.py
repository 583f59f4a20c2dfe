"""Small runs of models, as PyTorch would make them."""

import numpy as np
from synthetic import SyntheticRun

from hiptrace.model.ops import Frame
from hiptrace.model.scopes import Phase, Scope
from hiptrace.model.tensors import Use

SHAPE, WRONG = (2, 3, 4), (1, 2, 0)
ELEMENTWISE = "void at::native::vectorized_elementwise_kernel<4>(int, char*, char*)"
PACKAGES = "/venv/lib/python3.12/site-packages"
PYTHON = [
    Frame(None, 0, "linear", f"{PACKAGES}/torch/nn/functional.py", 12),
    Frame(None, 0, "forward", f"{PACKAGES}/transformers/modeling_llama.py", 155),
    Frame(None, 0, "_call_impl", f"{PACKAGES}/torch/nn/modules/module.py", 1790),
    Frame(None, 0, "inner", "/usr/lib/python3.12/contextlib.py", 81),
    Frame(None, 0, "<module>", "train.py", 88),
]
BLAS = [
    Frame("/opt/rocm/lib/librocblas.so.4", 64, None, None, None),
    Frame(f"{PACKAGES}/torch/lib/libtorch_hip.so", 64, None, None, None, "rocblas_sgemm"),
]


def write_model(path, wrong=None, *, in_phase=Phase.FORWARD, layer_name="model.layers", **options):
    """`wrong` replaces one element in layer 2's scaling, whose output is transposed in memory."""
    with SyntheticRun(path, **options) as run:

        def tensor():
            """Its block has padding, as the caching allocator's do."""
            block = run.allocate(32, kind="tensor")
            block.values[24:] = np.nan
            return block

        x = run.upload(np.arange(1, 25, dtype=np.float32))
        for layer in (0, 2, 20):
            product, scaled = tensor(), tensor()
            with run.within(
                Scope(("aten::linear", "aten::mm"), f"{layer_name}.{layer}.mlp.up", Phase.FORWARD)
            ):
                operands = (
                    product.tensor((6, 4), use=Use.OUTPUT),
                    x.tensor((6, 4), use=Use.INPUT, name="mat2"),
                )
                with run.launch("Cijk_Ailk", *operands, stack=BLAS + PYTHON):
                    product.values[:24] = x.values[:24] + 1
            with run.within(Scope(("aten::mul",), f"{layer_name}.{layer}.mlp", in_phase)):
                out = scaled.tensor(SHAPE, strides=(12, 1, 3), use=Use.OUTPUT, name="out")
                given = product.tensor(SHAPE, use=Use.INPUT, name="self")
                with run.launch(ELEMENTWISE, 24, out, given, stack=PYTHON):
                    values = scaled.values[:24].reshape(2, 4, 3).transpose(0, 2, 1)
                    values[:] = 2 * product.values[:24].reshape(SHAPE)
                    if wrong is not None and layer == 2:
                        values[WRONG] = wrong
            x = scaled
        with run.launch("own_kernel(float*)", x):
            x.values[:24] -= 1
        run.download(x, 24)
    return path


def write_layers(
    path, *, rebuilt=False, fault=1, elements=4096, download_after=12, quantised=False, **options
):
    """12 layers. If `rebuilt`, each rounds otherwise. The 9th scales its output by `fault`."""
    random = np.random.default_rng(0)
    with SyntheticRun(path, **options) as run:
        x = run.upload(random.uniform(1, 2, elements).astype(np.float32))
        for layer in range(1, 13):
            out = run.upload(np.zeros(elements, np.float32))
            with run.launch("layer(float*, float const*)", out, x, code_hash="ab"[rebuilt or fault != 1]):
                rounding = random.normal(1, 4e-6 * rebuilt, elements)
                out.values[:] = x.values * rounding * (fault if layer == 9 else 1)
            x = out
            if layer == download_after:
                run.download(x)
        if quantised:
            levels = run.upload(np.zeros(elements, np.int32))
            with run.launch("quantise(int*, float const*)", levels, x):
                levels.values[:] = 1000 * x.values
            run.download(levels)
    return path


def write_attention(path, *, fused, fault=1):
    """One operator, or four that do the same job with other rounding. Then a projection."""
    operators = ["scaled_dot_product_attention"] if fused else ["bmm", "mul", "softmax", "matmul"]
    given = np.random.default_rng(0).uniform(1, 2, 256).astype(np.float32)
    with SyntheticRun(path) as run:

        def apply(operator, module, source, function):
            out = run.allocate(256, kind="tensor")
            with run.within(Scope((f"aten::{operator}",), module, Phase.FORWARD)):
                operands = out.tensor(use=Use.OUTPUT), source.tensor(use=Use.INPUT)
                with run.launch(f"{operator}_kernel", *operands):
                    out.values[:] = function(source.values)
            return out

        x = run.upload(given)
        for operator in operators:
            factor = 81 if fused else 3 * (fault if operator == "mul" else 1)
            x = apply(
                operator, "model.attention", x, lambda values, factor=factor: values * np.float32(factor)
            )
        run.download(apply("linear", "model.out", x, lambda values: values + 1))
    return path
