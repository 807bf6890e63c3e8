"""Pixels to features with a frozen timm network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bf_segment.errors import InputError, require_count
from bf_segment.runtime.pictures import Encoder
from bf_segment.tcn.precision import computing_in, cpu_has_bfloat16

_WORTH_TRACING = 100  # pictures; both what a trace costs and what it saves grow with the network


def create_network(name: str, pretrained: bool, size: int) -> Any:
    """A timm network without its classifier. Names with a source, such as `hf-hub:`, are not taken."""
    import timm

    try:
        known = ":" not in name and timm.is_model(name) and timm.get_pretrained_cfg(name) is not None
    except RuntimeError:  # an unknown tag
        known = False
    if not known:
        raise InputError(f"'{name}' is neither a file nor a timm network, such as resnet18.a1_in1k")
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # without pretrained weights, every rank must still draw the same
            return timm.create_model(name, pretrained=pretrained, num_classes=0, **size_arguments(name, size))
    except Exception as error:  # the hub's client has errors of many kinds
        raise InputError(f"could not get the weights of '{name}': {str(error)[:200]}") from None


def size_arguments(name: str, size: int) -> dict[str, Any]:
    """Transformers are built for one size; convolutional networks take any."""
    import timm

    settings = timm.get_pretrained_cfg(name)
    return {"img_size": size} if settings and settings.fixed_input_size else {}


class Extractor(nn.Module):
    """The whole frame, scaled to a square, to one vector. Half precision on a GPU.

    A fine-tuned network is pooled by the mean, as it was in training; a pretrained one in its own way.
    """

    def __init__(
        self, name: str, size: int, mean: Sequence[float], std: Sequence[float], mean_pool: bool, network: Any = None
    ) -> None:
        super().__init__()
        self.settings = {"name": name, "size": size, "mean": list(mean), "std": list(std), "mean_pool": mean_pool}
        self.size, self.mean_pool = require_count("the extractor's size", size, 16, 4096), mean_pool
        self.network = (network or create_network(name, False, size)).requires_grad_(False).eval()
        self.network.to(memory_format=torch.channels_last)
        self.training, self.precision = False, "float32"
        self.shift: Tensor
        self.gain: Tensor
        self.register_buffer("shift", 255 * torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("gain", 1 / (255 * torch.tensor(std)[:, None, None]), persistent=False)

    def train(self, mode: bool = True) -> "Extractor":
        return self  # frozen: batch statistics would mix frames, later ones too

    @property
    def batch(self) -> int:
        return 256 if self.shift.is_cuda else 4  # on a CPU small batches stay in cache

    def staged(self, pixels: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(pixels)
        return tensor.pin_memory() if self.shift.is_cuda else tensor

    def encode(self, staged: Tensor) -> np.ndarray:
        return self(staged).cpu().numpy()

    def for_pictures(self, count: int) -> Encoder:
        is_in_bfloat16 = self.precision == "bfloat16" and cpu_has_bfloat16()
        if count < _WORTH_TRACING or not self.shift.is_cpu or is_in_bfloat16:
            return self
        from bf_segment.models.bulk_encoder import bulk_encoder

        return bulk_encoder(self) or self

    @torch.no_grad()
    def forward(self, pixels: Tensor) -> Tensor:
        """(n, size, size, 3) uint8 RGB to (n, width) float32, on this module's device."""
        device = self.shift.device
        x = (pixels.to(device, non_blocking=True).permute(0, 3, 1, 2) - self.shift).mul_(self.gain)
        with computing_in("float16" if device.type == "cuda" else self.precision, device):
            if not self.mean_pool:
                return self.network(x).float()
            x = self.network.forward_features(x).float()
        return x.flatten(1, -2).mean(1) if x.ndim == 3 or channels_last(self.network) else x.mean((2, 3))


def channels_last(network: Any) -> bool:
    return "NHWC" in str(getattr(network, "output_fmt", ""))
