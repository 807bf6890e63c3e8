import json
import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from bf_segment.apis import init_segmentor, load_config, resolve_config
from bf_segment.engine import checkpoint_hook
from bf_segment.ownership import exclusive
from tests.helpers import TINY, assert_refused, tiny_options, write_folder

TOOLS = Path(__file__).parents[1] / "tools"


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def assert_equal_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), atol=0, rtol=0)


def training(folder, work_dir, *flags, **options):
    return [
        "train",
        "bf_mstcn_wmax3",
        "--data-root",
        folder,
        "--fps",
        10,
        "--work-dir",
        work_dir,
        *flags,
        *tiny_options(**options),
    ]


def test_a_run_learns_and_its_checkpoint_is_whole_plain_data(cli, trained):
    root, best = trained
    stored = torch.load(best, weights_only=True)
    assert (stored["format_version"], stored["model"]["tracks"]) == (3, {"action": ["cut", "idle", "tie"]})
    status, out, _ = cli("test", "bf_mstcn_wmax3", best, "--json", "--work-dir", "scores")
    scores = json.loads(out)
    assert (status, scores["delay_frames"], list(scores["recordings"])) == (0, 5, ["P0_0", "P0_1", "P5_0", "P5_1"])
    assert scores["accuracy"] > 80
    assert {"scores.txt", "confusion.png", "P0_0.png"} <= {path.name for path in Path("scores/test").rglob("*")}
    assert cli("predict", best, root / "features" / "P0_0.npy", "--out", "P0_0.txt")[0] == 0
    alone = json.loads(cli("evaluate", "P0_0.txt", root / "annotations" / "P0_0.txt", "--json")[1])
    assert alone["f1_50"] == scores["recordings"]["P0_0"]["f1_50"]


def test_statistics_come_from_training_alone_and_the_best_epoch_is_kept(cli, folder):
    assert cli(*training(folder, "run", "--tensorboard", **{"train_cfg.max_epochs": 6}))[0] == 0
    seen = np.concatenate([np.load(folder / "features" / f"P{person}_0.npy") for person in (2, 3, 4)])
    np.testing.assert_allclose(weights("run/best.pth")["backbone.center"], seen.mean(0), atol=1e-6)
    logged = [json.loads(line) for line in next(Path("run").glob("*/vis_data/scalars.json")).read_text().splitlines()]
    by_epoch = [row["f1_50"] for row in logged if "f1_50" in row]
    assert len(by_epoch) == 6
    assert json.loads(cli("test", "bf_mstcn_wmax3", "run/best.pth", "--split", "val", "--json")[1])["f1_50"] == max(
        by_epoch
    )
    assert any(Path("run").glob("*/vis_data/events.out.tfevents*"))


def test_seeds_repeat_and_an_earlier_run_is_shelved_not_overwritten(cli, folder):
    for work_dir, seed in ("a", 1), ("b", 1), ("b", 2):
        assert cli(*training(folder, work_dir, "--seed", seed))[0] == 0
    assert_equal_weights("a/best.pth", next(Path("b/previous").glob("*/best.pth")))
    with pytest.raises(AssertionError):
        assert_equal_weights("a/best.pth", "b/best.pth")


def test_a_run_stopped_at_any_save_resumes_to_the_same_weights(cli, folder, monkeypatch):
    command = lambda work_dir, *flags: training(folder, work_dir, "--max-delay", "0.3s", *flags, updates_per_epoch=2)  # noqa: E731
    assert cli(*command("whole"))[0] == 0
    write = checkpoint_hook.write_checkpoint
    for stop_at in range(4):
        saves = iter(range(99))

        def stopping(checkpoint, path, saves=saves, stop_at=stop_at):
            if next(saves) == stop_at:
                raise KeyboardInterrupt
            write(checkpoint, path)

        monkeypatch.setattr(checkpoint_hook, "write_checkpoint", stopping)
        assert cli(*command(f"cut{stop_at}"))[0] == 130
        monkeypatch.setattr(checkpoint_hook, "write_checkpoint", write)
        assert cli(*command(f"cut{stop_at}", "--resume"))[0] == 0
        for name in "last.pth", "best.pth":
            assert_equal_weights(f"cut{stop_at}/{name}", f"whole/{name}")


