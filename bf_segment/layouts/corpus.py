"""A data set opened and checked: every recording, the classes, and one fold's split."""

import hashlib
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from bf_segment.errors import InputError
from bf_segment.layouts import splits
from bf_segment.layouts.consensus import consensus
from bf_segment.layouts.detect import LAYOUTS, detect_layout
from bf_segment.layouts.example import Example, load_example
from bf_segment.layouts.spec import ALL, DataSpec, Split
from bf_segment.layouts.vocabulary import first_uses, misspelt, read_mapping, unknown_classes
from bf_segment.signals.arrays import read_note
from bf_segment.timeline.annotation import Annotation
from bf_segment.timeline.model import DEFAULT_TRACK, UNLABELLED, Timeline, natural_order

SYNTHETIC_MARK = "SYNTHETIC.txt"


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
        self.expected = consensus(((self._files[n], own) for n, own in self._annotations.items()), self.catalog, spec)
        if self.fps is None and self.modality == "video":
            self.checked()
            raise InputError("no video states a frame rate; give one with --fps", spec.root)
        self.examples: dict[str, Example] = self._each(self._load, list(self._annotations))
        self.classes: dict[str, tuple[str, ...]] = self._each(self._classes, self.catalog.tracks)
        self._check_extractor()
        self.problems += self.shared_recordings(self.fold) if isinstance(self.fold, int) else []
        self._note_omissions()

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

    def training_timelines(self) -> list[Timeline]:
        """The labels of those training recordings that could be read."""
        return [self.examples[name].timeline for name in self.split.train if name in self.examples]

    def fingerprint(self) -> str:
        """Changes with any feature value, label or side of a recording."""
        digest = hashlib.sha256(repr((self.split, self.expected, self.extractor)).encode())
        for example in self.examples.values():
            digest.update(repr((example.name, example.participant, example.digest, example.timeline.segments)).encode())
        return digest.hexdigest()[:16]

    def _each(self, read: Callable[[str], Any], names: list[str]) -> dict[str, Any]:
        found = {}
        for name in names:
            try:
                found[name] = read(name)
            except InputError as error:
                self.problems.append(error)
            except OSError as error:
                self.problems.append(InputError(error.strerror or str(error), error.filename))
        return found

    def _split_up(self, lone_ok: bool) -> None:
        spec, entries = self.spec, self.catalog.entries
        for name in set(spec.exclude) - entries.keys() - self.catalog.other_names:
            raise InputError(f"has no recording '{name}' to exclude", spec.root)
        people = {name: entry.participant for name, entry in entries.items() if name not in spec.exclude}
        folds = self.catalog.folds or splits.grouped_folds(people, spec.folds)
        self.fold = (
            ALL if spec.fold == ALL or (lone_ok and not folds) else splits.pick_fold(folds, spec.fold, spec.root)
        )

        # A final model holds nothing out, so any one fold's extractor serves it.
        numbered = str(next(iter(folds), 0) if self.fold == ALL else self.fold)

        def file(name: str) -> Path:
            stored = self.modality == "video" and spec.features
            path = Path(spec.root, spec.features or "", f"{name}.npy") if stored else entries[name].source
            return Path(str(path).replace("{fold}", numbered))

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
            remedy = f"to go without it, use --exclude {shlex.quote(name)}"
            raise InputError(f"no such file, though {name} is part of the data set; {remedy}", self._files[name])
        return annotation

    def _settle_tracks(self) -> None:
        uses = first_uses(self._annotations.values())
        found = sorted(uses, key=natural_order)
        self.problems += misspelt(uses, "track")
        tracks = self.catalog.tracks or (found if self.problems else self.spec.chosen_tracks(found, found))
        self.catalog.tracks = tracks
        for name, own in self._annotations.items():
            self._annotations[name] = replace(own, intervals=[i for i in own.intervals if i.track in tracks])
        teams = any(annotation.concurrent for annotation in self._annotations.values())
        concurrent = teams if self.spec.concurrent is None else self.spec.concurrent
        self.spec = replace(self.spec, concurrent=concurrent and self.layout == "folder")  # no other can overlap
        if not self.problems and (empty := [track for track in tracks or [DEFAULT_TRACK] if track not in uses]):
            self.problems.append(InputError(f"track '{empty[0]}' has no label in any recording", self.spec.root))

    def _load(self, name: str) -> Example:
        annotation = self._annotations[name]
        if not self.spec.concurrent and not annotation.dated and (overlaps := annotation.overlaps(self.fps)):
            self.problems += overlaps[:-1]
            raise overlaps[-1]
        features = None if self.modality == "video" and not self.spec.features else self._files[name]
        return load_example(name, annotation, self.catalog, self.spec, self.expected, features)

    def _classes(self, track: str) -> tuple[str, ...]:
        """Those of the mapping file where there is one, and otherwise every name in use."""
        mapping = self.catalog.mappings.get(track) or self.catalog.mappings.get("")
        annotations, joint = self._annotations.values(), bool(self.spec.concurrent)
        if mapping is None or not mapping.exists():
            self.problems += misspelt(first_uses(annotations, track), "class")
        else:
            self.problems += unknown_classes(annotations, track, mapping, joint)
            if not joint:
                return tuple(dict.fromkeys([*read_mapping(mapping), *filter(None, [self.spec.gap])]))
        used = {name for example in self.examples.values() for name in example.timeline.tracks[track].classes}
        return tuple(sorted(used, key=natural_order))

    def _note_omissions(self) -> None:
        if points := sum(annotation.point_events for annotation in self._annotations.values()):
            self.notes.append(f"Point events, which have no duration, are left out: {points}.")
        if trimmed := [abs(example.surplus) for example in self.examples.values() if example.surplus]:
            apart = f"which differ by {min(trimmed)} to {max(trimmed)} frames"
            self.notes.append(f"Trimmed {len(trimmed)} recordings to the shorter of features and labels, {apart}.")
        labels = [track.labels for example in self.examples.values() for track in example.timeline.tracks.values()]
        share = sum(int((own == UNLABELLED).sum()) for own in labels) / max(1, sum(map(len, labels)))
        if share > 0.1:
            self.notes.append(
                f"{share:.0%} of the frames have no label and are ignored; --gap NAME makes them a class."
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
