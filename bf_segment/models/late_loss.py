"""Logging a loss without waiting for the GPU."""

import torch
from torch import Tensor


class LateLoss:
    """Gives the loss of the latest step that the GPU has finished, which may be a few steps old."""

    def __init__(self) -> None:
        self._on_host: Tensor | None = None

    def __call__(self, loss: Tensor) -> float:
        if self._on_host is None:
            self._on_host = torch.empty((), pin_memory=True).copy_(loss.detach())
        else:
            self._on_host.copy_(loss.detach(), non_blocking=True)
        return float(self._on_host)
