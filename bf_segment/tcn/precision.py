"""Which arithmetic the machine has, and which its user allows."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch

from bf_segment.errors import InputError

logger = logging.getLogger(__name__)

PRECISIONS = ("float32", "int16", "bfloat16")
_rounding_allowed = ContextVar("rounding_allowed", default=False)


def allows_tf32() -> bool:
    """As for PyTorch's convolutions. Its older flag cannot be read once the newer one has been set."""
    try:
        return bool(torch.backends.cudnn.allow_tf32)
    except RuntimeError:
        return bool(torch.backends.cudnn.conv.fp32_precision == "tf32")  # type: ignore[attr-defined]


@contextmanager
def products_like_convolutions() -> Iterator[None]:
    """By default PyTorch gives TF32 to convolutions but not to matrix products. Ours stand for convolutions."""
    matmul = torch.backends.cuda.matmul
    setting = matmul.fp32_precision
    if not allows_tf32() or setting == "tf32":
        yield
        return
    matmul.allow_tf32 = True  # this sets the older flag and the newer, and so leaves both fit to read
    try:
        yield
    finally:
        matmul.allow_tf32 = False
        matmul.fp32_precision = setting


@cache
def cpu_has_bfloat16() -> bool:
    """In its instructions. oneDNN also offers it on older AVX-512 processors, where it is emulated and slower."""
    if not (torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return False
    return torch.backends.cpu.get_cpu_capability() != "AVX512" or torch.cpu._is_avx512_bf16_supported()


def cpu_has_int16() -> bool:
    """Instructions that multiply and add pairs of 16-bit integers, in vectors as wide as its floats'."""
    return torch.backends.cpu.get_cpu_capability().startswith("AVX")


@cache
def _say_once(message: str) -> None:
    logger.warning(message)


def require_precision(precision: str, name: str = "precision", choices: tuple[str, ...] = PRECISIONS) -> str:
    if precision not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {precision!r}")
    return precision


def without_autocast(beside: torch.Tensor) -> AbstractContextManager[Any]:
    kind = beside.device.type
    return torch.autocast(kind, enabled=False) if torch.amp.is_autocast_available(kind) else nullcontext()


@contextmanager
def allowing_rounding() -> Iterator[None]:
    """Let our own kernels round the factors of their products to 16 bits, in whichever way their device is fastest."""
    before = _rounding_allowed.set(True)
    try:
        yield
    finally:
        _rounding_allowed.reset(before)


def allows_int16(x: torch.Tensor) -> bool:
    """Whether products with `x` may be made in 16-bit integers, on a processor that gains by it."""
    return _rounding_allowed.get() and x.is_cpu and x.dtype == torch.float32 and cpu_has_int16()


def allows_bfloat16(x: torch.Tensor) -> bool:
    """The same for bfloat16 on a GPU. Not if the user has chosen a half precision, or has forbidden even TF32."""
    return _rounding_allowed.get() and x.is_cuda and allows_tf32() and not torch.is_autocast_enabled("cuda")


def arithmetic_settings() -> tuple[object, ...]:
    """All that chooses among a GPU's kernels, and that a CUDA graph therefore bakes in."""
    autocast = torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda")
    return autocast, allows_tf32(), _rounding_allowed.get()


def computing_in(precision: str, device: torch.device) -> AbstractContextManager[Any]:
    """Allow this arithmetic. Where the device lacks it, a more exact one serves."""
    if precision == "bfloat16" and device.type == "cpu" and not cpu_has_bfloat16():
        precision = "int16" if cpu_has_int16() else "float32"  # emulated, it would be nine times slower than these
        _say_once(f"This processor has no bfloat16 arithmetic, so {precision} is used, which is faster and more exact.")
    if precision == "int16" and device.type == "cpu":
        return allowing_rounding()
    if precision in ("int16", "float32"):
        return nullcontext()
    return torch.autocast(device.type, getattr(torch, precision))
