"""The width, columns and frame rate that most of a data set's recordings have."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bf_segment.errors import InputError
from bf_segment.layouts.example import describe
from bf_segment.layouts.spec import Catalog, DataSpec
from bf_segment.signals import Expected
from bf_segment.signals.arrays import array_shape, read_note
from bf_segment.timeline.annotation import Annotation
from bf_segment.timeline.model import natural_order


def _commonest(values: Iterable[Any]) -> Any:
    counts = Counter(filter(None, values))
    return max(counts, key=counts.__getitem__, default=None)


def _possible_widths(path: Path, labelled: int) -> list[int]:
    """The size that matches the labels is time. If neither does, both may be the width, the smaller first."""
    sizes = sorted(set(array_shape(path)))
    time = min(sizes, key=lambda size: abs(size - labelled))
    return [size for size in sizes if size != time or abs(size - labelled) > labelled / 10] or sizes


def consensus(recordings: Iterable[tuple[Path, Annotation]], catalog: Catalog, spec: DataSpec) -> Expected:
    """A file that cannot be read has no say; loading it will report why."""
    widths, rates, headers, sensors = list[int](), list[float | None](), list[Any](), set[str]()
    for path, annotation in recordings:
        stated, rate = catalog.fps or annotation.fps, None
        with suppress(InputError, OSError):
            if catalog.modality == "video" and not spec.features:
                from bf_segment.video.reader import Video

                rate = Video(path, stated).fps
            elif path.suffix.lower() != ".npy":
                table = describe(path, catalog.open, stated)
                rate = table.fps
                widths.append(table.width)
                headers.append(table.columns)
                sensors.update(table.columns or () if table.events else ())  # a log names only those that fired
            elif note := read_note(path):
                rate = note["fps"]
                widths.append(note["width"])
            else:
                widths += _possible_widths(path, annotation.length(stated) if annotation.complete else 0)
        rates.append(rate or annotation.fps)
    columns = tuple(spec.columns or sorted(sensors, key=natural_order)) or _commonest(headers)
    return Expected(len(columns) if columns else _commonest(widths), columns, catalog.fps or _commonest(rates))
