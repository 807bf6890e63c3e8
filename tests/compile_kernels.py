"""Compile the kernels for NVIDIA GPUs without one, and print the shared memory that each needs.

With --all: every precision and several widths, for Ampere and Hopper.
"""

import sys
from itertools import product

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from bf_segment.tcn import triton_kernels as kernels
from bf_segment.tcn.triton_backend import tile_sizes

TYPES = {"tap_b": "*fp32", "mix_b": "*fp32", "partial": "*fp32", "seed": "*i64", "scale": "fp32"}
TYPES |= dict.fromkeys(["offsets", "bounds", "jobs"], "*i32")
TYPES |= dict.fromkeys(["taps", "layer", "below", "N", "size_class", "threshold"], "i32")
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def compile_for(capability, kernel, dtype, precision, channels, mix):
    weights = kernel is kernels.weight_gradients
    block = 128 // DTYPES[dtype].itemsize if weights else 64
    known = tile_sizes(channels, DTYPES[dtype]) | {
        "MIX": mix,
        "DROP": True,
        "BEGIN": True,
        "PRECISION": precision,
        "BLOCK": block,
    }
    constants = {name: known[name] for name in kernel.arg_names if name in known}
    signature = {name: "constexpr" if name in known else TYPES.get(name, f"*{dtype}") for name in kernel.arg_names}
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if kind.startswith("*")}
    options = {"num_warps": 8, "num_stages": 2} if weights else {"num_warps": 4, "num_stages": 3}
    compiled = triton.compile(
        ASTSource(kernel, signature, constants, aligned), GPUTarget("cuda", capability, 32), options
    )
    print(
        f"sm_{capability}",
        kernel.__name__,
        dtype,
        precision,
        channels,
        f"mix={mix}",
        compiled.metadata.shared,
        flush=True,
    )


if __name__ == "__main__":
    cases = [(90, ("bf16", "ieee"), 128, True), (80, ("fp32", "tf32"), 20, False)]
    if "--all" in sys.argv:
        precisions = [("bf16", "ieee"), ("fp16", "ieee"), ("fp32", "tf32"), ("fp32", "tf32x3"), ("fp32", "ieee")]
        cases = list(product([80, 90], precisions, [5, 128, 200], [True]))
    for capability, numbers, channels, mix in cases:
        for kernel in kernels.forward_layer, kernels.backward_layer, kernels.weight_gradients:
            compile_for(capability, kernel, *numbers, channels, mix)
