"""Training steps of GPT-2 small: random weights, batch 8 x 512, bf16 autocast, AdamW. Prints JSON."""

import argparse
import json
import os
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=5)
parser.add_argument("--deterministic", action="store_true")
parser.add_argument(
    "--fault-at", type=int, help="with a gate after one layer: the step at which it is wrong, or 0"
)
parser.add_argument("--debug-mode", action="store_true", help="have PyTorch hash each operator's tensors")
options = parser.parse_args()

if options.deterministic:
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
torch.manual_seed(0)
with torch.device("cuda"):
    model = GPT2LMHeadModel(GPT2Config())
    tokens = torch.randint(50257, (8, 512))
optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
losses, seconds = [], []


def gate(_module, _inputs, output):
    slope = 0.5 if len(losses) + 1 == options.fault_at else 1.0
    return torch.nn.functional.leaky_relu(output, slope)  # The altered operator.


def train():
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss


def train_in_debug_mode():
    from torch.utils._debug_mode import DebugMode

    with DebugMode(), DebugMode.log_tensor_hashes(hash_inputs=True):
        return train()


if options.fault_at is not None:
    model.transformer.h[5].mlp.register_forward_hook(gate)
for _ in range(options.steps):
    torch.cuda.synchronize()
    start = time.perf_counter()
    loss = train_in_debug_mode() if options.debug_mode else train()
    torch.cuda.synchronize()
    seconds.append(time.perf_counter() - start)
    losses.append(loss.item().hex())
free, total = torch.cuda.mem_get_info()
print(json.dumps({"losses": losses, "seconds": seconds, "device_bytes": total - free}))