KILLED_MID_SAVE = """
import os, pathlib, signal, sys
from bf_segment.cli.main import main
write, calls = pathlib.Path.write_bytes, []
def dying(path, content):
    calls.extend([path] * ("last" in path.name))
    if len(calls) == 2:
        write(path, content[: len(content) // 2])
        os.kill(os.getpid(), signal.SIGKILL)
    return write(path, content)
pathlib.Path.write_bytes = dying
main(sys.argv[1:])
"""


def test_a_run_killed_in_the_middle_of_a_save_resumes_elsewhere_too(cli, folder):
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_MID_SAVE, *map(str, training(folder, "cut"))], capture_output=True
    )
    assert killed.returncode == -9, killed.stderr
    assert torch.load("cut/last.pth", weights_only=True)["meta"]["epoch"] == 1
    before = Path("cut/best.pth").read_bytes()
    assert cli(*training(folder, "whole"))[0] == cli(*training(folder, "moved", "--resume", "cut/last.pth"))[0] == 0
    assert Path("cut/best.pth").read_bytes() == before
    status, out, log = cli(*training(folder, "cut", "--resume"))
    assert (status, out) == (0, "cut/best.pth\n") and "WARNING" not in log
    for run in "cut", "moved":
        assert_equal_weights(f"{run}/last.pth", "whole/last.pth")
        assert_equal_weights(f"{run}/best.pth", "whole/best.pth")
    assert not any(Path("cut").glob(".*partial*"))
    assert_refused(cli(*training(folder, "cut", "--resume", "--fold", 1)), "cannot be resumed", "fold")
    assert_refused(cli(*training(folder, "cut", "--resume", **{"model.head.w_max": 1})), "model.head")
    assert_refused(cli(*training(folder, "cut", "--resume", "whole/best.pth")), "no training state")


def test_fine_tuning_keeps_the_classes_that_carry_over(cli, trained, tmp_path):
    other = write_folder(tmp_path / "other", classes=("tie", "saw", "cut", "a"), seed=1)
    flags = "--load-from", trained[1], "--max-delay", "0.5s"
    assert (
        cli(*training(other, "tuned", *flags, **{"optim_wrapper.optimizer.lr": 0, "train_cfg.max_epochs": 1}))[0] == 0
    )
    old, new = weights(trained[1]), weights("tuned/best.pth")
    assert init_segmentor("tuned/best.pth").tracks == {"action": ("a", "cut", "saw", "tie")}
    torch.testing.assert_close(
        new["head.network.stages.1.exit.weight"][[1, 3]], old["head.network.stages.1.exit.weight"][[0, 2]]
    )
    for key in "head.network.stages.0.taps", "backbone.scale":
        torch.testing.assert_close(new[key], old[key])
    assert_refused(cli(*training(other, "x", *flags[:2])), "backbone.normalize='robust'")
    assert_refused(cli(*training(other, "x", *flags, **{"model.head.channels": 8})), "does not fit")


def test_any_names_survive_the_dumped_config(cli, folder):
    tracks = ["class", "O'Neil\\", "type"]
    for path in list((folder / "annotations").iterdir()):
        path.unlink()
        rows = [
            f"{start},{start + 45},{label},{track}" for track in tracks for start, label in ((0, "it's"), (45, "é %s"))
        ]
        path.with_suffix(".csv").write_text("\n".join(["start_frame,end_frame,label,track", *rows]))
    assert cli(*training(folder, "run"))[0] == cli("test", "run/bf_mstcn_wmax3.py", "run/best.pth")[0] == 0
    assert dict(load_config("run/bf_mstcn_wmax3.py").model.tracks) == {track: ["it's", "é %s"] for track in tracks}


