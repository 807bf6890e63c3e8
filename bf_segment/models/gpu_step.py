"""A training step on a GPU that never waits for it, replayed as a CUDA graph where that is possible."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from mmengine.logging import print_log
from torch import Tensor

from bf_segment.models.parts import Head
from bf_segment.models.tcn_head import BFMSTCNHead
from bf_segment.tcn.graphs import Graphs


class GpuStep:
    """Forward, loss, backward and Adam, through the Runner's own optimizer wrapper."""

    def __init__(self, head: Head, optim_wrapper: Any, device: torch.device) -> None:
        self.head, self.optim_wrapper, self._graphs = head, optim_wrapper, Graphs(self._capturable)
        self._rates = [torch.zeros((), device=device) for _ in self._groups]
        self._logged = torch.zeros((), pin_memory=device.type == "cuda")
        self._settings, self._steps = self._fixed_settings(), 0
        obstacle = self._obstacle()
        self.graphed = obstacle is None
        print_log(f"CUDA graphs: {'on' if self.graphed else f'off, because of {obstacle}'}", logger="current")

    @property
    def _groups(self) -> list[dict[str, Any]]:
        return list(self.optim_wrapper.optimizer.param_groups)

    def _obstacle(self) -> str | None:
        wrapper = self.optim_wrapper
        scaler = getattr(wrapper, "loss_scaler", None)
        obstacles = {
            "the back end": not isinstance(self.head, BFMSTCNHead) or self.head.network.active_backend() != "triton",
            "an optimizer other than fused Adam": not isinstance(
                wrapper.optimizer, torch.optim.Adam | torch.optim.AdamW
            )
            or not all(group["fused"] for group in self._groups),
            "loss scaling": scaler is not None and scaler.is_enabled(),
            "gradient accumulation": wrapper._accumulative_counts > 1,
            "gradient clipping": bool(wrapper.clip_grad_kwargs),
        }
        return next((name for name, present in obstacles.items() if present), None)

    def _fixed_settings(self) -> list[Any]:
        """What a graph bakes in. Only the learning rate is read anew at each replay."""
        return [(group.get("betas"), group.get("eps"), group.get("weight_decay")) for group in self._groups]

    @contextmanager
    def _capturable(self) -> Iterator[None]:
        """Only while recording: schedulers, logs and checkpoints go on seeing plain numbers."""
        plain = [{"lr": group["lr"], "capturable": group["capturable"]} for group in self._groups]
        for group, rate in zip(self._groups, self._rates, strict=True):
            group.update(lr=rate, capturable=True)
        try:
            yield
        finally:
            for group, settings in zip(self._groups, plain, strict=True):
                group.update(settings)

    def _update(self, compute: Callable[..., Tensor], *arguments: Any) -> Tensor:
        with self.optim_wrapper.optim_context(self.head):
            loss = compute(*arguments)
        self.optim_wrapper.update_params(loss)
        return loss.detach()

    def __call__(self, steps: Sequence[Tensor], targets: Sequence[Tensor]) -> float:
        """Returns the loss of the latest step that the GPU has finished, which may be a few steps old."""
        if self.graphed and self._fixed_settings() != self._settings:
            self.graphed = False
            print_log("CUDA graphs: off, because a scheduler changes more than the learning rate", logger="current")
        if self.graphed and isinstance(self.head, BFMSTCNHead):
            for group, rate in zip(self._groups, self._rates, strict=True):
                rate.fill_(group["lr"])
            *arrays, packing = self.head.pack_batch(steps, targets)
            loss = self._graphs.run(partial(self._update, self.head.packed_loss), packing, *arrays)
        else:
            loss = self._update(self.head.loss, steps, targets)
        self._logged.copy_(loss, non_blocking=self._steps > 0)
        self._steps += 1
        return float(self._logged)
