import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bf_segment.apis import load_config
from bf_segment.errors import InputError
from bf_segment.models.proofs import measure_delay
from bf_segment.planning.resolve import preview
from bf_segment.runtime.delay import parse_delay
from bf_segment.runtime.whole import label_scored, score_whole
from bf_segment.tcn import torch_backend
from tests.helpers import assert_refused, pipelines, recording, segmentor


def check_model(cfg, fps):
    return preview(cfg, fps)[1]


@given(pipelines(), st.sampled_from([0, 10]))
def test_the_stated_delay_is_the_traced_one(settings, lookahead):
    model = segmentor(**settings, lookahead=lookahead)
    assert measure_delay(model) == model.delay_frames


@given(pipelines())
def test_nothing_later_matters_and_that_frame_does(settings):
    model = segmentor(**settings)
    described = model.describe()
    t, delay = 4 * model.stride, model.delay_frames

    def touched(frames):
        given = recording(t + delay + 12)
        given[frames] = np.nan
        track = label_scored(
            described, score_whole(described, model.bulk_network(), given, fill=False), described.rung()
        ).tracks["track0"]
        return track.labels[t] < 0 or np.isnan(track.probabilities[t]).any()

    assert not touched(slice(t + delay + 1, None))
    assert touched(t + delay)


def test_the_trace_catches_a_back_end_that_reads_one_frame_too_far(monkeypatch):
    model, honest = segmentor(layers=(10, 10, 3), w_max=3), torch_backend._Windows.__call__
    first = model.head.network.plan.stages[0].offsets[0]

    def leaking(windows, x, offsets, tile):
        return honest(windows, x, (*offsets[:-1], offsets[-1] + (offsets is first)), tile)

    monkeypatch.setattr(torch_backend._Windows, "__call__", leaking)
    assert (model.delay_frames, model.runtime().trace_delay()) == (111, 112)


@pytest.mark.parametrize(
    ("config", "frames"),
    [
        ("mstcn_causal", 0),
        ("bf_mstcn_wmax1", 40),
        ("bf_mstcn_wmax3", 111),
        ("rr_mstcn_l4_r3", 69),
        ("mstcn_acausal", 5053),
        ("bf_mstcn_laptop", 126),
        ("video", 30),
        ("recurrent", 30),
        ("attention", 30),
        ("auto", 30),
        ("concurrent/veb_model_a", None),
    ],
)
def test_shipped_configs_state_and_prove_their_delay_without_data(cli, config, frames):
    status, out, _ = cli("delay", config, "--verify", "--json")
    figures = json.loads(out)
    assert (status, figures["delay_frames"], figures["measured_delay_frames"]) == (0, frames, frames)


@given(st.integers(0, 20) | st.integers(0, 9000), st.integers(1, 7), st.sampled_from([0, 10]))
def test_a_plan_never_exceeds_its_budget_and_spends_a_short_one(budget, stride, lookahead):
    options = {"max_delay": f"{budget}f", "model.backbone.stride": stride, "data.source_lookahead_frames": lookahead}
    cfg = load_config("bf_mstcn_wmax3", options | {"model.head.channels": 1})
    if budget < lookahead:
        with pytest.raises(InputError, match="already look 10 frames ahead"):
            check_model(cfg, 30)
    else:
        delay = check_model(cfg, 30).delay_frames
        assert delay <= budget
        assert delay > min(budget - stride, 90)


def test_a_second_goes_mostly_to_label_delay_and_brings_the_recipe(cli):
    figures = json.loads(cli("delay", "bf_mstcn_wmax3", "--max-delay", "1s", "--verify", "--json")[1])
    parts = [figures[f"{part}_frames"] for part in ("network", "label_delay", "decoder_lag", "measured_delay")]
    assert parts == [0, 24, 6, 30]
    assert figures["ladder_frames"] == [0, 3, 7, 15, 30]
    assert check_model(load_config("bf_mstcn_wmax3", {"max_delay": 0}), 30).backbone.normalize == "robust"
    own = {"max_delay": 0, "model.backbone.normalize": "standard"}
    assert check_model(load_config("bf_mstcn_wmax3", own), 30).backbone.normalize == "standard"
    assert check_model(load_config("bf_mstcn_wmax3"), 30).decoder is None


def test_delays_round_down_and_need_a_unit(cli):
    assert [parse_delay(text, 30000 / 1001) for text in ("1s", "100ms", "0", "1min")] == [29, 2, 0, 1798]
    assert parse_delay("0.7s", 10) == 7
    for wrong in "1.5", "=-1s", "soon":
        assert_refused(cli("delay", "bf_mstcn_wmax3", f"--max-delay={wrong}"), wrong, "unit")


def test_an_exported_model_states_its_checkpoints_delay(cli, trained):
    assert cli("export", trained[1], "model.onnx")[0] == 0
    assert cli("delay", "model.onnx", "--delay", "0.3s")[:2] == cli("delay", trained[1], "--delay", "0.3s")[:2]
    assert_refused(cli("delay", "model.onnx", "--verify"), "model.onnx", "checkpoint")
