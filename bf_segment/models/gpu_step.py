"""A training step on a GPU that never waits for it, replayed as a CUDA graph where that is possible."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.logging import print_log
from torch import Tensor

from bf_segment.models.parts import Head
from bf_segment.models.tcn_head import BFMSTCNHead
from bf_segment.tcn.packing import Packing
from bf_segment.timeline.model import UNLABELLED

Replay = Callable[[], None]


def bucket_rows(rows: int) -> int:
    """Round up to one of four sizes an octave, so that a few graphs serve every batch.

    >>> [bucket_rows(rows) for rows in (1, 2200, 14400, 200_000)]
    [1024, 3072, 16384, 229376]
    """
    grain = max(1024, 2 ** (rows.bit_length() - 3))
    return -(-rows // grain) * grain


class CudaGraphs:
    """Records a function's GPU work without running it. The graphs share memory, as they run in turn."""

    def __init__(self) -> None:
        self._pool = None

    def __call__(self, work: Replay) -> Replay:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=self._pool):
            work()
        self._pool = graph.pool()  # type: ignore[assignment]
        return graph.replay


@dataclass
class _Bucket:
    rows: Tensor
    targets: Tensor
    packing: Packing
    replay: Replay | None = None


class GpuStep:
    """Forward, loss, backward and Adam. A bucket's first step runs as it is, which compiles the kernels."""

    def __init__(
        self,
        head: Head,
        optim_wrapper: Any,
        device: torch.device,
        record: Callable[[Replay], Replay] | None = None,
    ) -> None:
        self.head, self.optim_wrapper, self._record = head, optim_wrapper, record or CudaGraphs()
        self._groups = optim_wrapper.optimizer.param_groups
        self._buckets: dict[int, _Bucket] = {}
        self._rates = [torch.zeros((), device=device) for _ in self._groups]
        self._loss, self._logged = (
            torch.zeros((), device=device),
            torch.zeros((), pin_memory=device.type == "cuda"),
        )
        self._settings, self._steps = self._fixed_settings(), 0
        obstacle = self._obstacle()
        self.graphed = obstacle is None
        print_log(f"CUDA graphs: {'on' if self.graphed else f'off, because of {obstacle}'}", logger="current")

    def _obstacle(self) -> str | None:
        wrapper = self.optim_wrapper
        scaler = getattr(wrapper, "loss_scaler", None)
        obstacles = {
            "the back end": not isinstance(self.head, BFMSTCNHead)
            or self.head.network.active_backend() != "triton",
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

    def _update(self, compute: Callable[[], Tensor]) -> None:
        with self.optim_wrapper.optim_context(self.head):
            loss = compute()
        self.optim_wrapper.update_params(loss)
        self._loss.copy_(loss.detach())

    def _replay(self, head: BFMSTCNHead, rows: Tensor, targets: Tensor, packing: Packing) -> None:
        size = bucket_rows(len(rows))
        if is_new := size not in self._buckets:
            buffers = (given.new_zeros(size, given.shape[1]) for given in (rows, targets))
            self._buckets[size] = _Bucket(next(buffers), next(buffers), Packing([], rows.device, size))
        bucket = self._buckets[size]
        # Filler rows keep whatever was there: no recording reads them, and they carry no loss.
        bucket.rows[: len(rows)] = rows
        bucket.targets.fill_(UNLABELLED)[: len(rows)] = targets
        bucket.packing.bounds.zero_()[:, : len(rows)] = packing.bounds

        def work() -> None:
            self._update(lambda: head.packed_loss(bucket.rows, bucket.targets, bucket.packing))

        if is_new:
            work()
            return
        if bucket.replay is None:
            with self._capturable():
                bucket.replay = self._record(work)
        for group, rate in zip(self._groups, self._rates, strict=True):
            rate.fill_(group["lr"])
        bucket.replay()

    def __call__(self, steps: Sequence[Tensor], targets: Sequence[Tensor]) -> float:
        """Returns the loss of the latest step that the GPU has finished, which may be a few steps old."""
        if self.graphed and self._fixed_settings() != self._settings:
            self.graphed = False
            print_log(
                "CUDA graphs: off, because a scheduler changes more than the learning rate", logger="current"
            )
        if self.graphed and isinstance(self.head, BFMSTCNHead):
            self._replay(self.head, *self.head.pack_batch(steps, targets))
        else:
            self._update(lambda: self.head.loss(steps, targets))
        self._logged.copy_(self._loss, non_blocking=self._steps > 0)
        self._steps += 1
        return float(self._logged)
