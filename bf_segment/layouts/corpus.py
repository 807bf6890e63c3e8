"""A data set opened and checked: every recording, the classes, and one fold's split."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bf_segment.errors import InputError
from bf_segment.layouts import splits
from bf_segment.layouts.detect import LAYOUTS, detect_layout
from bf_segment.layouts.example import Example, array_widths, describe, load_example
from bf_segment.layouts.spec import ALL, DataSpec, Split
from bf_segment.signals import Expected
from bf_segment.signals.arrays import read_note
from bf_segment.tables import iter_lines, lookalikes
from bf_segment.timeline.annotation import Annotation
from bf_segment.timeline.model import base_actions, natural_order
from bf_segment.timeline.plain_formats import filled

SYNTHETIC_MARK = "SYNTHETIC.txt"


def read_mapping(path: Path) -> tuple[str, ...]:
    """Lines of `number name`, in the order of their numbers."""
    classes: dict[str, int] = {}
    for number, line in filled(iter_lines(path)):
        index, name = [*line.split(maxsplit=1), ""][:2]
        if not index.isdecimal() or not name or name in classes:
            raise InputError("expected a number and a class that is not yet listed", path, f"line {number}")
        classes[name] = int(index)
    return tuple(sorted(classes, key=classes.__getitem__))


class Corpus:
    """Reading goes on past a fault, so that `problems` lists them all. `checked()` raises the first."""

    def __init__(self, spec: DataSpec, lone_ok: bool = False) -> None:
        """With `lone_ok`, a single participant is no fault: nothing is held out."""
        self.spec, self.layout = spec, detect_layout(spec)
        self.catalog = LAYOUTS[self.layout][0](spec)
        self.modality = self.catalog.modality
        self.synthetic = (Path(spec.root) / SYNTHETIC_MARK).exists()
        self.problems: list[InputError] = []
        self.notes = list(self.catalog.notes)

        self.extractor: dict[str, Any] | None = None  # what made the features, if they say
        self._split_up(lone_ok)
        self._annotations = self._each(self._annotate, list(self._files))
        self._settle_tracks()
        self.expected = self._expected()
        self.examples = self._each(self._load, [name for name in self._annotations if name in self._files])
        self._check_classes()
        self._check_extractor()
        self.problems += self.shared_recordings(self.fold) if isinstance(self.fold, int) else []
        if trimmed := [example.surplus for example in self.examples.values() if example.surplus]:
            self.notes.append(
                f"Trimmed {len(trimmed)} recordings to the shorter of features and labels, "
                f"which differ by {min(map(abs, trimmed))} to {max(map(abs, trimmed))} frames."
            )

    def checked(self) -> "Corpus":
        if self.problems:
            first, others = self.problems[0], len(self.problems) - 1
            more = f" (and {others} more; `bf-segment check` lists all)" if others else ""
            raise InputError(first.cause + more, first.file, first.place)
        return self

    @property
    def fps(self) -> float | None:
        return self.expected.fps

    def side(self, name: str) -> list[Example]:
        """The examples of 'train', 'val' or 'test'."""
        return [self.examples[recording] for recording in getattr(self.split, name)]

    def fingerprint(self) -> str:
        """Changes with any feature value, label or side of a recording."""
        digest = hashlib.sha256(repr((self.split, self.expected, self.extractor)).encode())
        for example in self.examples.values():
            digest.update(repr((example.name, example.participant, example.digest, example.timeline.segments)).encode())
        return digest.hexdigest()[:16]

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problems.append(error)
        except OSError as error:
            self.problems.append(InputError(error.strerror or str(error), error.filename))

    def _each(self, read: Callable[[str], Any], names: list[str]) -> dict[str, Any]:
        found = {}
        for name in names:
            with self._noting():
                found[name] = read(name)
        return found

    def _split_up(self, lone_ok: bool) -> None:
        spec, entries = self.spec, self.catalog.entries
        people = {name: entry.participant for name, entry in entries.items() if name not in spec.exclude}
        folds = self.catalog.folds or splits.grouped_folds(people, spec.folds)
        self.fold = (
            ALL if spec.fold == ALL or (lone_ok and not folds) else splits.pick_fold(folds, spec.fold, spec.root)
        )

        def file(name: str) -> Path:
            stored = self.modality == "video" and spec.features
            path = Path(spec.root, spec.features or "", f"{name}.npy") if stored else entries[name].source
            return Path(str(path).replace("{fold}", str(self.fold)))

        absent = [
            name
            for name in people
            if name in spec.optional and not entries[name].source.exists() and not file(name).exists()
        ]
        if absent:
            self.notes.append(f"Left out, being absent and listed in data.optional: {', '.join(absent)}.")
        self._files = {name: file(name) for name in people if name not in absent}
        self.folds: dict[int, Split] = {}
        for number, listed in folds.items():
            split = Split(*([name for name in side if name in self._files] for side in listed))
            held = splits.with_validation(split, people, number)
            self.folds[number] = held if spec.validation else Split(split.train + split.val, [], split.test)
            if number == self.fold and spec.validation and held.val != split.val:
                self.notes.append(
                    f"The split names no validation set, so {len(held.val)} training recordings serve as one."
                )
        self.split = self.folds[self.fold] if isinstance(self.fold, int) else Split(list(self._files), [], [])
        if not self.split.train:
            raise InputError(f"fold {self.fold} has no recording to train on", spec.root)

    def _annotate(self, name: str) -> Annotation:
        annotation = self.catalog.entries[name].annotate()
        if not self._files[name].exists():
            cause = f"no such file, though {name} is part of the data set; to go without it, use --exclude {name}"
            raise InputError(cause, self._files[name])
        return annotation

    def _settle_tracks(self) -> None:
        used = {interval.track for annotation in self._annotations.values() for interval in annotation.intervals}
        found = sorted(used, key=natural_order)
        tracks = self.catalog.tracks or (found if self.problems else self.spec.chosen_tracks(found, found))
        self.catalog.tracks = tracks
        for name, annotation in self._annotations.items():
            self._annotations[name] = replace(
                annotation, intervals=[i for i in annotation.intervals if i.track in tracks]
            )
        self._check_spelling("track", lambda interval: interval.track)
        teams = any(annotation.concurrent for annotation in self._annotations.values())
        concurrent = teams if self.spec.concurrent is None else self.spec.concurrent
        self.spec = replace(self.spec, concurrent=concurrent and self.layout == "folder")  # no other can overlap
        for track in self.catalog.tracks:
            if track not in used and not self.problems:
                self.problems.append(InputError(f"track '{track}' has no label in any recording", self.spec.root))
        if not self.catalog.tracks and not self.problems:
            self.problems.append(InputError("no annotation has a label", self.spec.root))

    def _expected(self) -> Expected:
        """The width, columns and rate that most recordings have. Faults are left for `_load` to report."""
        fps, widths, rates, logged = self.catalog.fps, Counter[int](), Counter[float](), set[str]()
        headers = Counter[tuple[str, ...]]()
        for name, annotation in self._annotations.items():
            path, rate = self._files[name], None
            with suppress(InputError, OSError):
                if self.modality == "video" and not self.spec.features:
                    from bf_segment.video.reader import Video

                    rate = Video(path, fps or annotation.fps).fps
                elif path.suffix.lower() == ".npy":
                    note = read_note(path)
                    rate = note["fps"] if note else None
                    labelled = annotation.length(fps or rate or annotation.fps) if annotation.complete else 0
                    widths.update([note["width"]] if note else array_widths(path, labelled))
                else:
                    table = describe(path, self.catalog.open, fps or annotation.fps)
                    rate = table.fps
                    logged.update(table.columns or () if table.events else ())
                    headers.update([table.columns] if table.columns else [])
                    widths[table.width] += 1
            rates.update([rate or annotation.fps] if rate or annotation.fps else [])
        columns = tuple(self.spec.columns or sorted(logged, key=natural_order)) or _commonest(headers)
        fps = fps or _commonest(rates)
        if fps is None and self.modality == "video":
            self.checked()
            raise InputError("no video states a frame rate; give one with --fps", self.spec.root)
        return Expected(len(columns) if columns else _commonest(widths), columns, fps)

    def _load(self, name: str) -> Example:
        annotation = self._annotations[name]
        if not self.spec.concurrent and not annotation.dated and (overlaps := annotation.overlaps(self.fps)):
            self.problems += overlaps[:-1]
            raise overlaps[-1]
        features = None if self.modality == "video" and not self.spec.features else self._files[name]
        return load_example(name, annotation, self.catalog, self.spec, self.expected, features)

    def _check_classes(self) -> None:
        """`classes` follows the mapping file where there is one, and otherwise has every name in use."""
        self.classes: dict[str, tuple[str, ...]] = {}
        for track in self.catalog.tracks or []:
            used = {name for example in self.examples.values() for name in example.timeline.tracks[track].classes}
            self.classes[track] = tuple(sorted(used, key=natural_order))
            mapping = self.catalog.mappings.get(track) or self.catalog.mappings.get("")
            if mapping is None or not mapping.exists():
                self._check_spelling("class", lambda interval, track=track: interval.label * (interval.track == track))
                continue
            with self._noting():
                known = read_mapping(mapping)
                if not self.spec.concurrent:
                    self.classes[track] = tuple(dict.fromkeys([*known, *filter(None, [self.spec.gap])]))
                for annotation in self._annotations.values():
                    strangers = {
                        i.label: i for i in annotation.intervals[::-1] if i.track == track and i.label not in known
                    }
                    for label, interval in strangers.items():
                        if not (self.spec.concurrent and base_actions(label) <= set(known)):
                            cause = f"unknown class '{label}' ({mapping.name} has {known[0]} to {known[-1]})"
                            self.problems.append(annotation.error(interval, cause))

    def _check_spelling(self, kind: str, name_of: Callable[..., str]) -> None:
        where = {name_of(interval): (own, interval) for own in self._annotations.values() for interval in own.intervals}
        if twins := lookalikes(where):
            annotation, interval = where[twins[1]]
            remedy = "spell it one way" + ", or list both in mapping.txt" * (kind == "class")
            self.problems.append(
                annotation.error(interval, f"'{twins[1]}' looks like the {kind} '{twins[0]}'; {remedy}")
            )

    def _check_extractor(self) -> None:
        """All features must come from one extractor, and it must not have trained on a held-out recording."""
        arrays = [example.source for example in self.examples.values() if example.source.suffix == ".npy"]
        for index, path in enumerate(arrays):
            made_by = (read_note(path) or {}).get("extractor")
            if index and made_by != self.extractor:
                self.problems.append(InputError(f"was not made by the extractor that made {arrays[0].name}", path))
                return
            self.extractor = made_by
        seen = set((self.extractor or {}).get("trained_on", ())) & {*self.split.val, *self.split.test}
        if seen:
            cause = f"comes from another fold's extractor: it trained on {min(seen)}, which fold {self.fold} holds out"
            self.problems.append(InputError(cause, arrays[0]))

    def shared_recordings(self, fold: int) -> list[InputError]:
        """Recordings on two sides of a split, under one name or two."""
        digests, problems = {name: example.digest for name, example in self.examples.items()}, []
        for name, side, other, other_side in splits.shared(self.folds[fold], digests):
            twin = "" if name == other else f" as {other}, which has the same content"
            cause = f"{name} is a {side} recording of fold {fold}, and also in {other_side}{twin}"
            problems.append(InputError(cause, self._files[name]))
        return problems

    def shared_participants(self, fold: int) -> list[InputError]:
        """People on two sides of a split. Some protocols mean this, so it does not stop training."""
        people = {name: example.participant for name, example in self.examples.items()}
        return [
            InputError(
                f"{people[name]} is in {other_side} ({other}) and in {side} ({name})", self.spec.root, f"fold {fold}"
            )
            for name, side, other, other_side in splits.shared(self.folds[fold], people)
        ]


def _commonest(counts: Counter[Any]) -> Any:
    return max(counts, key=counts.__getitem__, default=None)
