"""Columns have roles, and recordings come in many shapes."""

import json
import pickle

import numpy as np
import pytest

from bf_segment.errors import InputError
from bf_segment.layouts import Corpus, DataSpec
from bf_segment.layouts.participants import guess_participants
from bf_segment.signals import Expected, find_recordings, open_signals, recordings_in
from bf_segment.signals.naming import is_one_recording
from tests.helpers import assert_refused
from tests.test_clock import NAN, UNIX_S, opened, streamed

NOISE = np.random.default_rng(0).normal(size=(9, 60)).round(3)
SEGMENTS = "start_frame,end_frame,label\n0,30,rest\n30,60,move\n"


def csv(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(root / name, content) if name.endswith(".npy") else (root / name).write_text(content)
    return root


def corpus_of(root, files=None, **keys):
    return Corpus(DataSpec(str(write(root, files or {})), **keys), lone_ok=True).checked()


def test_each_column_that_is_no_input_is_named_with_the_reason(tmp_path):
    count, halves = np.arange(60), np.arange(60) // 30
    others = {"sample": count, "Zeit": count / 50, "user_id": [3] * 60, "activity": halves, "place": ["lab"] * 60}
    inputs = {"index": NOISE[0], "phase": NOISE[1], "T": NOISE[2] + 20, "x": count, "steps": count // 9}
    signals = opened(tmp_path, csv(**others, **inputs, door=np.where(halves, "ON", "off")))
    assert signals.columns == (*inputs, "door")
    assert signals.read()[:, -1].tolist() == halves.tolist()
    assert list(signals.left_out) == list(others)
    assert [why.split()[-1] for why in signals.left_out.values()] == ["counter", "clock", "identity", "label", "text"]
    assert opened(tmp_path, csv(**others, **inputs), columns=("activity",)).read().ravel().tolist() == halves.tolist()
    assert opened(tmp_path, csv(**others, **inputs), reading={"time_column": "Zeit"}).fps == 50


def test_a_counter_without_a_title_is_left_out_unless_a_model_needs_its_width(tmp_path):
    text = csv(a=range(60), b=NOISE[0]).partition("\n")[2]
    assert opened(tmp_path, text).columns == ("column 2",)
    np.testing.assert_array_equal(streamed(text, columns=("column 2",))[0].ravel(), np.float32(NOISE[0]))
    assert opened(tmp_path, text, width=2).read()[-1, 0] == 59


def test_names_stay_distinct(tmp_path):
    assert opened(tmp_path, "x,y,x,y\n1,2,3,4\n").columns == ("x", "y", "x (2)", "y (2)")
    for columns in ("x", "y", "x (2)", "y (2)"), ("x", "y", "x", "y"):
        assert opened(tmp_path, "battery,x,y,x,y\n9,1,2,3,4\n", columns=columns).read().tolist() == [[1, 2, 3, 4]]
    assert opened(tmp_path, "V-,V+\n1,2\n", columns=("V+", "V-")).read().tolist() == [[2, 1]]
    for text, columns, words in ("V-,a\n1,2\n", ("V+",), "no column 'V"), ("x,x\n1,2\n", ("x",), "more than one"):
        with pytest.raises(InputError, match=words):
            opened(tmp_path, text, columns=columns)


def test_missing_cells_rows_and_frames(tmp_path):
    values = opened(tmp_path, "x,y\n,\n1,\nNA,n/a\n\n,\nnan,2\n,\n,\n").read()
    np.testing.assert_array_equal(values, [[NAN, NAN], [1, NAN], [NAN, NAN], [NAN, NAN], [NAN, 2]])
    numbered = opened(tmp_path, "frame,x\n1,5\n2,6\n3,7\n6,8\n").read()
    np.testing.assert_array_equal(numbered.ravel(), [5, 6, 7, NAN, NAN, 8])


def test_a_log_keeps_its_values_whatever_their_column_is_called(tmp_path):
    for title in "status", "level":
        text = f"time,sensor,{title},room\n0,door,ON,hall\n3,door,OFF,hall\n"
        signals = opened(tmp_path, text, fps=1, frames=6)
        assert (signals.read().ravel().tolist(), signals.left_out) == ([1, 1, 1, 0, 0, 0], {"room": "text"})


def test_sensors_that_take_turns_in_one_table_are_side_by_side(tmp_path):
    text = "time,sensor,x,y\n" + "".join(f"{t / 10},acc,{t},1.5\n{t / 10},gyro,{-t},2.5\n" for t in range(5))
    signals = opened(tmp_path, text)
    assert (signals.columns, signals.fps) == (("acc x", "acc y", "gyro x", "gyro y"), 10)
    assert signals.read()[3].tolist() == [3, 1.5, -3, 2.5]


def test_a_column_of_labels_is_the_truth_only_without_annotations(cli, tmp_path):
    labels = ["1.0"] * 20 + [""] * 10 + ["2"] * 30
    files = {"sensors/a.csv": csv(time=np.r_[0:10, 15:65] / 10, x=NOISE[0], label=labels)}
    corpus = corpus_of(tmp_path, files)
    assert corpus.expected.columns == ("x",)
    assert [segment[:3] for segment in corpus.examples["a"].timeline.segments] == [(0, 25, "1"), (35, 65, "2")]
    assert corpus_of(tmp_path, {"annotations/a.csv": SEGMENTS}).classes == {"action": ("move", "rest")}
    assert "Left out: label (a label)" in cli("check", tmp_path)[1]
    assert json.loads(cli("check", tmp_path, "--json")[1])["columns"] == ["x"]


def test_two_columns_of_labels_must_be_chosen_from(cli, tmp_path):
    write(tmp_path, {"a.csv": csv(x=NOISE[0], activity=["sit"] * 60, gesture=["wave"] * 60)})
    assert_refused(cli("check", tmp_path), "activity or by gesture", "--label-column")
    assert corpus_of(tmp_path, label_column=["activity", "gesture"]).classes == {
        "activity": ("sit",),
        "gesture": ("wave",),
    }


def test_an_input_that_gives_the_labels_away_is_reported(tmp_path):
    files = {"sensors/a.csv": csv(x=NOISE[0], cue=np.arange(60) // 30 + NOISE[1] / 100), "annotations/a.csv": SEGMENTS}
    told = [line for line in corpus_of(tmp_path, files).describe() if "all but equals the labels" in line]
    assert ["'cue'" in line for line in told] == [True]
    files["sensors/a.csv"] = csv(x=NOISE[0], is_rest=(np.arange(60) < 30) * 1)
    files["annotations/a.csv"] = SEGMENTS.replace("30,60,move", "30,45,move\n45,60,fall")
    assert "'is_rest' all but equals" in "".join(corpus_of(tmp_path, files).describe())


def test_one_table_for_many_recordings(tmp_path):
    rows = np.arange(60)
    columns = {"user": rows // 20 + 1, "trial": rows // 10 % 2, "time": rows % 10 / 5, "x": NOISE[0]}
    corpus = corpus_of(tmp_path, {"sensors/all.csv": csv(**columns, activity=np.where(rows % 10 < 4, "sit", "run"))})
    assert {name: example.participant for name, example in corpus.examples.items()} == {
        f"{user}_{trial}": user for user in "123" for trial in "01"
    }
    np.testing.assert_array_equal(corpus.examples["2_1"].features().ravel(), np.float32(NOISE[0, 30:40]))
    assert corpus.examples["2_1"].timeline.segments[0][:3] == (0, 4, "sit")
    assert recordings_in(tmp_path / "sensors/all.csv", corpus.expected) == list(corpus.examples)
    with pytest.raises(InputError, match="line 12: its time stamp goes back"):
        open_signals(tmp_path / "sensors/all.csv", corpus.expected).read()
    annotated = corpus_of(tmp_path, {"annotations/3_0.csv": "start_s,end_s,label\n0,2,rest\n"})
    assert (list(annotated.examples), annotated.classes) == (["3_0"], {"action": ("rest",)})


@pytest.mark.parametrize("between", ["/", "_"])
def test_a_recording_split_by_sensor_is_lined_up_by_its_stamps(tmp_path, between):
    files = {
        f"sensors/a{between}acc.csv": csv(time=UNIX_S + np.arange(60) / 10, x=np.arange(60)),
        f"sensors/a{between}gyro.csv": csv(time=UNIX_S + 0.5 + np.arange(11) / 2, x=np.arange(11)),
        f"sensors/a{between}Metadata.csv": "version,device\n2,phone\n",
    }
    corpus = corpus_of(tmp_path, files | {"annotations/a.csv": "start_s,end_s,label\n0,6,rest\n"})
    assert (corpus.expected.columns, corpus.fps) == (("acc x", "gyro x"), 10)
    wanted = np.c_[np.arange(60), np.r_[[NAN] * 5, np.arange(11).repeat(5)]]
    np.testing.assert_array_equal(corpus.examples["a"].features(), wanted)
    assert find_recordings(tmp_path / "sensors", columns=corpus.expected.columns)["a"] == tmp_path / "sensors/a"
    assert [is_one_recording(tmp_path / name, ["acc x"]) for name in ("sensors/a", "sensors")] == [True, False]
    (tmp_path / f"sensors/a{between}acc.csv").unlink()
    np.testing.assert_array_equal(open_signals(tmp_path / "sensors/a", corpus.expected).read()[0], [NAN, 0])


def test_a_recording_split_in_time_is_joined(tmp_path):
    timed = {f"timed/{n}.csv": csv(time=np.arange(5) / 10 + start, x=range(5)) for n, start in (("b", 0), ("a", 0.7))}
    plain = {f"{kind}/{name}{n}.csv": f"x\n{n}\n" for kind, name in (("parts", "part"), ("doubt", "")) for n in (9, 10)}
    write(tmp_path, timed | plain)
    np.testing.assert_array_equal(
        open_signals(tmp_path / "timed", Expected()).read().ravel(), [*range(5), NAN, NAN, *range(5)]
    )
    assert open_signals(tmp_path / "parts", Expected()).read().ravel().tolist() == [9, 10]
    with pytest.raises(InputError, match="follow one another or run side by side"):
        open_signals(tmp_path / "doubt", Expected())


def deeplabcut(parts, rows):
    header = [["scorer", *["net"] * 3 * len(parts)], ["bodyparts", *np.repeat(parts, 3)]]
    header.append(["coords", *["x", "y", "likelihood"] * len(parts)])
    return "".join(",".join(map(str, row)) + "\n" for row in header + [[n, *row] for n, row in enumerate(rows)])


POINTS = [[1, 2, 0.75, 3, 4, 1], [1, 2, 0.5, 3, 4, 1]]
MASKED = [[1, 2, 0.75, 3, 4, 1], [NAN, NAN, 0.5, 3, 4, 1]]


def test_deeplabcut_points_are_matched_by_name_and_missing_where_unlikely(tmp_path):
    text = deeplabcut(["nose", "tail"], POINTS)
    names = opened(tmp_path, text).columns
    assert names == ("nose_x", "nose_y", "nose_likelihood", "tail_x", "tail_y", "tail_likelihood")
    swapped = deeplabcut(["tail", "nose"], np.roll(POINTS, 3, 1))
    np.testing.assert_array_equal(opened(tmp_path, swapped, columns=names).read(), MASKED)
    np.testing.assert_array_equal(streamed(swapped, columns=names)[0], MASKED)
    np.testing.assert_array_equal(opened(tmp_path, text, columns=("nose_x",)).read().ravel(), [1, NAN])
    stored = ("coords", *["x", "y", "likelihood"] * 2)  # as a model of 0.2.0 lists them
    np.testing.assert_array_equal(opened(tmp_path, text, columns=stored).read(), np.c_[[0, 1], POINTS])
    np.testing.assert_array_equal(opened(tmp_path, text, reading={"min_likelihood": 0}).read(), POINTS)
    absent = opened(tmp_path, deeplabcut(["nose", "tail"], [*POINTS, [-1] * 6])).read()
    np.testing.assert_array_equal(absent, [*MASKED, [NAN, NAN, -1] * 2])


def test_deeplabcuts_binary_file_is_read_without_running_code(tmp_path):
    h5py = pytest.importorskip("h5py")
    titles = [("net", part, value) for part in ("nose", "tail") for value in ("x", "y", "likelihood")]
    rows = np.array(list(enumerate(POINTS)), [("index", "i8"), ("values_block_0", "f8", 6)])
    for name, pickled in ("a.h5", titles), ("b.h5", print):
        with h5py.File(tmp_path / name, "w") as file:
            stored = file.create_dataset("df_with_missing/table", data=rows)
            stored.attrs["values_block_0_kind"] = np.bytes_(pickle.dumps(pickled, 0))
    np.testing.assert_array_equal(open_signals(tmp_path / "a.h5", Expected()).read(), MASKED)
    with pytest.raises(InputError, match="not plain text"):
        open_signals(tmp_path / "b.h5", Expected())


def test_sleap_rows_are_placed_by_frame_and_by_animal(tmp_path):
    header = "track,frame_idx,head.x,head.y,head.score\n"
    one = opened(tmp_path, header + "track_0,1,1,2,0.5\ntrack_0,2,3,4,0.125\ntrack_7,4,5,6,1\n").read()
    np.testing.assert_array_equal(one[:, 0], [NAN, 1, NAN, NAN, 5])
    two = opened(tmp_path, header + "f,0,1,2,1\nf,1,3,4,1\nm,1,5,6,1\nm,2,7,8,1\n")
    assert two.columns[::3] == ("f head.x", "m head.x")
    np.testing.assert_array_equal(two.read()[:, ::3], [[1, NAN], [3, 5], [NAN, 7]])


def test_sleaps_binary_files(tmp_path):
    sio = pytest.importorskip("sleap_io")
    skeleton, video, track = sio.Skeleton(["head"]), sio.Video("a.mp4", open_backend=False), sio.Track("f")

    def frame(number, score):
        points, scores = np.array([[number, 2.0]]), np.array([score])
        return sio.LabeledFrame(video, number, [sio.PredictedInstance.from_numpy(points, skeleton, scores, 1, track)])

    labels = sio.Labels([frame(0, 1), frame(2, 0.125), frame(3, 0.5)])
    sio.save_slp(labels, str(tmp_path / "a.slp"), verbose=False)
    sio.save_analysis_h5(labels, str(tmp_path / "a.h5"))
    for name in "a.slp", "a.h5":
        signals = open_signals(tmp_path / name, Expected())
        assert signals.columns == ("head.x", "head.y", "head.score")
        np.testing.assert_array_equal(signals.read()[:, 0], [0, NAN, NAN, 3])


def test_trackers_file_names_are_matched_to_annotations(tmp_path):
    ending = "DLC_resnet50_miceJan5shuffle1_5000"
    names = [f"m1{ending}.csv", f"m1{ending}_filtered.csv", f"m1{ending}.h5", "labels.v001.000_m2.analysis.csv"]
    files = {f"features/{name}": csv(x=NOISE[number]) for number, name in enumerate(names)}
    corpus = corpus_of(tmp_path, files | {"annotations/m1.csv": SEGMENTS, "annotations/m2_labels.csv": SEGMENTS})
    assert [example.source.name for example in corpus.examples.values()] == [names[0], names[3]]
    write(tmp_path, {"features/m1DLC_hrnet_miceJan5shuffle2_200.csv": "x\n1\n"})
    with pytest.raises(InputError, match="two files for one recording"):
        find_recordings(tmp_path / "features")


@pytest.mark.parametrize(
    "names",
    [
        ["m1.mp4.predictions.000_m1.analysis.h5", "m1.mp4.predictions.slp"],
        ["m1.mp4.predictions.analysis.csv", "m1.mp4.predictions.analysis.h5", "m1.mp4.predictions.slp"],
        ["m1_superanimal_quadruped_hrnet_w32_.h5", "m1_superanimal_quadruped_hrnet_w32__filtered.csv"],
        [f"m1DLC_HrnetW32_aJan5shuffle1_snapshot_010_el{form}" for form in (".h5", "_skeleton.csv", "_filtered.csv")],
        [f"m1DeepCut_resnet50_aJan5shuffle1_900{form}" for form in (".h5", "filtered.csv", "_filtered_skeleton.csv")],
    ],
)
def test_of_the_files_of_one_run_of_a_tracker_the_plain_tracks_are_read(tmp_path, names):
    assert find_recordings(write(tmp_path, dict.fromkeys(names, ""))) == {"m1": tmp_path / names[0]}


def test_videos_that_are_passed_over_are_named(cli, tmp_path):
    write(tmp_path, recordings("ab") | {"videos/a.mp4": ""})
    assert "features/ is read, and not videos/ (--modality)." in cli("check", tmp_path)[1]
    assert corpus_of(tmp_path, modality="features").notes == []


def test_the_labels_say_which_axis_of_a_short_array_is_time(tmp_path):
    files = {"features/a.npy": np.ones((60, 128)), "annotations/a.csv": SEGMENTS}
    assert corpus_of(tmp_path, files).examples["a"].features().shape == (60, 128)


@pytest.mark.parametrize(
    ("names", "people"),
    [
        ("sub_00_run1 sub_00_run2 sub_01_run1", "sub_00 sub_00 sub_01"),
        ("sub-ann_ses-1 sub-ann_ses-2 sub-bob_ses-1", "sub-ann sub-ann sub-bob"),
        ("exp01_user01 exp02_user01 exp03_user02", "user01 user01 user02"),
        ("P01-trial1 P01-trial2 P02-trial1", "P01 P01 P02"),
        ("P01T1 P01T2 P02T1", "P01 P01 P02"),
        ("P016_balloon1 P016_tissue2 P017_balloon1", "P016 P016 P017"),
        ("P1_S1 P1_S2 P2_S1", "P1 P1 P2"),
        ("S1_Tea S1_Coffee S2_Tea", "S1 S1 S2"),
        ("R1_1 R1_2 R2_1", "R1 R1 R2"),
        ("video1_a video1_b video2_a", None),
        ("video1_part1 video1_part2 video2_part1", "video1 video1 video2"),
        ("S1_P1 S2_P1 S1_P2", None),
        ("ann_s1 ann_s2 bob_s1", None),
        ("01_1 01_2 02_1", "01 01 02"),
        ("ann-1 ann-2 bob-1", "ann ann bob"),
        ("ann_left ann_right bob_left", "ann ann bob"),
        ("2024-01-05_ann 2024-01-06_ann 2024-01-05_bob", "ann ann bob"),
        ("day1_ann day2_ann day1_bob", "ann ann bob"),
        ("video_01 video_02 video_03", "video_01 video_02 video_03"),
        ("lab_01 lab_02", "lab_01 lab_02"),
        ("a b c", "a b c"),
        ("walk_ann walk_bob sit_ann", None),
        ("ann1 ann2 bob1", None),
        ("lab_1_1 lab_1_2 lab_2_1", None),
    ],
)
def test_participants_are_read_from_names_or_asked_for(names, people):
    guess = guess_participants(names.split())
    assert (None if guess.doubt else " ".join(guess.people.values())) == people


def recordings(names, labels="annotations/{}.csv"):
    features = {f"features/{name}.npy": NOISE.T + number for number, name in enumerate(names)}
    return features | {labels.format(name): SEGMENTS for name in names}


def test_doubt_about_participants_stops_until_the_flag_settles_it(cli, tmp_path):
    write(tmp_path, recordings(["walk_ann", "walk_bob", "sit_ann", "sit_bob"]))
    assert_refused(cli("check", tmp_path), "could be 'sit' or 'ann'", "--participant")
    assert "Participants: 2 (ann, bob)" in cli("check", tmp_path, "--participant", "_(.+)")[1]


def test_every_file_in_folds_is_read_or_refused(cli, tmp_path):
    write(tmp_path, recordings("abcd") | {"folds/test_0.txt": "a\n", "folds/fold0-val.csv": "b.npy\n"})
    assert corpus_of(tmp_path).split == (["c", "d"], ["b"], ["a"])
    for name, words in {
        "holdout.txt": "not a list",
        "train 1.txt": "no list 'test 1.txt'",
        "test 0.txt": "keep one",
    }.items():
        write(tmp_path, {f"folds/{name}": "c\n"})
        assert_refused(cli("check", tmp_path), name, words)
        (tmp_path / "folds" / name).unlink()


def test_a_tested_class_that_is_never_trained_on_is_named(tmp_path):
    files = recordings("abcde") | {"annotations/b.csv": SEGMENTS.replace("move", "fall")}
    assert "Tested but never trained on: 'fall' (fold 1)." in corpus_of(tmp_path, files).describe()


def test_cholec80_has_its_customary_split(tmp_path):
    files = recordings([f"video{n:02}" for n in (1, 32, 33, 40, 41, 80)], "phase_annotations/{}-phase.txt")
    assert corpus_of(tmp_path, files).folds == {
        0: (["video01", "video32"], ["video33", "video40"], ["video41", "video80"])
    }
    assert len(corpus_of(tmp_path, folds=3).folds) == 3


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"labels/a.csv": SEGMENTS}, ["annotations and labels", "--annotations"]),
        ({"sensors/a.npy": NOISE.T}, ["features and sensors", "--modality"]),
        ({"a.mp4": ""}, ["videos", "features", "--modality"]),
        ({"folds/test.txt": "a", "splits/test.txt": "b"}, ["folds and splits"]),
    ],
)
def test_a_folder_that_can_be_read_in_two_ways_is_refused(cli, tmp_path, extra, words):
    assert_refused(cli("check", write(tmp_path, recordings("ab") | extra)), *words)


def test_sources_at_different_rates_are_joined_and_one_may_be_absent(cli, tmp_path):
    files = {"features/fold 0/a.npy": NOISE[:2, :6].T, "features/fold 0/b.npy": NOISE[2:4, :6].T}
    files |= {"sensors/a.csv": csv(time=np.arange(60) / 10, x=NOISE[4])}
    files |= {f"annotations/{name}.csv": "start_s,end_s,label\n0,3,rest\n3,6,move\n" for name in "ab"}
    corpus = corpus_of(tmp_path, files, modality="features,sensors", fps={"features": 1})
    assert [source[:4] for source in corpus.sources] == [("features", 2, None, 1), ("sensors", 1, ("x",), 10)]
    assert (corpus.fps, corpus.rates, corpus.expected.width) == (10, {"features": 1, "sensors": 10}, 3)
    a, b = corpus.examples.values()
    np.testing.assert_array_equal(a.features(), np.float32(np.c_[NOISE[:2, :6].T.repeat(10, 0), NOISE[4]]))
    assert (np.isnan(b.features()).sum(0).tolist(), list(b.sources)) == ([0, 0, 60], ["features"])
    assert b.timeline.segments[1][:2] == (30, 60)
    assert "The source sensors is missing, for want of a file, in b." in corpus.notes
    assert_refused(cli("check", tmp_path, "--modality", "features,sensors"), "--fps features=RATE")
    assert "another source 60" in cli("check", tmp_path, "--modality", "features,sensors", "--fps", "features=3")[2]


def test_a_source_that_starts_later_is_missing_until_then(tmp_path):
    files = {"imu/a.csv": csv(time=UNIX_S + np.arange(60) / 10, x=NOISE[0], label=["rest"] * 60)}
    files["emg/a.csv"] = csv(time=UNIX_S + 1 + np.arange(100) / 20, v=np.arange(100) % 7)
    example = corpus_of(tmp_path, files, modality=["emg", "imu"]).examples["a"]
    np.testing.assert_array_equal(example.features()[:, 0], np.r_[[NAN] * 20, np.arange(100) % 7])
    assert example.timeline.segments[0][:3] == (0, 120, "rest")


def test_a_reading_that_merely_rises_is_no_clock(tmp_path):
    rising = np.arange(60) ** 2
    assert opened(tmp_path, csv(T=20 + rising / 900, total=10**9 + rising)).columns == ("T", "total")


def test_a_setting_that_names_no_column_is_refused(cli, tmp_path):
    write(tmp_path, {"sensors/a.csv": csv(x=NOISE[0], state=np.arange(60) // 30), "annotations/a.csv": SEGMENTS})
    assert_refused(cli("check", tmp_path, "--label-column", "stat"), "no table has a column 'stat'")
    assert_refused(cli("check", tmp_path, "--background", "idle"), "background class 'idle'")
    assert "Left out: state (a label)" in cli("check", tmp_path, "--label-column", "State")[1]


def test_labels_in_one_of_a_recordings_files(tmp_path):
    files = {
        "sensors/a/acc.csv": csv(time=UNIX_S + np.arange(60) / 10, x=NOISE[0]),
        "sensors/a/pulse.csv": csv(time=UNIX_S + 1 + np.arange(5), rate=NOISE[1, :5], activity=list("ssrrr")),
    }
    corpus = corpus_of(tmp_path, files)
    assert corpus.expected.columns == ("acc x", "pulse rate")
    assert [segment[:3] for segment in corpus.examples["a"].timeline.segments] == [(10, 30, "s"), (30, 60, "r")]
    with pytest.raises(InputError, match="different labels, so they are not one recording"):
        corpus_of(tmp_path, {"sensors/a/acc.csv": csv(time=UNIX_S + np.arange(60) / 10, x=NOISE[0], label=["w"] * 60)})


@pytest.mark.parametrize("folder", ["", "sensors/"])
def test_annotations_may_lie_beside_their_tables(tmp_path, folder):
    corpus = corpus_of(tmp_path, {f"{folder}a.csv": csv(x=NOISE[0]), f"{folder}a_labels.csv": SEGMENTS})
    assert (list(corpus.examples), corpus.classes, corpus.notes) == (["a"], {"action": ("move", "rest")}, [])
