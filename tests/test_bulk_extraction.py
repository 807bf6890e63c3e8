"""Long videos on a CPU go through ONNX Runtime, and must give the features that PyTorch gives."""

import io

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from bf_segment.engine.extraction import extract, load_extractor
from bf_segment.models.bulk_encoder import BulkEncoder
from bf_segment.models.extractor import Extractor
from bf_segment.models.winograd import use_minimal_filtering
from bf_segment.runtime.exported import open_session
from bf_segment.video.reader import Video
from bf_segment.video.writer import write_video

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def rewritten(layer, x):
    """Its output, and whether a convolution is left in its graph."""
    torch.onnx.export(layer, (x,), file := io.BytesIO(), input_names=["x"], opset_version=17, dynamo=False)
    use_minimal_filtering(model := onnx.load_from_string(file.getvalue()))
    (output,) = open_session(model.SerializeToString(), threads=1).run(None, {"x": x.numpy()})
    return torch.from_numpy(output), any(node.op_type == "Conv" for node in model.graph.node)


@settings(max_examples=15)
@given(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9), st.booleans())
def test_minimal_filtering_equals_the_convolution_at_any_size(pictures, height, width, bias):
    torch.manual_seed(0)
    layer, x = nn.Conv2d(70, 90, 3, padding=1, bias=bias), torch.randn(pictures, 70, height, width)
    output, is_direct = rewritten(layer, x)
    assert not is_direct
    torch.testing.assert_close(output, layer(x), atol=2e-5, rtol=0)


@pytest.mark.parametrize("change", [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding": 0}, {"in_channels": 8}])
def test_other_convolutions_stay_as_they_are(change):
    layer = nn.Conv2d(**{"in_channels": 96, "out_channels": 96, "kernel_size": 3, "padding": 1} | change)
    output, is_direct = rewritten(layer, x := torch.randn(2, layer.in_channels, 6, 5))
    assert is_direct
    torch.testing.assert_close(output, layer(x), atol=2e-5, rtol=0)


@pytest.mark.parametrize(("name", "threads"), [("resnet10t", 1), ("test_efficientnet", 3), ("test_vit", 2)])
def test_a_long_video_gives_pytorchs_features_in_order(tmp_path, monkeypatch, name, threads):
    pictures = np.random.default_rng(0).integers(256, size=(103, 4, 4, 3), dtype=np.uint8).repeat(8, 1).repeat(8, 2)
    write_video(video := tmp_path / "clip.mp4", ((number / 10, each) for number, each in enumerate(pictures)), 10)
    origin = load_extractor(name, 32, pretrained=False)
    wanted = origin.extractor(torch.from_numpy(np.stack([frame.rgb(32) for frame in Video(video)]))).numpy()
    assert isinstance(origin.extractor.for_pictures(103), BulkEncoder)

    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.delattr(Extractor, "encode")
    (written,) = extract({"clip": video}, tmp_path / "features", origin)
    np.testing.assert_allclose(np.load(written), wanted, rtol=0, atol=1e-4 * abs(wanted - wanted.mean(0)).max())


def test_a_few_pictures_are_not_worth_a_trace():
    extractor = load_extractor("test_vit", 32, pretrained=False).extractor
    assert extractor.for_pictures(10) is extractor


def test_features_say_which_precision_was_asked_for_so_that_stored_ones_stay_up_to_date():
    exact, rounded = (load_extractor("test_vit", 32, False, each) for each in ("float32", "int16"))
    assert rounded.describe() == exact.describe() | {"precision": "int16"}


class Untraceable(nn.Module):
    def forward(self, x):
        return torch.fft.fft2(x).abs().mean((2, 3))


class DecidesInPython(nn.Module):
    def forward(self, x):
        return x.mean((2, 3)) * (2 if x.max() > 0 else 1)


@pytest.mark.parametrize("network", [Untraceable(), DecidesInPython()])
def test_a_network_that_a_trace_cannot_hold_stays_with_pytorch(network, capfd):
    extractor = Extractor("own", 16, [0.5] * 3, [0.5] * 3, mean_pool=False, network=network)
    assert extractor.for_pictures(1000) is extractor
    assert capfd.readouterr().out == ""
