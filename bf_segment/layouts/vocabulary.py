"""The names of a data set's tracks and classes, and what is wrong with them."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from bf_segment.errors import InputError
from bf_segment.tables import iter_lines, lookalikes
from bf_segment.timeline.annotation import Annotation, Interval
from bf_segment.timeline.model import base_actions
from bf_segment.timeline.plain_formats import filled

type Use = tuple[Annotation, Interval]


def read_mapping(path: Path) -> tuple[str, ...]:
    """Lines of `number name`, in the order of their numbers."""
    classes: dict[str, int] = {}
    for number, line in filled(iter_lines(path)):
        index, name = [*line.split(maxsplit=1), ""][:2]
        if not index.isdecimal() or not name or name in classes:
            raise InputError("expected a number and a class that is not yet listed", path, f"line {number}")
        classes[name] = int(index)
    if not classes:
        raise InputError("lists no class", path)
    return tuple(sorted(classes, key=classes.__getitem__))


def first_uses(annotations: Collection[Annotation], track: str | None = None) -> dict[str, Use]:
    """Where each class of a track is first used; without a track, where each track is."""
    uses: dict[str, Use] = {}
    for annotation in annotations:
        for interval in annotation.intervals:
            if track in (None, interval.track):
                uses.setdefault(interval.track if track is None else interval.label, (annotation, interval))
    return uses


def misspelt(uses: Mapping[str, Use], kind: str) -> Iterator[InputError]:
    if twins := lookalikes(uses):
        annotation, interval = uses[twins[1]]
        remedy = "spell it one way" + ", or list both in mapping.txt" * (kind == "class")
        yield annotation.error(interval, f"'{twins[1]}' looks like the {kind} '{twins[0]}'; {remedy}")


def unknown_classes(
    annotations: Collection[Annotation], track: str, mapping: Path, joint: bool
) -> Iterator[InputError]:
    """Each class that the mapping lacks, once for each file."""
    known = read_mapping(mapping)
    for annotation in annotations:
        for label, (_, interval) in first_uses([annotation], track).items():
            if not (base_actions(label) if joint else {label}) <= set(known):
                yield annotation.error(
                    interval, f"unknown class '{label}' ({mapping.name} has {known[0]} to {known[-1]})"
                )
