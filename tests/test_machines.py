"""Machines other than the one that runs the tests: with a GPU, with bfloat16, without Numba, read-only."""

import gc
import os
import shutil
import subprocess
import sys
import weakref
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.config import Config

import bf_segment
from bf_segment import runtime
from bf_segment.apis import export_onnx, inference_segmentor, init_segmentor, load_config, train
from bf_segment.chain import Chain, in_numpy, recursions
from bf_segment.engine import bfloat16, runner
from bf_segment.engine.extraction import load_extractor
from bf_segment.models.preprocessor import SegmentationPreprocessor
from bf_segment.models.replay import HeadLoss, ReplayedLoss
from bf_segment.runtime import softmax
from bf_segment.tcn import gather_backend, precision
from bf_segment.tcn.packing import Packing
from tests.helpers import TINY, WIDTH, assert_refused, assert_same, recording, segmentor, tiny_options
from tests.test_chain import random_model, shapes


def python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


# Without Numba


@given(shapes, st.booleans(), st.integers(0, 99))
def test_numpys_transition_equals_the_compiled_one(sizes, best, seed):
    *tables, scores = random_model(sizes, 1, seed)
    chain = Chain(*tables)
    belief, (got, wanted, spare) = chain.evidence(scores, best)[0][0], np.empty((3, chain.states))
    in_numpy.advance(belief, chain.moves[best], chain.sizes, best, got, spare)
    recursions.advance(belief, chain.moves[best], chain.sizes, best, wanted, spare)
    np.testing.assert_allclose(got, wanted, atol=1e-12)


def test_numpys_softmax_equals_the_compiled_one():
    scores = 30 * recording(50, 12)
    scores[7] = np.nan
    arguments = scores, 3, np.array([4, 1, 3]), np.array([1, 2, 0.4], "f")
    np.testing.assert_allclose(softmax.in_numpy(*arguments), softmax.in_loops(*arguments), atol=1e-6)


def test_an_exported_model_gives_the_same_without_numba_and_pytorch(tmp_path):
    decoder = {"lag": 6, "switch_cost": 2, "hysteresis": 0.5, "fade": 7}
    model, frames = segmentor(class_counts=(4, 2), label_delay=2, decoder=decoder), recording(400)
    export_onnx(model, tmp_path / "model.onnx")
    np.save(tmp_path / "frames.npy", frames)
    code = """
import sys
sys.modules["numba"] = sys.modules["torch"] = None
import numpy as np
from bf_segment import runtime
from bf_segment.timeline import concatenate
stream = runtime.load("model.onnx").stream()
result = concatenate([*map(stream.push, np.load("frames.npy")), stream.flush()])
np.save("labels.npy", [track.labels for track in result.tracks.values()])
"""
    python(code, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(Path(bf_segment.__file__).parents[1])})
    wanted = [track.labels for track in inference_segmentor(model, frames).tracks.values()]
    np.testing.assert_array_equal(np.load(tmp_path / "labels.npy"), wanted)


def test_results_outlive_the_buffers_that_an_exported_stream_reuses(tmp_path):
    model, frames = segmentor(differences=True), recording(30)
    export_onnx(model, tmp_path / "model.onnx")
    stream, reused, states, results = runtime.load(tmp_path / "model.onnx").stream(), np.empty(WIDTH, "f"), [], []
    for reused[:] in frames:
        states.append(stream.state_dict())
        results.append(stream.push(reused))
    stream.load_state_dict(states[20])
    for frame, wanted in zip(frames[20:], results[20:], strict=True):
        assert_same(stream.push(frame), wanted)


