"""What earlier releases stored. They wrote the files in `stored/`, from synthetic data: never regenerate one."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from bf_segment.apis import inference_segmentor, init_segmentor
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


# The changelog's upgrade step.
RECIPE_OF_0_1 = {"model.decoder.fade": None, "model.head.loss.length_balance": 0}


@pytest.mark.parametrize(("recipe", "upgrade"), [("paper", {}), ("max_delay", RECIPE_OF_0_1)])
def test_a_run_resumes(cli, folder, recipe, upgrade):
    flags = "--resume", STORED / f"format_1_last_{recipe}.pth", *["--max-delay", "0.3s"] * (recipe == "max_delay")
    status, _, errors = cli(*training(folder, "run", *flags, **{"model.head.channels": 4, "data.fps": 10}, **upgrade))
    assert status == 0, errors
    assert torch.load("run/last.pth", weights_only=True)["meta"]["epoch"] == 3
    assert "Epoch(train) [2]" not in errors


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
