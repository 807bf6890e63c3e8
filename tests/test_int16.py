"""Products in 16-bit integers, against PyTorch's own in float64 or float32."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from bf_segment.apis import inference_segmentor, init_segmentor, load_config, train
from bf_segment.errors import InputError
from bf_segment.int16 import threads
from bf_segment.int16.linear import linear
from bf_segment.tcn import gather_backend, int16_backend, precision
from bf_segment.tcn.network import Stage
from bf_segment.tcn.packing import Layers, Packing
from bf_segment.tcn.plan import make_plan
from tests.helpers import TINY, recording, segmentor

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def has_int16(monkeypatch):
    """Other processors compute the same, more slowly."""
    monkeypatch.setattr(precision, "cpu_has_int16", lambda: True)


def error(found, wanted):
    return ((found - wanted).norm() / wanted.norm()).item()


def without_bias(inputs, outputs):
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.bias)
    return layer


@given(st.integers(16, 150), st.sampled_from([16, 35, 128, 300]), st.integers(1, 70))
def test_each_row_and_column_keeps_its_precision_at_any_size(rows, inputs, outputs):
    torch.manual_seed(0)
    layer, x = without_bias(inputs, outputs), torch.randn(rows, inputs) * 10 ** (torch.rand(rows, 1) * 20 - 10)
    layer.weight.data *= 10 ** (torch.rand(outputs, 1) * 10 - 5)
    lengths = x.double().norm(dim=1, keepdim=True) * layer.weight.double().norm(dim=1)
    errors = (linear(x, layer) - x.double() @ layer.weight.double().T) / lengths
    assert 1e-6 < errors.abs().max() < 7e-5


@pytest.mark.parametrize("row", [torch.ones(4096), -torch.ones(4096), torch.eye(4096)[7], torch.zeros(4096)])
def test_the_largest_sums_do_not_overflow(row):
    layer = without_bias(4096, 1)
    layer.weight.data[0] = row
    torch.testing.assert_close(linear(row.expand(16, -1), layer), (row @ row).expand(16, 1), rtol=2e-3, atol=0)


def stage_results(backend, stage, x, lengths, dropout=0.0):
    """The output, and the gradients of the input and of every weight."""
    torch.manual_seed(1)
    out = backend.run_stage(x, stage.layers(), stage.plan, Packing(lengths, CPU), dropout)
    weights = stage.taps, stage.tap_bias, stage.mix, stage.mix_bias
    return out, *torch.autograd.grad(out, [x, *weights], torch.randn(out.shape))


def stage_clear_of_kinks(plan, channels):
    """Each ReLU is well open or well shut, so that rounding flips none and gradients can be compared closely."""
    torch.manual_seed(0)
    stage = Stage(plan, channels, channels, channels)
    with torch.no_grad():
        stage.taps *= 0.05
        bias = stage.mix_bias if plan.dual else stage.tap_bias
        bias.copy_(2 * torch.randn_like(bias).sign())
    return stage


@settings(max_examples=25)
@given(
    st.booleans(),
    st.sampled_from([0, 2, None]),
    st.sampled_from([20, 32, 160]),
    st.lists(st.integers(1, 200), min_size=1, max_size=3),
)
def test_a_stage_and_its_gradients_match_float32(dual, w_max, channels, lengths):
    stage = stage_clear_of_kinks(make_plan(3, 3, 1, w_max).stages[not dual], channels)
    x = torch.randn(sum(lengths), channels, requires_grad=True)
    found, wanted = (stage_results(backend, stage, x, lengths) for backend in (int16_backend, gather_backend))
    assert max(map(error, found, wanted)) < 4e-4
    assert error(found[0] - x, wanted[0] - x) < 4e-4


@pytest.mark.parametrize("dual", [True, False])
def test_gradients_follow_the_forward_passes_dropout(dual):
    plan, packing = make_plan(2, 2, 1, 1).stages[not dual], Packing([150, 20], CPU)
    given = [
        torch.randn(170, 32),
        *(weight.detach() for weight in stage_clear_of_kinks(plan, 32).layers() if weight is not None),
    ]
    direction = torch.randn(170, 32)

    def value(x, taps, bias, mix=None, mix_bias=None):
        torch.manual_seed(1)
        return (int16_backend.run_stage(x, Layers(taps, bias, mix, mix_bias), plan, packing, 0.4) * direction).sum()

    gradients = torch.autograd.grad(value(*(tensor.requires_grad_() for tensor in given)), given)
    for index, gradient in enumerate(gradients):
        step = 0.1 * gradient / gradient.norm()
        up, down = (value(*given[:index], given[index] + sign * step, *given[index + 1 :]) for sign in (1, -1))
        assert (up - down).item() == pytest.approx(0.2 * gradient.norm().item(), rel=0.02)


def test_threads_change_nothing_but_the_order_of_sums(monkeypatch):
    stage, x = Stage(make_plan(2, 4, 1, 2).stages[1], 32, 32, 32), torch.randn(700, 32, requires_grad=True)
    alone = stage_results(int16_backend, stage, x, [450, 250], dropout=0.3)
    monkeypatch.setattr(threads, "_LEAST_PRODUCTS", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    assert threads.shares(6, 1) == [(0, 1), (1, 3), (3, 4), (4, 6)]
    shared = stage_results(int16_backend, stage, x, [450, 250], dropout=0.3)
    assert torch.equal(shared[0], alone[0]) and torch.equal(shared[1], alone[1])
    assert max(map(error, shared[2:], alone[2:])) < 1e-6


def test_rounding_lets_nothing_of_the_future_through():
    model, frames = segmentor(channels=32, w_max=2), recording(300)
    model.compute_with(None, "int16")
    assert model.runtime().trace_delay() == model.delay_frames
    changed = frames.copy()
    changed[200:] *= 1000
    before, after = (inference_segmentor(model, each).probabilities for each in (frames, changed))
    np.testing.assert_array_equal(before[: 200 - model.delay_frames], after[: 200 - model.delay_frames])


def test_training_takes_int16_unless_told_otherwise_and_prediction_only_if_told(tmp_path, folder, monkeypatch):
    calls, real = [], int16_backend.run_stage
    monkeypatch.setattr(
        int16_backend, "run_stage", lambda *given: calls.append(torch.is_grad_enabled()) or real(*given)
    )
    options = TINY | {"data.root": str(folder), "data.fps": 10, "model.head.channels": 32, "model.head.dropout": 0.1}
    exact = {"model.training_precision": "float32", "train_cfg.max_epochs": 1, "work_dir": str(tmp_path / "exact")}
    train(load_config("bf_mstcn_wmax3", options | exact), quiet=True)
    assert not calls
    usual = {"work_dir": str(tmp_path / "usual"), "train_cfg.max_epochs": 15}
    best = train(load_config("bf_mstcn_wmax3", options | usual), quiet=True)
    frames = np.concatenate([np.load(path) for path in sorted((folder / "features").iterdir())])
    true = [label for path in sorted((folder / "annotations").iterdir()) for label in path.read_text().split()]
    predicted = inference_segmentor(init_segmentor(best), frames)
    assert set(calls) == {True}
    assert np.mean(np.array(predicted.classes)[predicted.labels] == true) > 0.7
    rounded = inference_segmentor(init_segmentor(best, precision="int16"), frames)
    assert 0 < abs(rounded.probabilities - predicted.probabilities).max() < 0.002
    assert (rounded.labels == predicted.labels).mean() >= 0.995
    with pytest.raises(InputError, match="training_precision must be one of auto, float32"):
        train(load_config("bf_mstcn_wmax3", options | exact | {"model.training_precision": "int8"}), quiet=True)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="compiles for x86")
@pytest.mark.parametrize(
    ("processor", "features", "instruction", "count"),
    [("haswell", "+avx2", "vpmaddwd.*ymm", 8), ("znver4", "+avx512bw,+avx512vnni", "vpdpwssd.*zmm", 16)],
)
def test_the_tile_compiles_to_the_instructions_that_make_it_fast(processor, features, instruction, count):
    code = f"""
import re
from numba import njit
from bf_segment.int16.tile import add_tile
loop = njit("void(f4[::1], i4[::1], i8[::1], i8)")(lambda f, i, at, n: add_tile(f, n, i, at, n, f, i, f, n))
print(len(re.findall({instruction!r}, loop.inspect_asm(loop.signatures[0]))))
"""
    target = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=os.environ | target)) >= count
