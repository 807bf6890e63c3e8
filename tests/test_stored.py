"""What earlier releases stored. They wrote the files in `stored/`, from synthetic data: never regenerate one."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from bf_segment import runtime
from bf_segment.apis import export_onnx, inference_segmentor, init_segmentor
from bf_segment.timeline import concatenate
from tests.helpers import assert_same
from tests.test_training import training

STORED = Path(__file__).parent / "stored"
WANTED = dict(np.load(STORED / "format_1.npz"))


@pytest.mark.parametrize("kind", ["network", "crf"])
def test_a_checkpoint_gives_the_same_probabilities(kind):
    result = inference_segmentor(init_segmentor(STORED / f"format_1_{kind}.pth"), WANTED["frames"])
    np.testing.assert_allclose(result.probabilities, WANTED[kind], atol=1e-4)


def test_a_stream_carries_on_from_its_state():
    model, frames = init_segmentor(STORED / "format_1_network.pth"), WANTED["frames"]
    head, stream = model.stream().push(frames[:31]), model.stream()
    stream.load(STORED / "format_1_state.npz")
    assert_same(concatenate([head, stream.push(frames[31:]), stream.flush()]), inference_segmentor(model, frames))


@pytest.mark.parametrize(
    ("number", "kind"), [(2, "ahead"), (2, "strided"), (2, "crf"), (3, "committee"), (3, "attention")]
)
def test_later_formats_give_the_same_answers_and_their_streams_carry_on_even_exported(tmp_path, number, kind):
    wanted, model = np.load(STORED / f"format_{number}.npz"), init_segmentor(STORED / f"format_{number}_{kind}.pth")
    export_onnx(model, tmp_path / "model.onnx")
    results = [inference_segmentor(model, wanted["frames"])]
    for stream in model.stream(), runtime.load(tmp_path / "model.onnx").stream():
        stream.load(STORED / f"format_{number}_{kind}_state.npz")
        results.append(concatenate([stream.push(wanted["frames"][32:]), stream.flush()]))
        assert results[-1].first_frame == 32 - stream.delay_frames
    for result in results:
        np.testing.assert_allclose(result.probabilities, wanted[kind][result.first_frame :], atol=1e-5)
        np.testing.assert_array_equal(result.labels, wanted[f"{kind}_labels"][result.first_frame :])


def test_an_exported_file_gives_the_same_answers():
    wanted = np.load(STORED / "format_3.npz")
    result = runtime.load(STORED / "format_3_committee.onnx").predict(wanted["frames"])
    np.testing.assert_allclose(result.probabilities, wanted["committee"], atol=1e-5)


def test_an_older_checkpoint_holds_the_last_value_through_a_gap():
    model, frames = init_segmentor(STORED / "format_1_network.pth"), WANTED["frames"].copy()
    held = frames.copy()
    frames[10:14], held[10:14] = np.nan, held[9]
    assert_same(inference_segmentor(model, frames), inference_segmentor(model, held))


@pytest.mark.parametrize(
    ("name", "flags", "epochs"),
    [
        ("1_last_paper", [], 3),
        ("1_last_max_delay", ["--max-delay", "0.3s"], 3),
        ("2_last", ["--max-delay", "1s"], 4),
    ],
)
def test_a_run_resumes_with_the_model_that_it_had(cli, folder, name, flags, epochs):
    stored = STORED / f"format_{name}.pth"
    options = {"model.head.channels": 4, "data.fps": 10, "train_cfg.max_epochs": epochs}
    status, _, errors = cli(*training(folder, "run", "--resume", stored, *flags, **options))
    assert status == 0, errors
    assert torch.load("run/last.pth", weights_only=True)["meta"]["epoch"] == epochs
    assert f"Epoch(train) [{epochs - 1}]" not in errors
    assert init_segmentor("run/best.pth").config == init_segmentor(stored).config


def test_a_committee_resumes(cli, folder):
    (folder / "features").rename(folder / "sensors")
    options = "model.head.channels=4 model.head.hidden=4 model.head.num_layers=2 step_s=0.2 updates_per_epoch=40"
    flags = "--data-root", folder, "--effort", 0.25, "--resume", STORED / "format_3_last.pth"
    status, _, errors = cli(
        "train",
        "auto",
        *flags,
        "--work-dir",
        "run",
        "--cfg-options",
        *options.split(),
        "train_cfg.max_epochs=4",
        "data.fps=10",
    )
    assert status == 0, errors
    assert "Epoch(train) [4]" in errors and "Epoch(train) [3]" not in errors


def test_an_older_checkpoint_can_be_fine_tuned_into_a_ladder(cli, folder):
    flags = "--load-from", STORED / "format_1_network.pth", "--max-delay", "0.5s"
    status, _, errors = cli(*training(folder, "run", *flags, **{"model.head.channels": 4, "train_cfg.max_epochs": 1}))
    assert (status, "3 of 3 classes keep their weights" in errors) == (0, True), errors
    assert len(init_segmentor("run/best.pth").describe().rungs) == 4


def test_a_studys_results_give_a_report(cli):
    found = json.loads(cli("report", STORED / "format_1_results.json", "--out", "report", "--json")[1])
    runs = json.loads((STORED / "format_1_results.json").read_text())["configurations"]["BF w_max=None"]["runs"]
    assert found["offline_f1_50"] == np.mean([row["f1_50"] for run in runs for row in run["test"].values()])


def test_a_sweep_knows_its_finished_jobs(cli, folder):
    study = "_base_ = ['bf_segment::bf_mstcn_wmax3.py']\n_sizes = [0]\nstudy = dict(grids=[dict(w_max=_sizes)])\n"
    Path("study.py").write_text(study)
    Path("done/results").mkdir(parents=True)
    Path("done/results/00cfcb9bac505098.json").write_text('{"test": {}}')  # as 0.1.0 named this job
    assert "1 already done" in cli("sweep", "study.py", "--data-root", folder, "--folds", 0, "--work-dir", "done")[2]
