import json
import resource
import runpy
import shlex
import subprocess
import sys
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from bf_segment.apis import inference_segmentor, init_segmentor, load_config, train
from bf_segment.datasets.frames import ClassBalancedFrameSampler, FrameDataset
from bf_segment.engine.extraction import extract, load_extractor
from bf_segment.errors import InputError
from bf_segment.layouts import Corpus, DataSpec
from bf_segment.runtime.live import Meter, run_stream
from bf_segment.synthetic.videos import write_videos
from bf_segment.timeline import Timeline, Track, concatenate, read_timeline, write_timeline
from bf_segment.video.frame_cache import cache_frames
from bf_segment.video.reader import Video
from bf_segment.video.writer import write_video
from tests.helpers import TINY, assert_refused, assert_same, segmentor, tiny_options
from tests.test_annotations import boris_project
from tests.test_stream import EXAMPLE, closed

FRAMES = 70
SMALL = {"extractor.name": "test_resnet", "extractor.size": 32, "extractor.pretrained": False}


def numbered(number):
    """Eight stripes that spell the number in binary, over a red band."""
    pixels = np.zeros((64, 128, 3), np.uint8)
    pixels[:48] = (255 * (number >> np.arange(8) & 1)).repeat(16)[:, None]
    pixels[48:, :, 0] = 220
    return pixels


