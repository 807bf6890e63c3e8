"""The network each way, and one training step of it on any device."""

import torch
from mmaction.structures import ActionDataSample
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from torch.nn.utils.rnn import pad_sequence

from bf_segment.engine.bfloat16 import BFloat16OptimWrapper
from bf_segment.models.segmentor import ActionSegmentor
from bf_segment.tcn.foreign import import_state
from bf_segment.tcn.precision import cpu_has_bfloat16
from bf_segment.timeline import Timeline, Track
from tests.plain_network import PlainNetwork, plain_loss

CPU_PRECISIONS = ["float32", "int16", *["bfloat16"] * cpu_has_bfloat16()]


def recordings(lengths, width):
    return [(torch.randn(length, width), torch.arange(length) // 150 % 6) for length in lengths]


def padded(batch, device):
    features, labels = zip(*batch, strict=True)
    inputs = pad_sequence(features, batch_first=True).transpose(1, 2).contiguous()
    return inputs.to(device), pad_sequence(labels, batch_first=True, padding_value=-1).to(device)


def plain_step(plain, batch, device="cpu", dtype=None, capturable=False):
    """The batch is padded and on the device beforehand, which is to the peer's advantage."""
    (inputs, targets), optimizer = (
        padded(batch, device),
        torch.optim.Adam(plain.to(device).parameters(), capturable=capturable),
    )

    def step():
        optimizer.zero_grad()
        with torch.autocast(device, dtype, enabled=dtype is not None):
            loss = plain_loss(plain.train()(inputs), targets)
        loss.backward()
        optimizer.step()

    return step


def our_step(model, batch, device="cpu", dtype=None):
    """`train_step`, as the Runner calls it."""
    optimizer = torch.optim.Adam(model.to(device).parameters(), fused=True)
    if dtype is None:
        wrapper = OptimWrapper(optimizer)
    elif device == "cpu":
        wrapper = BFloat16OptimWrapper(optimizer)
    else:
        wrapper = AmpOptimWrapper({"enabled": False}, dtype, optimizer=optimizer)
    samples = [
        ActionDataSample(
            content_id=str(id(labels)),
            gt_timeline=Timeline({"gesture": Track(model.tracks["gesture"], labels.numpy())}),
        )
        for _, labels in batch
    ]
    data = {"inputs": [features for features, _ in batch], "data_samples": samples}
    return lambda: model.train().train_step(data, wrapper)


def twins(width=1280, channels=128, w_max=3, backend="torch"):
    """The paper's network the usual way, and our whole model with the same weights."""
    plain = PlainNetwork(width, [6], channels=channels, w_max=w_max)
    ours = ActionSegmentor(
        {"type": "FeatureBackbone", "in_channels": width, "normalize": None},
        {"type": "BFMSTCNHead", "channels": channels, "w_max": w_max, "backend": backend},
        tracks={"gesture": [f"G{i}" for i in range(6)]},
        fps=30,
    )
    ours.head.network.load_state_dict(import_state(plain.state_dict()).state)
    return plain, ours
