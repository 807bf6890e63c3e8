"""Long recordings are kept on disk, and give what they would in memory."""

import shutil
import tempfile
import tracemalloc
import weakref
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bf_segment.apis import init_segmentor
from bf_segment.evaluation import fit
from bf_segment.layouts import Corpus, DataSpec, frame_store, joined
from bf_segment.layouts.frame_store import FrameStore
from bf_segment.signals import arrays
from bf_segment.signals.sources import Joiner, Source
from tests.helpers import WIDTH, recording, tiny_options


@pytest.fixture
def all_are_long(monkeypatch):
    monkeypatch.setattr(frame_store, "LONG_BYTES", 0)


def stored(values):
    store = FrameStore(values.shape[1])
    for piece in np.array_split(values, 4):
        store.append(piece)
    store.finish()
    return store


@pytest.mark.parametrize("modality", ["features", "features,sensors"])
def test_a_corpus_never_holds_a_long_recording_in_memory(tmp_path, monkeypatch, all_are_long, modality):
    for module in arrays, joined:
        monkeypatch.setattr(module, "PIECE_VALUES", 2**14)
    values = recording(10_000, 100)
    values[5000:5003], values[9000, 1] = np.nan, np.nan
    for folder in "features", "sensors", "annotations":
        (tmp_path / folder).mkdir()
    np.save(tmp_path / "features" / "a.npy", values.T.astype(float))
    np.save(tmp_path / "sensors" / "a.npy", values)
    (tmp_path / "annotations" / "a.txt").write_text("0 4999 cut\n5000 9999 tie\n")
    tracemalloc.start()
    example = Corpus(DataSpec(root=str(tmp_path), modality=modality, fps=30, fold="all")).checked().examples["a"]
    features, peak = example.features(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 2
    np.testing.assert_array_equal(features, np.tile(values, len(example.sources)))
    assert example.missing_frames == 4
    assert example.digest.split("+")[0] == f"(10000, 100)-{zlib.crc32(values):08x}"  # which checkpoints store


def test_training_from_disk_gives_the_same_model(cli, folder, monkeypatch, tmp_path):
    options = tiny_options(**{"train_cfg.max_epochs": 1})
    scores = []
    for long_bytes in frame_store.LONG_BYTES, 0:
        monkeypatch.setattr(frame_store, "LONG_BYTES", long_bytes)
        root = shutil.copytree(folder, tmp_path / f"data{long_bytes}")
        _, best, _ = cli("train", "bf_mstcn_wmax3", "--data-root", root, "--work-dir", f"run{long_bytes}", *options)
        scores.append(init_segmentor(best.strip()).score(recording(30)).scores)
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("pieces_that_fit", [0, 2, 4])
def test_a_recording_stays_in_memory_when_the_disk_fills_up(monkeypatch, all_are_long, pieces_that_fit):
    free = iter([2**50] * pieces_that_fit)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free, 0)))
    store = stored(recording(40))
    np.testing.assert_array_equal(store.array(), recording(40))
    assert store.nbytes == (0 if pieces_that_fit == 4 else recording(40).nbytes)


def test_a_recording_stays_in_memory_without_a_temporary_folder(monkeypatch, all_are_long, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    np.testing.assert_array_equal(stored(recording(40)).array(), recording(40))


def test_only_so_many_files_are_held_open(monkeypatch, all_are_long):
    monkeypatch.setattr(frame_store, "_on_disk", weakref.WeakSet())
    monkeypatch.setattr(frame_store, "_MOST_FILES", 1)
    first, second = stored(recording(40)), stored(recording(40))
    assert (first.nbytes, second.nbytes) == (0, 40 * WIDTH * 4)
    in_use = first.array()
    del first
    assert stored(recording(40)).nbytes == 0
    np.testing.assert_array_equal(in_use, recording(40))


@given(st.lists(st.tuples(st.sampled_from([1, 7, 29.97, 30]), st.integers(1, 60), st.integers(0, 9)), min_size=2))
def test_joining_in_pieces_is_joining_at_once(rates_lengths_and_leads):
    sources, values, leads = [Source("absent", 1, fps=30)], {}, {}
    for number, (fps, rows, lead) in enumerate(rates_lengths_and_leads[:3]):
        name = f"source {number}"
        sources.append(Source(name, 2, fps=fps))
        values[name], leads[name] = recording(rows, 2, number), lead
    padded = {name: np.vstack([np.full((leads[name], 2), np.nan), rows]) for name, rows in values.items()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(joined, "PIECE_VALUES", 80)
        pieces = list(joined.joined_pieces(sources, 30, values, leads))
    np.testing.assert_array_equal(np.concatenate(pieces), Joiner(sources, 30).push(padded, last=True))


def test_the_decoder_is_fitted_on_all_of_little_data_and_on_a_bounded_even_sample_of_more():
    assert fit._stretches([500, 90_000], 2) == [(0, slice(0, 90_000)), (1, slice(0, 90_000))]
    lengths = [30_000_000, 10_000_000]
    chosen = [(index, range(lengths[index])[frames]) for index, frames in fit._stretches(lengths, 3)]
    assert sum(len(frames) for _, frames in chosen) == pytest.approx(3 * fit._FITTED_STEPS, rel=0.05)
    assert np.mean([index for index, _ in chosen]) == pytest.approx(0.25, abs=0.04)
    assert max(frames.stop for index, frames in chosen if index == 0) > 0.95 * lengths[0]
