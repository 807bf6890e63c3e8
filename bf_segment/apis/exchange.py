"""Models to and from other programs: out as ONNX, and in from the published code's weights."""

import copy
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from bf_segment.engine.checkpoint import read_tensors, write_checkpoint
from bf_segment.errors import InputError
from bf_segment.files import StrPath, atomic_path
from bf_segment.models.segmentor import ActionSegmentor
from bf_segment.models.tcn_head import BFMSTCNHead
from bf_segment.models.timm_backbone import Extractor, TimmBackbone
from bf_segment.tcn.foreign import import_state
from bf_segment.tcn.plan import WMax
from bf_segment.timeline.model import DEFAULT_TRACK


def _extractor_graph(extractor: Extractor) -> Any:
    picture = torch.zeros(1, extractor.size, extractor.size, 3, dtype=torch.uint8)
    try:
        with warnings.catch_warnings(action="ignore"):  # they concern PyTorch's own internals
            program = torch.onnx.export(
                copy.deepcopy(extractor).cpu(),  # where it computes in float32
                (picture,),
                input_names=["pixels"],
                output_names=["features"],
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError:
        raise InputError(f"PyTorch cannot export the extractor {extractor.settings['name']}") from None
    assert program is not None
    return program.model_proto


def export_onnx(model: ActionSegmentor, path: StrPath) -> list[Path]:
    """Write the streaming step, from features to labels, and beside it a video model's extractor."""
    from bf_segment.online.onnx_step import export_step

    if not isinstance(model.head, BFMSTCNHead):
        raise InputError(f"only the network can be exported, not a {type(model.head).__name__}; use model.stream()")
    smoothing = model.decoder.smoothing() if model.decoder else None
    step = export_step(model.backbone.scaling(), model.head.network, smoothing, model.delay, model.outputs)
    step.metadata_props.add(key="columns", value=json.dumps(model.expected.columns))
    graphs = {Path(path): step}
    if isinstance(model.backbone, TimmBackbone):
        graphs[Path(path).with_suffix(".extractor.onnx")] = _extractor_graph(model.backbone.extractor)
    for target, graph in graphs.items():
        with atomic_path(target) as partial:
            partial.write_bytes(graph.SerializeToString())
    return list(graphs)


def import_weights(
    source: StrPath,
    target: StrPath,
    w_max: WMax,
    fps: float,
    classes: Sequence[str] | None = None,
    source_lookahead_frames: int = 0,
) -> ActionSegmentor:
    """Make a checkpoint from a bare state dict, which does not record its `w_max`, rate or class names."""
    foreign = read_tensors(source)
    try:
        imported = import_state(foreign)
        classes = classes or [str(index) for index in range(imported.num_classes)]
        if len(classes) != imported.num_classes:
            raise InputError(f"has {imported.num_classes} classes, but {len(classes)} are named")
        model = ActionSegmentor(
            backbone={"type": "FeatureBackbone", "in_channels": imported.in_channels, "normalize": None},
            head={"type": "BFMSTCNHead", **imported.architecture, "w_max": w_max},
            tracks={DEFAULT_TRACK: classes},
            fps=fps,
            source_lookahead_frames=source_lookahead_frames,
        )
        assert isinstance(model.head, BFMSTCNHead)
        model.head.network.load_state_dict(imported.state)
    except (InputError, RuntimeError) as error:
        raise InputError(str(error)[:300], source) from None
    write_checkpoint({"model": model.config, "state_dict": model.state_dict()}, target)
    model.eval()
    return model
