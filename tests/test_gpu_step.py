"""The graphed step. Without a GPU, a stand-in replays the recorded function on the same buffers."""

import copy
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from mmaction.structures import ActionDataSample
from mmengine.optim import OptimWrapper
from torch.nn.utils import parameters_to_vector

from bf_segment.models import ActionSegmentor
from bf_segment.tcn import graphs
from bf_segment.timeline import Timeline, Track
from tests.helpers import WIDTH, assert_same, recording, segmentor, whole

pytest.importorskip("triton")
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
needs_gpu = pytest.mark.skipif(DEVICE.type != "cuda", reason="needs a GPU")


@pytest.fixture
def recorded(monkeypatch, triton_runs):
    """The graphs that get recorded."""
    made, real = [], graphs.Graphs.record

    def record(self, work):
        made.append(work)
        return real(self, work) if DEVICE.type == "cuda" else work

    monkeypatch.setattr(graphs.Graphs, "record", record)
    monkeypatch.setattr(graphs, "bucket_rows", lambda rows: -(-rows // 32) * 32)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield made


def on_device(model, backend):
    model = copy.deepcopy(model).to(DEVICE).train()
    model.compute_with(backend, "float32")
    return model


def batch(*lengths):
    generator = torch.Generator().manual_seed(sum(lengths))
    steps = [torch.randn(length, WIDTH, generator=generator) for length in lengths]
    tracks = [Track(("c0", "c1"), (frames[:, 0] > 0).long().numpy()) for frames in steps]
    samples = [ActionDataSample(gt_timeline=Timeline({"track0": track})) for track in tracks]
    return {"inputs": steps, "data_samples": samples}


def trained_on(model, batches, **settings):
    torch.manual_seed(0)
    wrapper = OptimWrapper(torch.optim.Adam(model.parameters(), 0.01, eps=1e-4), **settings)
    for lengths in batches:
        model.train_step(batch(*lengths), wrapper)
    return model.state_dict()


@pytest.mark.parametrize("settings", [{}, {"accumulative_counts": 2, "clip_grad": {"max_norm": 0.1}}])
def test_replayed_steps_on_whole_recordings_train_as_plain_ones(recorded, settings):
    model = segmentor(layers=(2, 1, 1), label_delay=1, stride=2, summary="filters")
    model.head.network.dropout, model.criterion.length_balance = 0, 0.4
    batches = (18, 30), (40,), (60, 22), (8, 6, 10), (100,), (20,)
    replayed, plain = (trained_on(on_device(model, backend), batches, **settings) for backend in ("triton", "torch"))
    assert len(recorded) == 2
    torch.testing.assert_close(replayed, plain, atol=2e-4, rtol=1e-3)


def test_a_committee_of_all_heads_replays_its_windows_and_survives_validation(recorded):
    heads = [
        {"type": "RecurrentHead", "num_layers": 2, "hidden": 4},
        {"type": "AttentionHead", "num_layers": 2},
        {"type": "BFMSTCNHead", "num_generator_layers": 2, "num_refinements": 0, "w_max": 0},
    ]
    model = ActionSegmentor(
        {"type": "FeatureBackbone", "in_channels": WIDTH, "normalize": None},
        {"type": "AttentionHead"},
        members=[{"head": head | {"channels": 8, "dropout": 0}} for head in heads],
        augmentation={"window_frames": 16},
        tracks={"track0": ["c0", "c1"]},
    )

    def trained(backend):
        on_trial = on_device(model, backend)
        trained_on(on_trial, [(30, 40)] * 2)
        on_trial.segment([recording(20)])  # cuDNN moves an LSTM's weights then
        return trained_on(on_trial.train(), [(30, 40)] * 2)

    replayed, count = trained("triton"), len(recorded)
    torch.testing.assert_close(replayed, trained("torch"), atol=2e-4, rtol=1e-3)
    assert len(recorded) == count >= 3


def test_each_replay_draws_new_dropout_and_keeps_its_own_gradients(recorded):
    model = on_device(segmentor(layers=(1, 1, 0)), "triton")
    losses = [model(**batch(20), mode="loss")["loss"] for _ in range(4)]
    gradients = [torch.autograd.grad(loss, model.head.network.stages[0].taps)[0].sum().item() for loss in losses]
    assert (len(recorded), len({loss.item() for loss in losses}), len(set(gradients))) == (1, 4, 4)


def test_weights_that_are_frozen_later_stop_learning(recorded):
    model = on_device(segmentor(layers=(1, 1, 0)), "triton")
    before = copy.deepcopy(trained_on(model, [(20,)] * 2))
    model.head.network.stages[0].taps.requires_grad_(False)
    after = trained_on(model, [(20,)] * 2)
    assert [name for name, _ in model.named_parameters() if torch.equal(before[name], after[name])] == [
        "head.network.stages.0.taps"
    ]


def test_a_subclass_is_not_replayed(recorded):
    model = on_device(segmentor(layers=(1, 1, 0)), "triton")
    model.head.__class__ = type("Changed", (type(model.head),), {})
    trained_on(model, [(20,)] * 2)
    assert not recorded


@needs_gpu
def test_triton_trains_in_bfloat16_unless_told_otherwise():
    model = on_device(segmentor(layers=(6, 6, 2), channels=64), "triton")
    model.head.network.dropout, gradients = 0, {}
    assert model.head.network.active_backend() == "triton"
    for model.training_precision in "auto", "float32":
        loss = model(**batch(900, 700), mode="loss")["loss"]
        gradients[model.training_precision] = parameters_to_vector(torch.autograd.grad(loss, [*model.parameters()]))
    assert 2e-3 < (gradients["auto"] - gradients["float32"]).norm() / gradients["float32"].norm() < 0.1


@needs_gpu
@pytest.mark.parametrize(("ranks", "library"), [(1, "nccl"), (2, "gloo")])
@pytest.mark.parametrize("config", ["bf_mstcn_wmax3", "recurrent"])
def test_distributed_training_replays_its_steps(folder, tmp_path, config, ranks, library):
    """Two ranks can share one GPU only through gloo."""
    options = {"train_cfg.max_epochs": 4, "updates_per_epoch": 5, "env_cfg.dist_cfg.backend": library}
    command = [sys.executable, "-m", "bf_segment", "train", config, "--launcher", "pytorch", "--data-root", folder]
    command += [
        "--backend",
        "triton",
        "--fps",
        "10",
        "--work-dir",
        tmp_path / "run",
        "--cfg-options",
        *(f"{key}={value}" for key, value in options.items()),
    ]
    with socket.create_server(("127.0.0.1", 0)) as free:
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": str(ranks)}
    environments = [os.environ | group | {"RANK": str(rank), "LOCAL_RANK": "0"} for rank in range(ranks)]
    processes = [subprocess.Popen(command, env=each, stderr=subprocess.PIPE, text=True) for each in environments]
    logs = [process.communicate()[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * ranks, [log[-3000:] for log in logs]
    assert "triton back end" in logs[0]


@needs_gpu
def test_graphed_prediction_agrees_with_the_cpu():
    model = segmentor(layers=(6, 6, 2), channels=64, label_delay=3)
    on_gpu = on_device(model, "triton")
    for frames in 900, 700, 1000, 3000:
        assert_same(whole(on_gpu, recording(frames)), whole(model, recording(frames)))


def test_kernels_compile_for_real_gpus_within_their_shared_memory(tmp_path):
    """The interpreter runs Python, so it would accept what the compiler does not."""
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.compile_kernels"]
    done = subprocess.run(command, env=environment, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    used = [int(line.split()[-1]) for line in done.stdout.splitlines()]
    assert len(used) == 12
    assert max(used) <= 99 * 1024  # what the smallest Ampere cards have
