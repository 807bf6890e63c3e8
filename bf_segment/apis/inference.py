"""Using a checkpoint."""

from typing import Any

import torch

from bf_segment.engine.checkpoint import read_checkpoint, restore_model
from bf_segment.engine.runner import move_to
from bf_segment.files import StrPath
from bf_segment.models import ActionSegmentor
from bf_segment.timeline.model import Timeline


def init_segmentor(
    checkpoint: StrPath, device: str | torch.device = "cpu", backend: str | None = None, precision: str = "float32"
) -> ActionSegmentor:
    """The model in a checkpoint, ready to use. Nothing in the file is run.

    Args:
        checkpoint: Of this release or any earlier one. Import the modules that define your own parts first.
        device: For whole recordings and for a video model's extractor. A stream's network runs on the CPU.
        backend: "torch" or "triton", in place of the one that it was trained with.
        precision: For whole recordings and pictures. "float32" is exact. "int16" is faster on x86 processors,
            and "bfloat16" where the hardware has it.
    """
    model = restore_model(read_checkpoint(checkpoint), checkpoint)
    model.compute_with(backend, precision)
    move_to(model, device)
    return model


def inference_segmentor(
    model: ActionSegmentor, source: Any, fps: float | None = None, delay: object = None
) -> Timeline:
    """Label a whole recording, in pieces and so in bounded memory. The result is the one that a stream would give.

    Args:
        model: From `init_segmentor`.
        source: A file, a folder of frames or a (frames, width) array; for several sources, a dict of these by name.
        fps: The rate of a folder of frames. For an array or a file without time stamps, it is checked.
        delay: Such as "200ms" or 0: the best of the model's delays that fits. By default, its longest.
    """
    return model.runtime().predict(source, fps, delay)