def test_a_class_spelt_another_way_is_not_scored_as_an_error(cli, trained, tmp_path):
    other = write_folder(tmp_path / "other", classes=("Cut", "idle", "tie"), seed=1)
    assert_refused(cli("test", "bf_mstcn_wmax3", trained[1], "--data-root", other), "'Cut'", "'cut'")
    files = trained[0] / "annotations" / "P0_0.txt", other / "annotations" / "P0_0.txt"
    assert_refused(cli("evaluate", *files), "other", "'Cut'", "'cut'")


def test_class_weights_by_name_or_balanced(folder):
    (folder / "annotations" / "P2_0.txt").write_text("cut\n" * 90)

    def resolved(setting):
        return resolve_config(
            "bf_mstcn_wmax3", folder, options={"model.head.loss.class_weight": setting}
        ).model.head.loss

    assert resolved({"tie": 3}).class_weight == [1, 1, 3]
    assert resolved("balanced").class_weight == pytest.approx([90 / 150, 90 / 60, 90 / 60])


def test_a_final_model_trains_on_everyone_and_no_model_is_tested_on_what_it_saw(cli, folder):
    assert cli(*training(folder, "all", "--fold", "all"))[0] == cli(*training(folder, "one", "--fold", 1))[0] == 0
    assert len(torch.load("all/best.pth", weights_only=True)["data"]["trained_on"]) == 5
    assert_equal_weights("all/best.pth", "all/last.pth")
    assert_refused(cli("test", "bf_mstcn_wmax3", "all/best.pth"), "no test recordings")
    flags = "--split", "train", "--average", "pooled", "--json", "--cfg-options", "data.background=idle"
    scores = json.loads(cli("test", "bf_mstcn_wmax3", "all/best.pth", *flags)[1])
    assert (scores["average"], scores["background"]) == ("pooled", ["idle"])
    assert json.loads(cli("test", "bf_mstcn_wmax3", "one/best.pth", "--data-root", folder, "--json")[1])["fold"] == 1
    assert_refused(cli("test", "bf_mstcn_wmax3", "one/best.pth", "--fold", 0), "was trained on P0_0")


def test_two_processes_train_and_score_an_odd_number_as_one_does(cli, tmp_path):
    root = write_folder(tmp_path / "odd", people=5, trials=3)
    with socket.create_server(("127.0.0.1", 0)) as free:
        environment = os.environ | {
            "PORT": str(free.getsockname()[1]),
            "PYTHON": sys.executable,
            "CUDA_VISIBLE_DEVICES": "",
        }

    def run(*words):
        done = subprocess.run(list(map(str, words)), env=environment, capture_output=True, text=True, timeout=200)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    _, config, *flags = training(root, "two", "--max-delay", "0.3s")
    assert run(TOOLS / "dist_train.sh", config, 2, *flags).split() == ["two/best.pth"]
    two = json.loads(run(TOOLS / "dist_test.sh", config, "two/best.pth", 2, "--json"))
    assert len(two["recordings"]) == 3
    assert two == json.loads(cli("test", config, "two/best.pth", "--json")[1])


def test_the_slurm_script_passes_its_arguments_on(tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "GPUS": "16"}
    command = [TOOLS / "slurm_train.sh", "gpu", "job", "a b.py", "--fold", "1"]
    words = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert words[-6:] == ["train", "a b.py", "--fold", "1", "--launcher", "slurm"]
    assert [words[words.index(flag) + 1] for flag in ("--ntasks", "--gres")] == ["16", "gpu:8"]