def test_compiled_code_runs_where_nothing_can_be_written(tmp_path):
    """Files stand where the caches' folders would be made, which stops even the superuser."""
    package = tmp_path / "bf_segment"
    shutil.copytree(Path(bf_segment.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in package / "runtime" / "__pycache__", package / "chain" / "__pycache__", tmp_path / "home":
        blocked.touch()
    places = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home"), "NUMBA_CACHE_DIR": ""}
    code = """
import numpy as np
from bf_segment.chain import hold_labels, recursions
print(hold_labels(np.eye(2), 0.0), type(recursions.hold._cache).__name__)
"""
    assert python(code, cwd=tmp_path, env=os.environ | places).strip() == "[0 1] NullCache"


# bfloat16


@pytest.fixture
def has_bfloat16(monkeypatch):
    """Where the processor lacks it, PyTorch computes the same, slowly."""
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: True)


def test_bfloat16_changes_at_most_one_label_in_200(trained, has_bfloat16):
    frames = np.concatenate([np.load(path) for path in sorted((trained[0] / "features").iterdir())])
    exact, rounded = (
        inference_segmentor(init_segmentor(trained[1], precision=name), frames) for name in ("float32", "bfloat16")
    )
    assert 1e-4 < abs(rounded.probabilities - exact.probabilities).max() < 0.1
    assert (rounded.labels == exact.labels).mean() >= 0.995


@pytest.mark.parametrize("has_int16", [True, False])
def test_a_processor_takes_the_fastest_of_the_more_exact_precisions_that_it_has(monkeypatch, has_int16):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: False)
    monkeypatch.setattr(precision, "cpu_has_int16", lambda: has_int16)
    model, found = segmentor(channels=32), {}
    for name in precision.PRECISIONS:
        model.compute_with(None, name)
        found[name] = inference_segmentor(model, recording(60)).probabilities
    np.testing.assert_array_equal(found["bfloat16"], found["int16"])
    assert np.array_equal(found["int16"], found["float32"]) != has_int16


@pytest.mark.skipif(not precision.cpu_has_bfloat16(), reason="needs a processor with bfloat16")
def test_the_layers_products_reach_onednn_in_bfloat16(capfd):
    model = segmentor(layers=(3, 2, 1), channels=64)
    model.compute_with(None, "bfloat16")
    with torch.backends.mkldnn.verbose(torch.backends.mkldnn.VERBOSE_ON):
        inference_segmentor(model, recording(500))
    assert sum("matmul" in line and "bf16" in line for line in capfd.readouterr().out.splitlines()) >= 3 + 2 * 2


@pytest.mark.parametrize("config", ["bf_mstcn_wmax3", "recurrent"])
def test_a_cpu_trains_in_bfloat16(tmp_path, folder, has_bfloat16, monkeypatch, config):
    kinds, real = set(), torch.nn.Linear.forward

    def forward(layer, x):
        y = real(layer, x)
        kinds.add((y.requires_grad, y.dtype))
        return y

    monkeypatch.setattr(torch.nn.Linear, "forward", forward)
    options = {"data.root": str(folder), "data.fps": 10, "work_dir": str(tmp_path / "run"), "updates_per_epoch": 10}
    options |= {"optim_wrapper.type": bfloat16.BFloat16OptimWrapper.__name__}
    options |= {"model.head.channels": 16, "model.head.hidden": 8} if config == "recurrent" else TINY
    options |= {"optim_wrapper.optimizer.lr": 0.02, "model.head.dropout": 0.1, "train_cfg.max_epochs": 6}
    model = init_segmentor(train(load_config(config, options), quiet=True))
    assert kinds == {(True, torch.bfloat16), (False, torch.float32)}
    predicted = inference_segmentor(model, folder / "features" / "P3_0.npy")
    true = (folder / "annotations" / "P3_0.txt").read_text().split()
    assert np.mean(np.array(predicted.classes)[predicted.labels] == true) > 0.6


def test_amp_on_a_cpu_needs_bfloat16(cli, folder, monkeypatch):
    command = "train", "bf_mstcn_wmax3", "--data-root", folder, "--work-dir", "run", "--device", "cpu", "--amp"
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: False)
    assert_refused(cli(*command), "--amp")
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: True)
    assert cli(*command, *tiny_options(**{"train_cfg.max_epochs": 1}))[0] == 0
    assert "BFloat16OptimWrapper" in Path("run", "bf_mstcn_wmax3.py").read_text()


def test_features_in_bfloat16_are_close_and_say_so(has_bfloat16):
    exact, rounded = (load_extractor("resnet10t", 32, False, name) for name in ("float32", "bfloat16"))
    pixels = torch.from_numpy(np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8))
    wanted = exact.extractor(pixels)
    assert 0 < (rounded.extractor(pixels) - wanted).norm() < 0.03 * wanted.norm()
    assert rounded.describe() == exact.describe() | {"precision": "bfloat16"}


# With a GPU


