import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

from bf_segment.apis import load_config
from bf_segment.studies.analysis import Study
from bf_segment.studies.plan import Planner, configurations
from bf_segment.studies.results import read_study
from tests.helpers import TINY, assert_refused, tiny_options

METRICS = "accuracy", "edit", "macro_f1", "f1_10", "f1_25", "f1_50"


@pytest.fixture(scope="module")
def cluster():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": 0,
    }
    with LocalCluster(**options) as cluster:
        yield cluster


def write_study(folder, grids, **study):
    data = {"root": str(folder), "fps": 10}
    Path("study.py").write_text(
        f"_base_ = ['bf_segment::mstcn_acausal.py']\ndata = {data}\nstudy = {dict(grids=grids, **study)}\n"
    )


def scores(folder):
    found = read_study(Path(folder))["configurations"]
    return {name: [(run["validation"], run["test"]) for run in own["runs"]] for name, own in found.items()}


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_papers_grids_come_to_320(cli):
    names = json.loads(cli("sweep", "studies/paper", "--dry-run", "--json")[1])["names"]
    assert (len(set(names)), sum(name.startswith("RR") for name in names)) == (320, 28)
    assert json.loads(cli("sweep", "studies/laptop", "--dry-run", "--json")[1])["configurations"] < 20


def test_a_jobs_identity_follows_config_and_data_but_not_their_place(cli, folder):
    def ids(**options):
        cfg = load_config("study.py", TINY | options)
        return [job.id for job in Planner([0]).plan(configurations(cfg, "study.py", {})[0])[1]]

    write_study(folder, [{"w_max": [1]}], seeds=[0, 1])
    first = ids()
    assert len({*first, *ids(**{"optim_wrapper.optimizer.lr": 0.5})}) == 4
    moved = folder.rename(folder.with_name("moved"))
    assert ids(**{"data.root": str(moved), "work_dir": "elsewhere", "_helper": 1}) == first
    np.save(moved / "features" / "P3_0.npy", np.load(moved / "features" / "P3_0.npy") + 1e-3)
    changed = ids(**{"data.root": str(moved)})
    (moved / "annotations" / "P3_0.txt").write_text("cut\n" * 90)
    assert len({*first, *changed, *ids(**{"data.root": str(moved)})}) == 6


def test_crossval_on_its_own_cluster_equals_train_and_test_and_runs_nothing_twice(cli, folder):
    flags = "--data-root", folder, *tiny_options()
    status, out, _ = cli("crossval", "bf_mstcn_wmax1", "--workers", 1, "--json", *flags)
    table = json.loads(out)
    assert (status, table["recordings"], table["delay_frames"]) == (0, 5, 5)
    assert table["interval"]["accuracy"][0] <= table["accuracy"] <= table["interval"]["accuracy"][1]
    assert cli("train", "bf_mstcn_wmax1", "--fold", 3, "--work-dir", "alone", *flags)[0] == 0
    alone = json.loads(cli("test", "bf_mstcn_wmax1", "alone/best.pth", "--json")[1])
    assert scores("work_dirs/crossval_bf_mstcn_wmax1")["bf_mstcn_wmax1"][3][1] == {
        "P3_0": {key: alone[key] for key in METRICS}
    }
    _, out, notes = cli("crossval", "bf_mstcn_wmax1", *flags)
    assert "5 already done" in notes
    assert f"{table['f1_50']:.2f} ± {table['deviation']['f1_50']:.2f}" in out


def test_killing_a_worker_and_then_the_sweep_changes_no_result(cli, folder, cluster):
    write_study(folder, [{"w_max": [0, 2]}], folds=[0, 1, 2])
    flags = ["--scheduler", cluster.scheduler_address, *tiny_options(**{"train_cfg.max_epochs": 10})]
    assert cli("sweep", "study.py", "--work-dir", "calm", *flags)[0] == 0

    command = [sys.executable, "-m", "bf_segment", "sweep", "study.py", "--work-dir", "rough", *flags]
    with Client(cluster) as client, subprocess.Popen(command, stderr=subprocess.DEVNULL) as sweep:
        victim = next(iter(client.run(os.getpid).values()))
        wait_for(lambda: len(list(Path("rough").glob("runs/*/last.pth"))) == 2)
        os.kill(victim, signal.SIGKILL)
        wait_for(lambda: any(Path("rough").glob("results/[!.]*.json")))
        sweep.kill()
    assert len(list(Path("rough").glob("results/[!.]*.json"))) < 6
    assert cli("sweep", "study.py", "--work-dir", "rough", *flags)[0] == 0
    assert scores("rough") == scores("calm")


def test_a_failed_job_is_reported_and_stops_no_other(cli, folder, cluster):
    write_study(folder, [{"optim_wrapper.optimizer.lr": [1e30, 0.01]}], folds=[0])
    status, _, errors = cli(
        "sweep", "study.py", "--work-dir", "s", "--scheduler", cluster.scheduler_address, *tiny_options()
    )
    assert (status, len(list(Path("s/results").iterdir()))) == (1, 1)
    assert "error: grid 1 lr=1e+30, fold 0, seed 0:" in errors
    assert json.loads(cli("report", "s", "--json")[1])["unfinished_jobs"] == 1


def test_a_wrong_study_stops_before_any_job(cli, folder):
    for grid, words in ({"wmax": [1]}, "'wmax'"), ({"w_max": 1}, "list"), ({"w_max": [1, -1]}, "w_max must"):
        write_study(folder, [grid])
        assert_refused(cli("sweep", "study.py", *tiny_options()), words)
    write_study(folder, [{"w_max": [0, 3, None], "fixed": {"max_delay": "1s"}}])
    assert_refused(cli("sweep", "study.py", "--dry-run"), "max_delay='1s' sets 'w_max'")
    assert_refused(cli("report", folder), "holds no study")


