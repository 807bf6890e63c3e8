"""Compile the kernels for NVIDIA GPUs without one, and print the shared memory that each needs.

With --all: every precision and several widths, for Ampere and Hopper.
"""

import sys
from itertools import product

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from bf_segment.tcn import triton_junction, triton_kernels, triton_loss
from bf_segment.tcn.triton_backend import LAYER_LAUNCH, tile_sizes, weight_launch

INTEGERS = ["taps", "N", "threshold", "slabs", "tracks", "classes", "stage_stride", "row_stride", "delay_stride"]
FLOAT_ARRAYS = ["tap_b", "mix_b", "partial", "exit_w", "exit_b", "entry_w", "entry_b", "logits", "d_logits", "shares"]
TYPES = {"scale": "fp32", "smoothing": "fp32", "targets": "*i64"} | dict.fromkeys(INTEGERS, "i32")
TYPES |= dict.fromkeys(["offsets", "bounds", "jobs", "seed", "score_tracks", "starts"], "*i32")
TYPES |= dict.fromkeys([*FLOAT_ARRAYS, "weights", "totals"], "*fp32")
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def compile_for(capability, kernel, dtype, known):
    constants = {name: known[name] for name in kernel.arg_names if name in known}
    signature = {name: "constexpr" if name in known else TYPES.get(name, f"*{dtype}") for name in kernel.arg_names}
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if kind.startswith("*")}
    options = {name: known[name] for name in ("num_warps", "num_stages") if name in known} | {"enable_fp_fusion": True}
    source, target = ASTSource(kernel, signature, constants, aligned), GPUTarget("cuda", capability, 32)
    shared_bytes = triton.compile(source, target, options).metadata.shared
    print(f"sm_{capability}", kernel.__name__, dtype, known.get("PRECISION"), known.get("C"), shared_bytes, flush=True)


def compile_all(capability, dtype, precision, channels, mix):
    known = tile_sizes(channels, DTYPES[dtype]) | {"MIX": mix, "DROP": True, "BEGIN": True, "PRECISION": precision}
    for kernel in triton_kernels.forward_layer, triton_kernels.backward_layer:
        compile_for(capability, kernel, dtype, known | LAYER_LAUNCH)
    compile_for(capability, triton_kernels.weight_gradients, dtype, known | weight_launch(DTYPES[dtype]))
    if channels <= triton_junction.MOST_CHANNELS:
        scores = triton_junction.MOST_SCORES if mix else 6
        known |= {} if mix else dict.fromkeys(["entry_w", "entry_b", "next_x", "d_next_x"])  # as after the last stage
        for kernel in triton_junction.forward_junction, triton_junction.backward_junction:
            compile_for(
                capability,
                kernel,
                dtype,
                known | {"K": scores, "BK": max(16, scores), "BLOCK": triton_junction.BLOCK_ROWS},
            )
    loss = {"BACKWARD": mix, "WEIGHTED": mix, "BLOCK": 256, "COLUMNS": 8}
    loss |= {} if mix else dict.fromkeys(["weights", "totals", "grad"])
    compile_for(capability, triton_loss.loss_terms, "fp32", loss)


if __name__ == "__main__":
    cases = [(90, ("bf16", "ieee"), 128, True), (80, ("fp32", "tf32"), 20, False)]
    if "--all" in sys.argv:
        precisions = [("bf16", "ieee"), ("fp16", "ieee"), ("fp32", "tf32"), ("fp32", "tf32x3"), ("fp32", "ieee")]
        cases = list(product([80, 90], precisions, [5, 128, 200], [True]))
    for capability, numbers, channels, mix in cases:
        compile_all(capability, *numbers, channels, mix)
