"""The two back ends. "triton" has fused kernels and CUDA graphs where it can, and elsewhere is the same as "torch"."""

import logging
from functools import cache
from importlib.util import find_spec

import torch

from bf_segment.errors import InputError

logger = logging.getLogger(__name__)

BACKENDS = ("torch", "triton")
DEFAULT_BACKEND = "torch"


def require_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise InputError(f"backend must be {' or '.join(BACKENDS)}, not {backend!r}")


@cache
def triton_runs_on(device: torch.device) -> bool:
    """On NVIDIA GPUs from Ampere on. Elsewhere it is not even imported."""
    is_recent = device.type == "cuda" and torch.version.hip is None and torch.cuda.get_device_capability(device)[0] >= 8
    if not is_recent or find_spec("triton") is None:
        return False
    try:
        from triton.runtime import driver

        driver.active.get_current_target()  # builds its launcher, which takes a C compiler and a folder to write to
    except Exception as error:  # its errors have no common base
        logger.warning("Triton cannot run here, so PyTorch's slower kernels are used: %s", str(error)[:200])
        return False
    return True


def takes_triton(backend: str, beside: torch.Tensor) -> bool:
    return backend == "triton" and beside.dtype != torch.float64 and triton_runs_on(beside.device)