def test_a_resolved_config_runs_outside_our_commands(cli, folder):
    options = {"optim_wrapper.paramwise_cfg.bias_lr_mult": 2}
    resolve_config("bf_mstcn_wmax3", folder, options=TINY | options | {"data.fps": 10, "work_dir": "theirs"}).dump(
        "a.py"
    )
    command = ["-c", "from mmengine import RUNNERS, Config; RUNNERS.build(Config.fromfile('a.py')).train()"]
    subprocess.run([sys.executable, *command], check=True, capture_output=True)
    assert cli(*training(folder, "ours", **options))[0] == 0
    assert_equal_weights("theirs/best.pth", "ours/best.pth")


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_no_code_runs_from_a_checkpoint_and_damage_is_noticed(cli, trained, folder):
    good, source = torch.load(trained[1], weights_only=True), folder / "features" / "P0_0.npy"
    content = trained[1].read_bytes()
    torch.save(good | {"meta": Payload()}, "payload.pth")
    Path("pickle.pth").write_bytes(pickle.dumps(Payload()))
    torch.save(good | {"model": {"type": "os.mkdir", "path": "ran"}}, "dotted.pth")
    torch.save(good | {"model": good["model"] | {"head": {"type": "os.mkdir", "path": "ran"}}}, "nested.pth")
    torch.save(good | {"format_version": 99}, "later.pth")
    torch.save(good["state_dict"], "bare.pth")
    Path("cut.pth").write_bytes(content[: len(content) // 2])
    at = content.index(good["state_dict"]["head.network.stages.0.taps"].numpy().tobytes())
    Path("flipped.pth").write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
    for path in sorted(Path().glob("*.pth")):
        assert_refused(cli("predict", path, source), path)
    assert_refused(cli(*training(folder, "x", "--load-from", "payload.pth")), "nothing in it was run")

    assert cli(*training(folder, "run"))[0] == 0
    last = torch.load("run/last.pth", weights_only=True)
    torch.save(last | {"meta": last["meta"] | {"config": "open('ran', 'w')"}}, "run/last.pth")
    assert cli(*training(folder, "run", "--resume"))[0] == 0
    assert not Path("ran").exists()


def test_a_full_disk_names_the_file_and_leaves_the_old_one(cli, folder, monkeypatch):
    assert cli(*training(folder, "run"))[0] == 0
    before = Path("run/last.pth").read_bytes()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert_refused(cli(*training(folder, "run", "--resume", **{"train_cfg.max_epochs": 4})), "run/", "No space")
    assert Path("run/last.pth").read_bytes() == before
    assert not any(Path("run").glob(".*partial*"))


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("model.head.wmax=3", "wmax"),
        ("model.head.w_max=-2", "w_max"),
        ("model.head.dropout=1", "dropout"),
        ("model.head.dropout=half", "not 'half'"),
        ("model.augmentation.strech=1", "strech"),
        ("data.flod=1", "flod"),
        ("data.background=rest", "'rest'"),
        ("model.head.loss.class_weight.saw=2", "'saw'"),
        ("train_cfg.max_epochs=0", "max_epochs"),
        ("optim_wrapper.optimizer.type=Adamm", "Adamm"),
        ("optim_wrapper.optimizer.lr=1e30", "diverged"),
        ("oops", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_is_one_line(cli, folder, option, words):
    assert_refused(cli(*training(folder, "run"), option), words)


def test_configs_are_found_by_name_and_as_a_base(cli):
    Path("mine.py").write_text('_base_ = ["bf_segment::bf_mstcn_wmax3.py"]\nmodel = dict(head=dict(channels=7))\n')
    Path("child.py").write_text('\ufeff_base_ = "./mine.py"\nmodel = dict(head=dict(w_max=2))\n')
    head = load_config("child.py").model.head
    assert (head.channels, head.w_max, head.num_refinements) == (7, 2, 3)
    Path("broken.py").write_text("model = dict(\n")
    assert_refused(cli("delay", "broken.py"), "broken.py, line 1")
    assert_refused(cli("delay", "bf_mstcn_wmax4"), "bf_mstcn_wmax3")


@pytest.mark.parametrize(
    "name", ["suturing_features", "suturing_kinematics", "jigsaws", "gtea", "50salads", "breakfast"]
)
def test_every_dataset_base_combines_with_the_model(cli, name):
    bases = [f"datasets/{name}", "models/mstcn", "schedules/adam_40e", "default_runtime"]
    Path("mine.py").write_text(f"_base_ = {[f'bf_segment::_base_/{base}.py' for base in bases]}\nmax_delay = '2s'\n")
    figures = json.loads(cli("delay", "mine.py", "--json")[1])
    assert 1.9 < figures["delay_s"] <= 2
    assert_refused(cli("train", "mine.py"), "data/", "no such folder")


def test_a_final_model_decodes_with_a_fade_from_its_training_labels(cli, folder):
    for person in range(5):
        (folder / "annotations" / f"P{person}_0.txt").write_text(("cut\n" * 8 + "tie\n" * 22) * 3)
    assert cli(*training(folder, "all", "--fold", "all", "--max-delay", "1s", step_s=0.2))[0] == 0
    rung = init_segmentor("all/best.pth").describe().rung()
    assert (rung.lag, rung.tracks) == (1, ((1, 2.5, 4, 1),))
    given = {"model.decoder.switch_cost": 2, "model.decoder.hysteresis": 1}
    assert cli(*training(folder, "given", "--max-delay", "1s", **given))[0] == 0
    assert init_segmentor("given/best.pth").describe().rung().tracks[0][:3] == (2, 1, None)


def test_on_the_synthetic_set_context_and_look_ahead_matter(cli):
    assert cli("demo", "demo")[0] == 0

    def score(layers, w_max):
        sizes = {"model.head.num_generator_layers": layers, "model.head.num_refinements": int(layers > 1)}
        options = tiny_options(**sizes, **{"model.head.w_max": w_max, "train_cfg.max_epochs": 8})
        assert cli("train", "bf_mstcn_wmax3", "--data-root", "demo", "--work-dir", "run", *options)[0] == 0
        return torch.load("run/best.pth", weights_only=True)["meta"]["validation"]["f1_50"]

    assert score(layers=1, w_max=0) + 20 < score(layers=6, w_max=0) < score(layers=6, w_max=3) - 10


def test_a_config_in_the_work_dir_is_not_replaced_and_stale_scores_are_shelved(cli, folder):
    Path("run").mkdir()
    Path("run/mine.py").write_text(text := "_base_ = ['bf_segment::bf_mstcn_wmax3.py']  # my notes\n")
    command = ["train", "run/mine.py", *training(folder, "run")[2:]]
    assert cli(*command)[0] == cli("test", "run/mine.py", "run/best.pth")[0] == 0
    assert cli(*command, "--resume")[0] == 0
    assert Path("run/test/scores.json").exists()  # the run was over, so the model is the same
    assert cli(*command)[0] == 0
    assert Path("run/mine.py").read_text() == text
    assert sorted(path.name for path in Path("run").glob("*.py")) == ["mine.py", "mine_2.py"]
    assert not Path("run/test").exists() and any(Path("run/previous").glob("*/test/scores.json"))
    with exclusive(Path("run")):
        assert_refused(cli(*command), "another run")


def test_predict_and_export_replace_only_their_own_files(cli, trained, folder):
    labels = {path: path.read_bytes() for path in (folder / "annotations").iterdir()}
    command = "predict", trained[1], folder / "features", "--format", "labels", "--out"
    assert_refused(cli(*command, folder / "annotations"), "P0_0.txt", "--overwrite")
    assert labels == {path: path.read_bytes() for path in labels}
    assert cli(*command, "out")[0] == cli(*command, "out")[0] == 0
    Path("out/P1_0.txt").write_text("corrected\n")
    assert_refused(cli(*command, "out"), "P1_0.txt", "changed")
    assert cli(*command, "out", "--overwrite")[0] == 0
    source = folder / "features" / "P0_0.npy"
    assert_refused(cli("predict", trained[1], source, "--out", "o.csv", "--probabilities", "o.csv"), "two outputs")
    Path("theirs.onnx").write_text("someone's model")
    assert_refused(cli("export", trained[1], "theirs.onnx"), "--overwrite")


def test_scoring_on_validation_recordings_says_so(cli, folder):
    assert cli(*training(folder, "run"))[0] == 0
    assert json.loads(cli("test", "bf_mstcn_wmax3", "run/best.pth", "--json")[1])["notes"] == []
    assert "served to validate" in cli("test", "bf_mstcn_wmax3", "run/best.pth", "--fold", 1)[1]
