"""Training in bfloat16 on a CPU, which mmengine's `AmpOptimWrapper` refuses."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmaction.registry import OPTIM_WRAPPERS
from mmengine.optim import OptimWrapper
from torch import nn

from bf_segment.tcn.precision import computing_in


@OPTIM_WRAPPERS.register_module()
class BFloat16OptimWrapper(OptimWrapper):
    """Products run in bfloat16, and weights stay in float32. With float32's range, the loss needs no scaling."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), computing_in("bfloat16", next(model.parameters()).device):
            yield