@pytest.mark.parametrize("allowed", [True, False])
def test_training_off_the_cpu_has_tf32_just_when_convolutions_do(monkeypatch, allowed):
    seen, matmul = set(), torch.backends.cuda.matmul
    for name in "addmm", "mm":
        real = getattr(torch, name)
        monkeypatch.setattr(torch, name, lambda *a, real=real, **k: seen.add(matmul.allow_tf32) or real(*a, **k))
    stage, x = segmentor().head.network.stages[1], torch.ones(9, 8)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=allowed):
        gather_backend.run_stage(x, stage.layers(), stage.plan, Packing([9], x.device), 0.0).sum().backward()
    assert (seen, matmul.allow_tf32) == ({allowed}, False)


def test_tf32_follows_pytorchs_newer_flags_and_leaves_them_as_they_were():
    code = """
import torch
from bf_segment.tcn.precision import products_like_convolutions
matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
for cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision in ("ieee", "tf32"), ("tf32", "ieee"):
    with products_like_convolutions():
        print(matmul.fp32_precision)
print(matmul.fp32_precision)
"""
    assert python(code).split() == ["none", "tf32", "none"]


def test_a_model_trained_with_triton_opens_on_a_cpu_without_importing_it(monkeypatch):
    """Older releases of Triton fail as soon as a kernel is declared where there is no GPU."""
    monkeypatch.setitem(sys.modules, "bf_segment.tcn.triton_backend", None)
    model, wanted = segmentor(), inference_segmentor(segmentor(), recording(20))
    model.compute_with("triton", "float32")
    assert_same(inference_segmentor(model, recording(20)), wanted)


def test_a_released_model_frees_its_graphs_and_recordings_without_the_garbage_collector():
    model = segmentor()
    model._replayed[model.members[0]] = replayed = ReplayedLoss(HeadLoss(model.head, model.criterion), True)
    model.data_preprocessor._kept["recording", "frames"] = torch.ones(3)
    replayed(torch.ones(3, WIDTH), torch.zeros(3, 1).long(), Packing([3], torch.device("cpu")))
    kept = [weakref.ref(replayed._graphs), *map(weakref.ref, model.data_preprocessor._kept.values())]
    del replayed
    gc.disable()
    try:
        model.release()
        assert [reference() for reference in kept] == [None, None]
    finally:
        gc.enable()


def test_recordings_stay_on_a_gpu_only_within_half_of_its_free_memory(monkeypatch):
    class Recording:
        nbytes = 300

        def __init__(self, place="cpu"):
            self.device = torch.device(place)

        def to(self, device):
            return Recording(device)

        def pin_memory(self):
            return self

    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (2000, 10**9))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    preprocessor = SegmentationPreprocessor({})
    preprocessor._device = torch.device("cuda")
    places = [preprocessor._keep((name, "frames"), Recording()).device.type for name in "abcde"]
    assert places == ["cuda"] * 3 + ["cpu"] * 2
    kept_when_emptied = []
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: kept_when_emptied.append(len(preprocessor._kept)))
    preprocessor.forget()
    assert kept_when_emptied == [0]


@pytest.mark.parametrize(("settings", "wanted_s"), [({}, 24 * 3600), ({"timeout": 90}, 90)])
def test_ranks_on_gpus_join_as_dist_cfg_says(monkeypatch, settings, wanted_s):
    joined = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", lambda rank: None)
    monkeypatch.setattr(torch.multiprocessing, "set_start_method", lambda method: None)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda **given: joined.append(given))
    for name in "barrier", "destroy_process_group":
        monkeypatch.setattr(torch.distributed, name, lambda: None)
    for name in "RANK", "LOCAL_RANK":
        monkeypatch.setenv(name, "0")
    with runner.process_group(
        Config({"launcher": "pytorch", "env_cfg": {"dist_cfg": {"backend": "nccl", **settings}}})
    ):
        assert joined == [{"backend": "nccl", "timeout": timedelta(seconds=wanted_s)}]


def test_training_runs_where_it_is_told_and_not_where_mmengine_would_choose(cli, folder, monkeypatch):
    monkeypatch.setattr("mmengine.runner.runner.get_device", lambda: "mps")  # as on a Mac
    command = "train", "bf_mstcn_wmax3", "--data-root", folder, "--fps", 10, "--work-dir", "run"
    assert cli(*command, "--device", "cpu", *tiny_options(**{"train_cfg.max_epochs": 1}))[0] == 0
    assert cli(*command, "--resume", *tiny_options(**{"train_cfg.max_epochs": 2}))[0] == 0
    assert_refused(cli(*command, "--device", "cuda:99", *tiny_options()), "cuda:99")
