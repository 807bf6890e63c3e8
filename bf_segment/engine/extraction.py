"""Videos to feature files: one row a sampled frame, with a note of what made them."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bf_segment.engine.checkpoint import read_checkpoint
from bf_segment.errors import InputError
from bf_segment.files import StrPath, atomic_path, write_text
from bf_segment.layouts.cache import content_digest
from bf_segment.models.extractor import Extractor, create_network
from bf_segment.models.parts import weights_digest
from bf_segment.ownership import is_edited, writing
from bf_segment.runtime.pictures import encode_videos
from bf_segment.signals.arrays import NOTE_VERSION, array_shape, note_path, read_note
from bf_segment.tcn.precision import require_precision

logger = logging.getLogger(__name__)

DEFAULT_EXTRACTOR = "tf_efficientnetv2_m.in21k_ft_in1k"


class Origin(NamedTuple):
    """An extractor, and the recordings that it was fine-tuned on, by digest."""

    extractor: Extractor
    trained_on: dict[str, str]

    def describe(self) -> dict[str, Any]:
        identity = {
            "weights": weights_digest(self.extractor.state_dict()),
            "trained_on": sorted(self.trained_on.values()),
        }
        if self.extractor.precision != "float32":  # so that such features are never taken for exact ones
            identity["precision"] = self.extractor.precision
        return self.extractor.settings | identity


def load_extractor(
    name: StrPath = DEFAULT_EXTRACTOR, size: int = 224, pretrained: bool = True, precision: str = "float32"
) -> Origin:
    """A timm network by name, or the one in a frame model's or a video model's checkpoint.

    `precision` is for a CPU. A GPU always extracts in half precision.
    """
    require_precision(precision)
    origin = _open_extractor(name, size, pretrained)
    origin.extractor.precision = precision
    return origin


def _open_extractor(name: StrPath, size: int, pretrained: bool) -> Origin:
    if not Path(name).is_file():
        network = create_network(str(name), pretrained, size)
        mean, std = (network.pretrained_cfg[key] for key in ("mean", "std"))
        return Origin(Extractor(str(name), size, mean, std, mean_pool=False, network=network), {})
    checkpoint = read_checkpoint(name)
    settings = checkpoint.get("extractor") or checkpoint["model"].get("extractor")
    if not settings:
        raise InputError("holds no network that reads pixels", name)
    prefix = "backbone." if "extractor" in checkpoint else "extractor.network."
    try:
        extractor = Extractor(**settings)
        weights = {
            key.removeprefix(prefix): value for key, value in checkpoint["state_dict"].items() if key.startswith(prefix)
        }
        extractor.network.load_state_dict(weights)
    except (TypeError, RuntimeError) as error:
        raise InputError(f"does not hold a usable extractor: {str(error)[:200]}", name) from None
    return Origin(extractor, checkpoint["data"]["trained_on" if "extractor" in checkpoint else "extractor_trained_on"])


def _is_done(target: Path, wanted: dict[str, Any]) -> bool:
    """Raises `InputError` where extracting again would replace a file of the user's."""
    note = read_note(target)  # which refuses any other file of that name
    if not target.exists():
        return False
    if note is None:
        raise InputError("exists, and `extract` did not write it; choose another folder", target)
    try:
        is_described = array_shape(target) == (-(-note["frames"] // note["stride"]), note["width"])
    except InputError:  # truncated, so there is nothing to lose
        return False
    if is_described and wanted.items() <= note.items():
        return True
    if not is_described or is_edited(target):
        raise InputError("has been changed since `extract` wrote it; move it away, or choose another folder", target)
    return False


def _write(target: Path, batches: Iterator[tuple[np.ndarray, int]], note: dict[str, Any]) -> None:
    """The note goes first and the array last, so an array under its real name is whole and described."""
    with writing([target], overwrite=True), atomic_path(target) as partial, partial.open("wb") as file:
        count = frames = 0
        for rows, covered in batches:
            count, frames = count + len(rows), frames + covered
            file.seek(0)  # NumPy pads the header so that the first axis can grow
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": (count, rows.shape[1])}
            )
            file.seek(0, os.SEEK_END)
            file.write(rows.data)
        target.unlink(missing_ok=True)
        write_text(note_path(target), json.dumps(note | {"frames": frames, "width": rows.shape[1]}, indent=1))


def extract(
    videos: Mapping[str, Path],
    folder: StrPath,
    origin: Origin,
    fps: float | None = None,
    stride: int = 1,
    shard: tuple[int, int] = (0, 1),
) -> list[Path]:
    """Write `NAME.npy` for this rank's share of the videos, and return those that were not yet up to date."""
    from bf_segment.video.reader import Video

    made_by, pending = origin.describe(), {}
    for name, source in sorted(videos.items())[shard[0] :: shard[1]]:
        sampling = {"fps": fps or Video(source).fps, "stride": stride}
        note: dict[str, Any] = {
            "format_version": NOTE_VERSION,
            "source": content_digest(source),
            **sampling,
            "extractor": made_by,
        }
        if not _is_done(target := Path(folder, f"{name}.npy"), note):
            pending[target] = source, note
    if pending:
        logger.info("Extracting features from %d of %d videos into %s", len(pending), len(videos), folder)
    batches = encode_videos(
        origin.extractor, [(Video(source, fps), note["fps"]) for source, note in pending.values()], stride
    )
    with closing(batches):
        for target, (_, note) in pending.items():
            _write(target, takewhile(lambda batch: batch[1], batches), note)
    return list(pending)