def test_a_file_of_the_users_is_not_taken_for_the_studys_list(cli, folder):
    Path("study.json").write_text('{"protocol": 3}')
    assert_refused(cli("crossval", "auto", "--data-root", folder, "--work-dir", "."), "study.json", "not a study's")
    assert Path("study.json").read_text() == '{"protocol": 3}'


def made_up(rows):
    """A study of two folds from (method, settings, delay in frames, validation by fold, test by fold)."""
    found = {}
    for method, settings, delay, validation, test in rows:
        lateness = {"lateness_median_s": 0.1, "lateness_p90_s": 1.0, "missed_transitions": 5.0}
        runs = [
            {"id": "", "fold": fold, "seed": 0, "validation": {"f1_50": validation[fold]}, "lateness": lateness}
            | {"test": {f"r{fold}": dict.fromkeys(METRICS, test[fold])}, "inference_s": 0.1}
            for fold in range(2)
        ]
        options = {f"model.head.{key}": value for key, value in settings.items()}
        facts = {"method": method, "settings": settings, "options": options, "base": "mstcn_acausal", "fixed": {}}
        found[f"{method} {settings}"] = facts | {"delay_frames": delay, "offline": method == "RR", "runs": runs}
    data = {"layout": "folder", "modality": "features", "fps": 10, "synthetic": True}
    about = {"format_version": 1, "version": "0", "config": "<i>x</i>.py", "hardware": "CPU", "data": data}
    return about | {"participants": {"r0": "a", "r1": "b"}, "validated_on": ["r0"], "configurations": found}


CURVE = [
    ("BF", {"w_max": 0}, 0, (50, 50), (40, 40)),
    ("BF", {"w_max": 1}, 6, (70, 10), (72, 99)),
    ("BF", {"w_max": 2}, 10, (69, 60), (99, 74)),
    ("BF", {"w_max": 3}, 30, (70, 70), (77, 77)),
    ("RR", {"channels": 2}, 8, (30, 30), (36, 37)),
    ("RR", {"channels": 9}, 900, (80, 80), (80, 80)),
]


def test_each_fold_chooses_on_its_own_validation_and_never_on_test():
    study = Study(made_up(CURVE))
    point = study.curves()["BF"][0.5, 1]
    assert (list(point.chosen.values()), point.mean(), point.delay_s) == (["BF {'w_max': 1}", "BF {'w_max': 2}"], 73, 1)
    assert (study.shortest(0.9).delay_s, study.shortest(0.95).delay_s) == (1, 3)
    assert study.difference(point, study.offline()) == {"mean": -7, "interval": (-8, -6)}
    assert study.summary(point)["f1_50_never_validated"] == 74


def test_importance_finds_the_setting_that_matters():
    rows = [("BF", {"layers": n, "w_max": w}, w, (10 * n + w % 2,) * 2, (0, 0)) for n in range(4) for w in range(4)]
    found = Study(made_up(rows)).importance("BF")
    assert found["layers"]["share"] > 0.9
    assert found["layers"]["marginal"] == [(n, 10 * n + 0.5) for n in range(4)]


def test_the_report_stands_alone_keeps_text_as_text_and_gives_a_config_that_loads(cli):
    Path("results.json").write_text(json.dumps(made_up([*CURVE, ("=<script>", {"w_max": 9}, 99, (1, 1), (1, 1))])))
    status, out, _ = cli("report", "results.json")
    page = Path("report/report.html").read_text()
    assert (status, out.splitlines()[1]) == (0, "95% of the offline F1@50 (80.0): 3 s, with BF {'w_max': 3}")
    assert "synthetic" in page
    assert page.count("<img") == page.count('src="data:image/png') >= 3
    assert "<script>" not in page and "<i>" not in page and "http" not in page.split("base64")[0]
    assert "\n'=<script>" in Path("report/configurations.csv").read_text()
    assert "Local: against RR,BF,1.0,2.0" in Path("report/ratios.csv").read_text()
    assert load_config("report/reaches_95_percent.py").model.head.w_max == 3


def test_a_report_claims_no_offline_score_or_curve_that_the_study_lacks(cli):
    for rows, heading in (CURVE[:4], "longest-waiting F1@50 is 77.0"), (CURVE[:1], "40.00 ± 0.00"):
        Path("results.json").write_text(json.dumps(made_up(rows)))
        status, out, _ = cli("report", "results.json")
        page = Path("report/report.html").read_text()
        assert (status, heading in page, "<img" in page, "95%" in out) == (0, True, len(rows) > 1, len(rows) > 1)
        assert "offline" not in out + re.sub('base64,[^"]*', "", page)


def test_the_report_draws_importance_and_marginals(cli):
    sizes = [(layers, w_max) for layers in range(1, 5) for w_max in (0, 3, None)]
    rows = [
        ("BF", {"layers": n, "w_max": w}, n * (99 if w is None else w), (9 * n + (w or 1),) * 2, (n, n))
        for n, w in sizes
    ]
    Path("results.json").write_text(json.dumps(made_up(rows)))
    assert cli("report", "results.json")[0] == 0
    assert Path("report/importance.csv").read_text().splitlines()[1].startswith("BF,layers,0.")
    assert Path("report/importance_1.pdf").read_bytes().startswith(b"%PDF")
