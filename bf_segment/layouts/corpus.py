"""A data set opened and checked: every recording, the classes, and one fold's split."""

import hashlib
import shlex
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from bf_segment.errors import InputError
from bf_segment.layouts import description, splits
from bf_segment.layouts.consensus import consensus
from bf_segment.layouts.detect import LAYOUTS, detect_layout
from bf_segment.layouts.example import Example, Recording
from bf_segment.layouts.feed import Feed
from bf_segment.layouts.spec import ALL, DataSpec, Split
from bf_segment.layouts.vocabulary import first_uses, misspelt, read_mapping, unknown_classes
from bf_segment.signals import Expected
from bf_segment.signals.columns import NO_CLOCK, find_column
from bf_segment.signals.naming import part_files
from bf_segment.timeline.annotation import Annotation, notes_once
from bf_segment.timeline.model import DEFAULT_TRACK, Timeline, natural_order

SYNTHETIC_MARK = "SYNTHETIC.txt"


class Corpus:
    """Reading goes on past a fault, so that `problems` lists them all. `checked()` raises the first.

    Attributes:
        sources: What a model reads, one entry for each name in `data.modality`.
        expected: The width, columns and rate of `Example.features()`. The width is None while a video has no features.
        examples: Every recording that could be read, by name.
        classes: Each track's classes.
        folds: Every fold's split. `fold` is the chosen one, or 'all', and `split` its split.
        extractor: What made the features, if they say.
    """

    def __init__(self, spec: DataSpec, lone_ok: bool = False) -> None:
        """With `lone_ok`, a single participant is no fault: nothing is held out."""
        self.spec, self.layout = spec, detect_layout(spec)
        self._feeds = [Feed(part, LAYOUTS[self.layout][0](part)) for part in spec.by_source()]
        self.catalog = next((feed.catalog for feed in self._feeds if feed.catalog.entries), self._feeds[0].catalog)
        if not self.catalog.entries:
            raise InputError(
                "has no labels: neither annotations/ nor a table with a column of them (--label-column)", spec.root
            )
        for feed in self._feeds:  # one source's tables may hold the labels of all
            for name in self.catalog.entries.keys() - feed.catalog.entries.keys():
                source = feed.catalog.unlabelled.get(name, Path(spec.root, feed.name, f"{name}.npy"))
                feed.catalog.entries[name] = self.catalog.entries[name]._replace(source=source, recording=None)
        self.modality = ",".join(feed.name for feed in self._feeds)
        self.synthetic = (Path(spec.root) / SYNTHETIC_MARK).exists()
        self.problems: list[InputError] = []
        self.notes = list(dict.fromkeys(note for feed in self._feeds for note in feed.catalog.notes))
        unlabelled = {name for feed in self._feeds for name in feed.catalog.unlabelled}
        unused = sorted(unlabelled.difference(self.catalog.entries, spec.exclude))
        if unused:
            self.notes.append(f"Left out for want of an annotation: {description.some(unused, 20)}.")

        names = self._split_up(lone_ok)
        self._annotations = self._each(self._annotate, names)
        self._settle_tracks()
        self.expected = self._settle_sources()
        self.examples: dict[str, Example] = self._each(self._load, self._annotations)
        self.classes: dict[str, tuple[str, ...]] = self._each(self._classes, self.catalog.tracks)
        self.sources = [feed.source(next(iter(self._readable(feed)), None)) for feed in self._feeds]
        extractors = [self._extractor(feed) for feed in self._feeds]
        self.extractor: dict[str, Any] | None = next(filter(None, extractors), None)
        self.problems += self.shared_recordings(self.fold) if isinstance(self.fold, int) else []
        self._check_named_columns()
        self._note_omissions()

    def checked(self) -> "Corpus":
        if self.problems:
            first, others = self.problems[0], len(self.problems) - 1
            more = f" (and {others} more; `bf-segment check` lists all)" if others else ""
            raise InputError(first.cause + more, first.file, first.place)
        return self

    @property
    def fps(self) -> float | None:
        """The rate of the labels and of `Example.features()`, which is that of the fastest source."""
        return self.expected.fps

    @property
    def rates(self) -> float | dict[str, float] | None:
        """The `data.fps` that opens this corpus again as it is."""
        return (
            self.fps if len(self.sources) == 1 else {source.name: source.fps for source in self.sources if source.fps}
        )

    def side(self, name: str) -> list[Example]:
        """The examples of 'train', 'val' or 'test'."""
        return [self.examples[recording] for recording in getattr(self.split, name)]

    def training_timelines(self) -> list[Timeline]:
        """The labels of those training recordings that could be read."""
        return [self.examples[name].timeline for name in self.split.train if name in self.examples]

    def fingerprint(self) -> str:
        """Changes with any feature value, label or side of a recording."""
        digest = hashlib.sha256(repr((self.split, self.expected, self.extractor)).encode())
        if len(self.sources) > 1:
            digest.update(repr(self.sources).encode())
        for example in self.examples.values():
            digest.update(repr((example.name, example.participant, example.digest, example.timeline.segments)).encode())
        return digest.hexdigest()[:16]

    def describe(self) -> list[str]:
        """What was read and how, and whatever may make scores mislead, as lines to print."""
        lines = [*description.summary(self), *description.decisions(self), *description.remarks(self)]
        people = self.shared_participants(self.fold) if isinstance(self.fold, int) else []
        return [*lines, f"Scores will flatter, because {people[0].cause}."] if people else lines

    def _each(self, read: Callable[[str], Any], names: Iterable[str]) -> dict[str, Any]:
        found = {}
        for name in names:
            try:
                found[name] = read(name)
            except InputError as error:
                self.problems.append(error)
            except OSError as error:
                self.problems.append(InputError(error.strerror or str(error), error.filename))
        return found

    def _split_up(self, lone_ok: bool) -> list[str]:
        """Settle the folds and each source's files, and return the recordings to read."""
        spec, entries = self.spec, self.catalog.entries
        unknown = set(spec.exclude).difference(entries, *(feed.catalog.other_names for feed in self._feeds))
        if unknown:
            raise InputError(f"has no recording '{min(unknown)}' to exclude", spec.root)
        people = {name: entry.participant for name, entry in entries.items() if name not in spec.exclude}
        folds = self.catalog.folds or splits.grouped_folds(people, spec.folds)
        self.fold = (
            ALL if spec.fold == ALL or (lone_ok and not folds) else splits.pick_fold(folds, spec.fold, spec.root)
        )
        # A final model holds nothing out, so any one fold's extractor serves it.
        self._features_fold = self.fold if isinstance(self.fold, int) else next(iter(folds), 0)
        if self.catalog.doubt and not self.catalog.folds and spec.fold != ALL:
            self.problems.append(InputError(self.catalog.doubt, spec.root))
        absent = self._find_files(people)
        names = [name for name in people if name not in absent]

        self.folds: dict[int, Split] = {}
        for number, listed in folds.items():
            split = Split(*([name for name in side if name in people and name not in absent] for side in listed))
            held = splits.with_validation(split, people, number)
            self.folds[number] = held if spec.validation else Split(split.train + split.val, [], split.test)
            if number == self.fold and spec.validation and held.val != split.val:
                self.notes.append(
                    f"The split names no validation set, so {len(held.val)} training recordings serve as one."
                )
        self.split = self.folds[self.fold] if isinstance(self.fold, int) else Split(names, [], [])
        if not self.split.train:
            raise InputError(f"fold {self.fold} has no recording to train on", spec.root)
        return names

    def _find_files(self, names: Iterable[str]) -> list[str]:
        """Give each feed its files, and return the optional recordings that have none."""
        for feed in self._feeds:
            paths = {name: feed.path_of(name, self._features_fold) for name in names}
            feed.files = {name: path for name, path in paths.items() if path.exists() or part_files(path)}

        def is_there(name: str) -> bool:
            return any(name in feed.files or feed.catalog.entries[name].source.exists() for feed in self._feeds)

        absent = [name for name in names if name in self.spec.optional and not is_there(name)]
        if absent:
            self.notes.append(f"Left out, being absent and listed in data.optional: {', '.join(absent)}.")
        return absent

    def _annotate(self, name: str) -> Annotation:
        annotation = self.catalog.entries[name].annotate()
        lacking = [feed for feed in self._feeds if name not in feed.files]
        # A video without its features is not missing: they are.
        unextracted = [feed for feed in lacking if feed.name == "video" and feed.catalog.entries[name].source.exists()]
        if unextracted or len(lacking) == len(self._feeds):
            remedy = f"to go without it, use --exclude {shlex.quote(name)}"
            path = (unextracted or lacking)[0].path_of(name, self._features_fold)
            raise InputError(f"no such file, though {name} is part of the data set; {remedy}", path)
        return annotation

    def _settle_tracks(self) -> None:
        uses = first_uses(self._annotations.values())
        found = sorted(uses, key=natural_order)
        self.problems += misspelt(uses, "track")
        tracks = self.catalog.tracks or (found if self.problems else self.spec.chosen_tracks(found, found))
        self.catalog.tracks = tracks
        self._annotations = {name: annotation.only(tracks) for name, annotation in self._annotations.items()}
        teams = any(annotation.concurrent for annotation in self._annotations.values())
        concurrent = teams if self.spec.concurrent is None else self.spec.concurrent
        self.spec = replace(self.spec, concurrent=concurrent and self.layout == "folder")  # no other can overlap
        empty = [track for track in tracks or [DEFAULT_TRACK] if track not in uses]
        if empty and not self.problems:
            self.problems.append(InputError(f"track '{empty[0]}' has no label in any recording", self.spec.root))

    def _settle_sources(self) -> Expected:
        if len(self._feeds) > 1 and self.spec.columns:
            self._share_out_columns()
        for feed in self._feeds:
            feed.expected = consensus(feed, self._annotations, alone=len(self._feeds) == 1)
        rates = [feed.expected.fps for feed in self._feeds]
        for feed in self._feeds:
            if not feed.files and len(self._feeds) > 1:
                raise InputError(f"has no recording's {feed.name}", self.spec.root)
            if feed.expected.fps is None and (feed.name == "video" or any(rates)):
                self.checked()
                flag = f"--fps {feed.name}=RATE" if len(rates) > 1 else "--fps"
                raise InputError(f"no file of {feed.name} states a frame rate; give one with {flag}", self.spec.root)
        if len(self._feeds) == 1:
            return self._feeds[0].expected
        widths = [feed.expected.width or 0 for feed in self._feeds]
        fps = max(filter(None, rates), default=None)
        return Expected(sum(widths) if all(widths) else None, None, fps, reading=self.spec.reading)

    def _share_out_columns(self) -> None:
        """Each source takes those of `columns` that it has, and keeps all its inputs if it has none of them."""
        unclaimed = set(self.spec.columns or ())
        for feed in self._feeds:
            feed.spec = replace(feed.spec, columns=None)
            head = feed.head(next(iter(feed.files))) if feed.files else None
            titles = {*(head.columns or ()), *head.left_out} if head else set()
            feed.spec = replace(feed.spec, columns=[name for name in self.spec.columns or () if name in titles])
            unclaimed -= titles
        if unclaimed:
            raise InputError(f"no source has a column '{min(unclaimed)}'", self.spec.root)

    def _load(self, name: str) -> Example:
        recording = Recording(name, self._annotations[name], self._feeds, self.spec, self.fps)
        overlaps = [] if self.spec.concurrent else recording.annotation.overlaps(self.fps)
        if overlaps:
            self.problems += overlaps[:-1]
            raise overlaps[-1]
        return recording.example(self.catalog.entries[name].participant, self.catalog.tracks)

    def _classes(self, track: str) -> tuple[str, ...]:
        """Those of the mapping file where there is one, and otherwise every name in use."""
        mapping = self.catalog.mappings.get(track) or self.catalog.mappings.get("")
        annotations, joint = self._annotations.values(), bool(self.spec.concurrent)
        if mapping is None or not mapping.exists():
            self.problems += misspelt(first_uses(annotations, track), "class")
        else:
            self.problems += unknown_classes(annotations, track, mapping, joint)
            if not joint:
                gaps = filter(None, (annotation.gap_class(self.spec.gap) for annotation in annotations))
                return tuple(dict.fromkeys([*read_mapping(mapping), *gaps]))
        used = {name for example in self.examples.values() for name in example.timeline.tracks[track].classes}
        return tuple(sorted(used, key=natural_order))

    def _readable(self, feed: Feed) -> list[str]:
        return [name for name in self.examples if name in feed.files]

    def _check_named_columns(self) -> None:
        """A table may lack a column that a setting names, but not every table: that is a slip."""
        settings = self.expected.settings
        named = settings.time_column, *settings.label_column, *settings.recording_column
        headers = {head.titles for example in self.examples.values() for head in example.heads.values()}
        for name in filter(None, named if headers else ()):
            is_title = not name.isdecimal() and name != NO_CLOCK
            if is_title and all(find_column(name, titles) is None for titles in headers):
                self.problems.append(InputError(f"no table has a column '{name}'", self.spec.root))

    def _note_omissions(self) -> None:
        self.notes += notes_once(self._annotations.values())
        points = sum(annotation.point_events for annotation in self._annotations.values())
        if points:
            self.notes.append(f"Point events, which have no duration, are left out: {points}.")
        trimmed = [abs(example.surplus) for example in self.examples.values() if example.surplus]
        if trimmed:
            apart = f"which differ by {min(trimmed)} to {max(trimmed)} frames"
            self.notes.append(f"Trimmed {len(trimmed)} recordings to the shorter of features and labels, {apart}.")
        for feed in self._feeds:
            lacking = [name for name in self.examples if name not in feed.files]
            if lacking:
                self.notes.append(
                    f"The source {feed.name} is missing, for want of a file, in {description.some(lacking, 4)}."
                )

    def _extractor(self, feed: Feed) -> dict[str, Any] | None:
        """A source's features must come from one extractor, and it must not have trained on a held-out recording."""
        arrays = [name for name in self._readable(feed) if feed.files[name].suffix == ".npy"]
        if not arrays:
            return None
        first, extractor = feed.files[arrays[0]], feed.note(arrays[0]).get("extractor")
        other = next((name for name in arrays if feed.note(name).get("extractor") != extractor), None)
        seen = set((extractor or {}).get("trained_on", ())) & {*self.split.val, *self.split.test}
        if other:
            self.problems.append(InputError(f"was not made by the extractor that made {first.name}", feed.files[other]))
        elif seen:
            cause = f"comes from another fold's extractor: it trained on {min(seen)}, which fold {self.fold} holds out"
            self.problems.append(InputError(cause, first))
        return extractor

    def shared_recordings(self, fold: int) -> list[InputError]:
        """Recordings on two sides of a split, under one name or two."""
        digests, problems = {name: example.digest for name, example in self.examples.items()}, []
        for name, side, other, other_side in splits.shared(self.folds[fold], digests):
            twin = "" if name == other else f" as {other}, which has the same content"
            cause = f"{name} is a {side} recording of fold {fold}, and also in {other_side}{twin}"
            problems.append(InputError(cause, self.examples[name].source))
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
