"""The binary files of DeepLabCut and SLEAP, with the columns that their CSV files have."""

import io
import pickle
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from bf_segment.errors import InputError
from bf_segment.signals.columns import match_columns
from bf_segment.signals.likelihood import Likelihoods
from bf_segment.signals.model import Expected, Signals, finite_float32

type Tracks = tuple[list[str], np.ndarray]  # the columns' names, and (frames, columns)


def open_tracks(path: Path, expected: Expected) -> Signals:
    """A DeepLabCut `.h5`, or a SLEAP `.slp` or analysis `.h5`."""
    try:
        names, values = _read(path)
    except ImportError:
        raise InputError("needs sleap-io to be read: pip install 'bf-segment[pose]'", path) from None
    except InputError:
        raise
    except (OSError, KeyError, ValueError, IndexError, pickle.UnpicklingError) as error:
        raise InputError(f"is not a whole file of DeepLabCut or SLEAP tracks ({error})", path) from None
    inputs = match_columns(expected.columns, names, path) if expected.columns else range(len(names))
    if len(inputs) != (expected.width or len(inputs)):
        raise InputError(f"has {len(inputs)} values a frame, but {expected.width} are expected", path)
    likelihoods = Likelihoods(names, inputs, expected)
    frames = finite_float32(likelihoods.inputs(values[:, likelihoods.columns]), path)
    return Signals(
        iter([frames]),
        len(inputs),
        expected.columns or tuple(names),
        length=len(frames),
        clock="the video's frame numbers",
        numbered=True,
        left_out={name: "not chosen" for column, name in enumerate(names) if column not in inputs},
        notes=likelihoods.notes,
    )


def _read(path: Path) -> Tracks:
    import h5py

    with h5py.File(path, "r") as file:
        tables = [group for group in file.values() if isinstance(group, h5py.Group) and "table" in group]
        if tables:
            return _deeplabcut(tables[0], path)
        if path.suffix.lower() == ".h5" and "track_occupancy" not in file:
            raise InputError("holds neither DeepLabCut's nor SLEAP's tracks; save features as .npy or CSV", path)
    return _sleap(path)


class _PlainData(pickle.Unpickler):
    """pandas pickles the titles of its columns. Reading them with pandas would run any code that the file names."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"its titles are not plain text, but {module}.{name}")


def _deeplabcut(group: Any, path: Path) -> Tracks:
    table = group["table"]
    titles = _PlainData(io.BytesIO(table.attrs["values_block_0_kind"])).load()
    if "values_block_1" in table.dtype.names or not all(isinstance(title, tuple) for title in titles):
        raise InputError("is a pandas table, but not of DeepLabCut's tracks; save it as CSV", path)
    rows = table[:]
    if not np.array_equal(rows["index"], np.arange(len(rows))):
        raise InputError("its rows are not a video's frames in order; save it as CSV", path)
    return ["_".join(title[1:]) for title in titles], rows["values_block_0"]


def _sleap(path: Path) -> Tracks:
    import sleap_io

    if path.suffix.lower() == ".slp":
        labels = sleap_io.load_slp(path.resolve(), open_videos=False)
    else:
        labels = sleap_io.load_analysis_h5(str(path.resolve()))
    if len(labels.videos) != 1:
        raise InputError(f"holds the tracks of {len(labels.videos)} videos; export an analysis file of each", path)
    at_once = max((len(frame.predicted_instances or frame.instances) for frame in labels), default=0)
    if at_once > 1 and not labels.tracks:
        raise InputError("has several animals in a frame but no tracks; run SLEAP's tracker", path)
    points = labels.numpy(return_confidence=True, untracked=at_once == 1)  # (frames, tracks, nodes, 3)
    animals = [""] if at_once == 1 else [f"{track.name} " for track in labels.tracks]
    nodes = labels.skeleton.node_names
    names = [f"{animal}{node}.{value}" for animal in animals for node in nodes for value in ("x", "y", "score")]
    return names, points.reshape(len(points), len(names))