def number_in(pixels):
    height, width, _ = pixels.shape
    red, green, blue = pixels[-2, width // 2]
    assert red > 180 > 60 > max(green, blue)
    return int((pixels[height // 3, width // 16 :: width // 8, 1] > 127) @ 2 ** np.arange(8))


def encode(path, codec="libx264", options=None, times=None, rate=25, rotation=0, muxing=None):
    with av.open(path, "w", options=muxing or {}) as container:
        stream = container.add_stream(codec, rate, options or {"g": "12"})
        stream.metadata["title"] = container.metadata["title"] = "Cafe"
        turned, encoder = np.rot90(numbered(0), -rotation // 90), stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *turned.shape[:2], "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        if times:
            encoder.time_base = Fraction(1, 1000)
        for number in range(FRAMES):
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(np.rot90(numbered(number), -rotation // 90)), "rgb24"
            )
            if times:
                frame.pts, frame.time_base = times[number], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


KINDS = {
    "h264.mp4": {},
    "ntsc.mkv": {"rate": Fraction(30000, 1001)},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "log-level=none"}},
    "vp9.webm": {"codec": "libvpx-vp9", "rate": 30},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2", "g": "12", "b": "1M"}},
    "h264.ts": {},
    "portrait.mp4": {"rotation": 90},
    "upside down: ü.mp4": {"rotation": 180},
}


@pytest.mark.parametrize("name", KINDS)
def test_every_frame_arrives_once_in_order_upright_and_in_rgb(tmp_path, name):
    video = Video(encode(tmp_path / name, **KINDS[name]))
    assert video.fps == pytest.approx(float(KINDS[name].get("rate", 25)))
    assert [number_in(frame.rgb(None)) for frame in video] == list(range(FRAMES))
    assert [number_in(frame.rgb(96)) for frame in video.sampled(video.fps)] == list(range(FRAMES))
    assert video.count(video.fps) == FRAMES


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mp4"])
def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path, name):
    written = encode(path := tmp_path / name).read_bytes()
    assert b"Cafe" in written
    path.write_bytes(written.replace(b"Cafe", "Café".encode("latin-1")))
    assert [number_in(frame.rgb(None)) for frame in Video(path)] == list(range(FRAMES))


def test_a_trim_by_stream_copy_starts_at_its_cut(tmp_path):
    with av.open(encode(tmp_path / "whole.mp4")) as source, av.open(tmp_path / "trim.mp4", "w") as target:
        copy = target.add_stream_from_template(source.streams.video[0])
        shift = int(Fraction(7, 25) / source.streams.video[0].time_base)
        for packet in filter(lambda packet: packet.size, source.demux(video=0)):
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, copy
            target.mux(packet)
    video = Video(tmp_path / "trim.mp4")
    assert [number_in(frame.rgb(None)) for frame in video.sampled(25)] == list(range(7, FRAMES))
    assert video.count(25) == FRAMES - 7


def test_a_variable_rate_is_sampled_by_time_and_frame_labels_follow(tmp_path):
    times = [40 * i if i < 30 else 1200 + 100 * (i - 30) for i in range(FRAMES)]
    video = Video(encode(tmp_path / "a.mp4", times=times))
    assert [number_in(frame.rgb(None)) for frame in video] == list(range(FRAMES))
    showing = [int(np.searchsorted(times, tick * 50, "right")) - 1 for tick in range(video.count(20))]
    assert [number_in(frame.rgb(None)) for frame in video.sampled(20)] == showing
    (tmp_path / "a.txt").write_text("early\n" * 40 + "late\n" * 30)
    timeline = Corpus(DataSpec(str(tmp_path), fps=20, fold="all")).checked().examples["a"].timeline
    assert timeline.labels.tolist() == [int(frame >= 40) for frame in showing]


def test_a_folder_of_frames_in_natural_order_and_any_mode(tmp_path):
    for number in range(12):
        Image.fromarray(numbered(number)).convert(["RGB", "RGBA", "P"][number % 3]).save(tmp_path / f"img_{number}.png")
    assert [number_in(frame.rgb(96)) for frame in Video(tmp_path, 5)] == list(range(12))


@pytest.mark.parametrize("name", ["h264.mp4", "ntsc.mkv", "vp9.webm", "mpeg4.avi"])
def test_a_truncated_video_is_an_error_that_names_the_frame(tmp_path, name):
    path = encode(tmp_path / name, **KINDS[name], muxing={"movflags": "faststart"} if name.endswith("mp4") else {})
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 3 // 4])
    with pytest.raises(InputError, match=rf"{name}, frame [1-6]?\d: .*truncated"):
        list(Video(path))


@pytest.fixture(scope="module")
def origin():
    return load_extractor("test_resnet", 32, pretrained=False)


def test_extraction_gives_a_row_a_sampled_frame_and_redoes_only_what_is_stale(tmp_path, origin):
    videos, out = {name: encode(tmp_path / f"{name}.mp4") for name in "abc"}, tmp_path / "out"
    assert [path.stem for path in extract(videos, out, origin, stride=3, shard=(1, 2))] == ["b"]
    assert [path.stem for path in extract(videos, out, origin, stride=3)] == ["a", "c"]
    wanted = origin.extractor(torch.from_numpy(np.stack([frame.rgb(32) for frame in Video(videos["a"])][::3])))
    np.testing.assert_allclose(np.load(out / "a.npy"), wanted, atol=1e-5)
    note = json.loads((out / "a.npy.json").read_text())
    assert (note["frames"], note["fps"], note["extractor"]["name"]) == (FRAMES, 25, "test_resnet")

    (out / "a.npy").write_bytes((out / "a.npy").read_bytes()[:-8])
    encode(videos["b"], options={"g": "5"})
    assert [path.stem for path in extract(videos, out, origin, stride=3)] == ["a", "b"]
    assert len(extract(videos, out, origin, stride=2)) == 3
    np.save(out / "a.npy", np.load(out / "a.npy") / 2)
    assert extract(videos, out, origin, stride=2) == []
    with pytest.raises(InputError, match="changed since"):
        extract(videos, out, origin, stride=3)
    (out / "mine.npy.json").write_text("{}")
    with pytest.raises(InputError, match="not the note"):
        extract({"mine": videos["a"]}, out, origin)
    (out / "c.npy.json").unlink()
    with pytest.raises(InputError, match="did not write it"):
        extract(videos, out, origin, stride=2)


def test_a_damaged_video_leaves_those_before_it_done_and_nothing_of_its_own(tmp_path, origin):
    videos = {name: encode(tmp_path / f"{name}.mkv") for name in "ab"}
    videos["b"].write_bytes(videos["b"].read_bytes()[:-1500])
    with pytest.raises(InputError, match=r"b\.mkv, frame"):
        extract(videos, tmp_path / "out", origin)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [".bf-segment", "a.npy", "a.npy.json"]


def test_a_boris_observation_over_two_videos_is_split_between_them(tmp_path):
    encode(tmp_path / "ann_1.mp4")
    encode(tmp_path / "bob_1.mp4", options={"g": "5"})
    files = ["C:\\films\\ann_1.mp4", "/films/bob_1.mp4"]
    events = [[1, "", "sneeze", "", ""], [2, "", "cut", "", ""], [3.2, "", "cut", "", ""]]
    entry = {"events": events, "file": {"1": files}, "media_info": {"length": dict.fromkeys(files, 2.8)}}
    (tmp_path / "lab.boris").write_text(boris_project({"day 1": entry}))
    corpus = Corpus(DataSpec(str(tmp_path))).checked()
    assert [s[:2] for e in corpus.examples.values() for s in e.timeline.segments if s.label == "cut"] == [
        (50, 70),
        (0, 10),
    ]
    assert "Point events, which have no duration, are left out: 1." in corpus.notes
    (tmp_path / "bob_1.mp4").unlink()
    (tmp_path / "lab.boris").write_text(boris_project({"day 1": entry}).replace("bob_1", "bob's 1"))
    assert shlex.split(Corpus(DataSpec(str(tmp_path))).problems[0].cause.partition("--exclude")[2]) == ["bob's 1"]


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    root = tmp_path_factory.mktemp("films")
    write_videos(root, np.random.default_rng(0))
    return root


@pytest.fixture(scope="module")
def bundled(films):
    options = {"data.root": str(films), "work_dir": str(films.parent / "bundled"), "train_cfg.max_epochs": 4}
    return train(load_config("video", TINY | SMALL | options), quiet=True)


def test_one_checkpoint_reads_video_whole_streamed_or_as_features(cli, films, bundled):
    source, model = films / "videos" / "S001_synthetic.mp4", init_segmentor(bundled)
    wanted = inference_segmentor(model, source)
    assert json.loads(cli("test", "video", bundled, "--json")[1])["accuracy"] > 50
    assert closed(cli("stream", bundled, source)[1]) == wanted.segments
    stream = model.stream()
    assert_same(concatenate([*(stream.push(frame.rgb(32)) for frame in Video(source)), stream.flush()]), wanted)
    assert cli("extract", source, "features", "--extractor", bundled)[0] == 0
    assert_same(inference_segmentor(model, "features/S001_synthetic.npy"), wanted)
    assert model.runtime().trace_delay() == model.delay_frames == 10


def test_onnx_alone_goes_from_pixels_to_the_same_labels(cli, films, bundled):
    status, _, errors = cli("export", bundled, "step.onnx")
    assert (status, errors) == (0, "")
    step, extractor = map(onnxruntime.InferenceSession, ("step.onnx", "step.extractor.onnx"))
    source, example = films / "videos" / "S001_synthetic.mp4", runpy.run_path(EXAMPLE)
    features = example["features"](step, extractor, (frame.rgb(32) for frame in Video(source)))
    labels, probabilities = map(np.stack, zip(*example["stream"](step, features), strict=True))
    model = init_segmentor(bundled)
    assert_same(model.describe().timeline(np.hstack([probabilities, labels])), inference_segmentor(model, source))


def test_predict_draws_an_overlay_and_answers_at_another_videos_own_rate(cli, bundled):
    encode(Path("fast.mp4"), rate=25)
    assert cli("predict", bundled, "fast.mp4", "--out", "fast.csv", "--overlay")[0] == 0
    timeline, drawn = read_timeline("fast.csv"), [frame.rgb(None) for frame in Video("fast.overlay.mp4")]
    assert (len(timeline), timeline.fps) == (FRAMES, 25)
    assert [number_in(pixels[:64]) for pixels in drawn] == list(range(FRAMES))
    cursors = [int(pixels[64 + 22].sum(1).argmax()) for pixels in drawn[5::20]]
    assert cursors == pytest.approx([128 * frame / FRAMES for frame in range(5, FRAMES, 20)], abs=3)


KILLED_AT_THE_FOURTH_FILE = """
import os, signal, sys
from bf_segment.cli.main import main
left = iter([os.fsync] * 3 + [lambda _: os.kill(os.getpid(), signal.SIGKILL)])
os.fsync = lambda descriptor: next(left)(descriptor)
main(sys.argv[1:])
"""


@pytest.mark.parametrize("command", ["extract", "predict"])
def test_a_killed_command_keeps_what_it_finished_and_shows_nothing_half_written(cli, bundled, command):
    def words(out):
        if command == "extract":
            return ["extract", "in", out, "--extractor", str(bundled)]
        return ["predict", str(bundled), "in", "--out", out, "--overlay"]

    def contents(out):
        return {path.name: path.read_bytes() for path in Path(out).iterdir() if path.is_file()}

    Path("in").mkdir()
    for name in "ab":
        encode(Path(f"in/{name}.mp4"))
    assert cli(*words("whole"))[0] == 0
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_THE_FOURTH_FILE, *words("cut")], capture_output=True)
    assert killed.returncode == -9, killed.stderr
    shown = {name: content for name, content in contents("cut").items() if not name.startswith(".")}
    assert len(shown) == 3
    assert shown.items() < contents("whole").items()
    assert cli(*words("cut"))[0] == 0
    assert contents("cut") == contents("whole")


@contextmanager
def room_for(size):
    """The system refuses to let a file grow beyond this, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_file_that_the_disk_cuts_short_is_named_and_not_kept(tmp_path):
    source, out = encode(tmp_path / "a.mp4"), tmp_path / "out"
    timeline = Timeline({"action": Track(("a",), np.zeros(900, int), np.ones((900, 1)))})
    writers = {
        "v.mp4": lambda path: write_video(path, ((f.time_s, f.rgb(None)) for f in Video(source)), 25),
        "frames": lambda path: cache_frames(source, path, 25, 1, 64),
        "p.npy": lambda path: write_timeline(timeline, path),
    }
    for name, write in writers.items():
        with pytest.raises(OSError, match=r"too large|disk full") as caught, room_for(500):
            write(out / name)
        assert caught.value.filename == str(out / name)
    assert not any(out.iterdir())


def test_a_url_streams_like_its_file(cli, films, bundled):
    command = [sys.executable, "-u", "-m", "http.server", "0", "--bind", "127.0.0.1"]
    encode(Path("a.ts"))
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            port = server.stdout.readline().split()[5]
            streamed = cli("stream", bundled, f"http://127.0.0.1:{port}/a.ts")
        finally:
            server.kill()
    assert closed(streamed[1]) == closed(cli("stream", bundled, "a.ts")[1]) != []


def test_a_live_stream_says_when_it_falls_behind(caplog, monkeypatch):
    for seconds_a_call, complaints in (0.01, 0), (0.3, 1):
        clock = iter(np.arange(1, 99) * seconds_a_call)
        monkeypatch.setattr("bf_segment.runtime.live.time.perf_counter", clock.__next__)
        list(run_stream(segmentor().stream(), np.zeros((10, 1, 5)), Meter(), live=True))
        assert caplog.text.count("Cannot keep up") == complaints


def test_fine_tuning_reports_its_baseline_and_its_features_stay_in_their_fold(cli, films):
    frames = {"train_cfg.max_epochs": 1, "train_dataloader.sampler.frames": 32}
    frames |= {f"{side}_dataloader.num_workers": 0 for side in ("train", "val", "test")}
    options = tiny_options(**SMALL, **{f"extractor.options.{key}": value for key, value in frames.items()})
    status, _, errors = cli("train", "video", "--data-root", films, "--work-dir", "run", "--fine-tune", *options)
    assert (status, "The frame model alone, on test: accuracy" in errors) == (0, True)
    tuned = load_extractor("run/extractor/best.pth")
    assert tuned.describe() == load_extractor("run/best.pth").describe()
    assert tuned.describe()["trained_on"] == ["S003_synthetic", "S004_synthetic", "S005_synthetic"]
    features = next(Path("run/features").iterdir()).resolve()
    assert_refused(
        cli("train", "bf_mstcn_wmax3", "--data-root", films, "--features", features, "--fold", 2), "another fold"
    )
    assert_refused(cli("predict", "run/extractor/best.pth", films / "videos" / "S001_synthetic.mp4"), "frame model")


def test_frames_are_balanced_and_decord_reads_what_pyav_cached(films, tmp_path):
    pytest.importorskip("decord")
    from mmaction.datasets import DecordDecode, DecordInit, RawFrameDecode

    data = {"root": str(films), "modality": "video"}
    ours = FrameDataset(data, [RawFrameDecode()], stride=2, cache=str(tmp_path), size=120)
    theirs = FrameDataset(data, [DecordInit(), DecordDecode()], stride=2)
    for index in 0, 41, len(ours) - 1:
        decoded = np.array(Image.fromarray(theirs[index]["imgs"][0]).resize((120, 120)))
        assert abs(ours[index]["imgs"][0].astype(int) - decoded).mean() < 4
        assert ours[index]["label"] == theirs[index]["label"]
    sampler = ClassBalancedFrameSampler(ours, frames=2400)
    first = list(sampler)
    sampler.set_epoch(1)
    assert np.bincount(ours.labels[first]).tolist() == [400] * 6
    assert list(sampler) != first


def test_wrong_kinds_of_input_are_named(cli, trained, bundled):
    assert_refused(cli("predict", trained[1], encode(Path("a.mp4"))), "a.mp4", "reads features")
    Path("b.mp4").write_text("not a film")
    assert_refused(cli("predict", bundled, "b.mp4"), "b.mp4", "cannot be opened")
    assert_refused(
        cli("extract", "a.mp4", "out", "--extractor", "hf-hub:some/one"), "neither a file nor a timm network"
    )
