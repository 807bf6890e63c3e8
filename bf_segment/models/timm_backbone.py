"""Pixels to features with a frozen timm network, alone or as a segmentor's backbone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from bf_segment.errors import InputError, require_count
from bf_segment.models.feature_backbone import FeatureBackbone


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
        self.training = False
        self.shift: Tensor
        self.gain: Tensor
        self.register_buffer("shift", 255 * torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("gain", 1 / (255 * torch.tensor(std)[:, None, None]), persistent=False)

    def train(self, mode: bool = True) -> "Extractor":
        return self  # frozen: batch statistics would mix frames, later ones too

    @torch.no_grad()
    def forward(self, pixels: Tensor) -> Tensor:
        """(n, size, size, 3) uint8 RGB to (n, width) float32, on this module's device."""
        device = self.shift.device
        x = (pixels.to(device, non_blocking=True).permute(0, 3, 1, 2) - self.shift).mul_(self.gain)
        with torch.autocast(device.type, torch.float16, enabled=device.type == "cuda"):
            if not self.mean_pool:
                return self.network(x).float()
            x = self.network.forward_features(x).float()
        return x.flatten(1, -2).mean(1) if x.ndim == 3 or channels_last(self.network) else x.mean((2, 3))


def channels_last(network: Any) -> bool:
    return "NHWC" in str(getattr(network, "output_fmt", ""))


@MODELS.register_module()
class TimmBackbone(FeatureBackbone):
    """A frozen extractor in front of the steps that stored features take. It accepts either."""

    def __init__(
        self,
        in_channels: int,
        extractor: Mapping[str, Any],
        stride: int = 1,
        differences: bool = False,
        normalize: str | None = "standard",
    ) -> None:
        super().__init__(in_channels, stride, differences, normalize)
        self.extractor = Extractor(**extractor)

    def encode(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        """RGB frames of any size to (n, in_channels) features."""
        from bf_segment.video.reader import resize

        for frame in frames:
            if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
                raise InputError(f"a picture must be (height, width, 3) uint8 RGB, not {frame.shape} {frame.dtype}")
        rows = [np.empty((0, self.in_channels), np.float32)]
        for start in range(0, len(frames), 16):
            pixels = np.stack([resize(frame, self.extractor.size) for frame in frames[start : start + 16]])
            rows.append(self.extractor(torch.from_numpy(pixels)).cpu().numpy())
        return np.concatenate(rows)
