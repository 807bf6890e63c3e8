"""A head's loss and gradients, replayed as a CUDA graph. On a GPU, issuing their kernels costs more than running them.

To PyTorch the replay is one differentiable operation, so optimizers, clipping and DDP work on it as on any other.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from bf_segment.models.loss import SegmentationLoss
from bf_segment.models.parts import Head, supervised_output
from bf_segment.tcn.backends import takes_triton
from bf_segment.tcn.graphs import Graphs
from bf_segment.tcn.packing import Packing
from bf_segment.tcn.precision import arithmetic_settings, without_autocast


class HeadLoss(nn.Module):
    def __init__(self, head: Head, criterion: nn.Module) -> None:
        super().__init__()
        self.head, self.criterion = head, criterion

    def forward(self, rows: Tensor, targets: Tensor, packing: Packing) -> Tensor:
        return self.criterion(supervised_output(self.head, rows, packing), targets, packing)


class _WithGradients(torch.autograd.Function):
    """`found` is the loss, followed by its gradient for each of the inputs."""

    @staticmethod
    def forward(ctx: Any, found: Tensor, *inputs: Tensor) -> Tensor:
        ctx.save_for_backward(found)
        ctx.shapes = [given.shape for given in inputs]
        return found[0].clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        sizes = [shape.numel() for shape in ctx.shapes]
        gradients = (ctx.saved_tensors[0][1 : 1 + sum(sizes)] * grad).split(sizes)
        return None, *(gradient.view(shape) for gradient, shape in zip(gradients, ctx.shapes, strict=True))


def can_replay(head: Head, criterion: nn.Module, fixed_lengths: bool, rows: Tensor) -> bool:
    """Only code that is known to do the same at each call, and so not a subclass's."""
    if "replayable" not in vars(type(head)) or type(criterion) is not SegmentationLoss:
        return False
    if torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda") == torch.float16:
        return False  # its gradients would vanish before the loss is scaled
    is_learning = head.training and torch.is_grad_enabled()
    return is_learning and takes_triton(criterion.backend, rows) and head.replayable(fixed_lengths)


class ReplayedLoss:
    """What `HeadLoss` computes. With `fixed_lengths`, batches come in a few shapes, and get no filler rows."""

    def __init__(self, loss: HeadLoss, fixed_lengths: bool) -> None:
        self.loss, self.fixed_lengths = loss, fixed_lengths
        self._graphs, self._baked_in = Graphs(fixed_lengths), object()

    def __call__(self, rows: Tensor, targets: Tensor, packing: Packing) -> Tensor:
        weights = dict(self.loss.named_parameters())
        places = [(weight.data_ptr(), weight.requires_grad) for weight in weights.values()]
        baked_in = places, rows.requires_grad, arithmetic_settings()
        if baked_in != self._baked_in:
            self._graphs, self._baked_in = Graphs(self.fixed_lengths), baked_in
        learned = {name: weight for name, weight in weights.items() if weight.requires_grad}

        def loss_and_gradients(buffer: Tensor, targets: Tensor, packing: Packing) -> Tensor:
            # On stand-ins: autograd ties the real weights to the stream that DDP was set up on, which ends a capture.
            stand_ins = {name: weight.detach().requires_grad_() for name, weight in learned.items()}
            x = buffer.detach().requires_grad_(rows.requires_grad)
            loss = functional_call(self.loss, stand_ins, (x, targets, packing))
            with without_autocast(x):
                gradients = torch.autograd.grad(loss, [*stand_ins.values(), *[x] * x.requires_grad])
                return torch.cat([each.flatten() for each in (loss.detach(), *gradients)])

        found = self._graphs.run(loss_and_gradients, packing, rows.detach(), targets)
        return _WithGradients.apply(found, *learned.values(), *[rows] * rows.requires_grad)
