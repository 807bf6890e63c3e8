"""What was decided in reading a data set, in the words that `check` and `train` print."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from bf_segment.layouts.example import Example
from bf_segment.signals.sources import Source
from bf_segment.timeline.counts import class_frames
from bf_segment.timeline.model import UNLABELLED, natural_order

if TYPE_CHECKING:
    from bf_segment.layouts.corpus import Corpus

_WIDEST_SEARCHED = 256  # wider inputs are learnt features, among which no label hides
_RECORDINGS_SEARCHED, _FRAMES_SEARCHED = 10, 4000
_ALL_BUT_EQUAL = 0.95  # agreement beyond chance


def some(names: Iterable[str], most: int = 8) -> str:
    """A list that stays short.

    >>> some("abcdef", most=3)
    'a, b, c and 3 more'
    """
    listed = list(names)
    more = len(listed) - most
    return f"{', '.join(listed[:most])} and {more} more" if more > 1 else ", ".join(listed)


def _source_lines(corpus: "Corpus", source: Source) -> Iterator[str]:
    heads = [example.heads[source.name] for example in corpus.examples.values() if source.name in example.heads]
    of_source = f" of {source.name}" if len(corpus.sources) > 1 else ""
    if source.width:
        yield f"Inputs{of_source}: {some(source.columns, 24) if source.columns else f'{source.width} without names'}"
    left_out: dict[str, dict[str, None]] = defaultdict(dict)
    for head in heads:
        for title, why in head.left_out.items():
            left_out[why][title] = None
    if left_out:
        yield f"Left out{of_source}: " + "; ".join(f"{some(titles)} ({why})" for why, titles in left_out.items())
    unstamped = "the video's time stamps" if source.name == "video" else "a row a frame"
    clocks = Counter(head.clock or unstamped for head in heads) or Counter([unstamped])
    rate = f"at {source.fps:.6g} fps" if source.fps else "at no stated rate (--fps)"
    yield f"Clock{of_source}: {' or '.join(clock for clock, _ in clocks.most_common(3))}, {rate}"
    yield from dict.fromkeys(note for head in heads for note in head.notes)


def _missing_lines(examples: Sequence[Example]) -> Iterator[str]:
    lacking = [example for example in examples if example.missing_frames]
    if not lacking:
        yield "Missing: nothing"
        return
    missing, frames = sum(example.missing_frames for example in lacking), sum(len(e.timeline) for e in examples)
    names = some((example.name for example in lacking), 4)
    yield f"Missing: some or all values of {missing:,} frames ({missing / frames:.1%}), in {names}"
    no_data = sum(example.no_data_frames for example in lacking)
    if no_data:
        yield f"{no_data:,} of those frames lie in long gaps without any data, and neither train nor score."


def _participant_line(corpus: "Corpus") -> str:
    people: dict[str, list[str]] = defaultdict(list)
    for example in corpus.examples.values():
        people[example.participant].append(example.name)
    if len(people) == 1:
        return f"Participants: only {next(iter(people))}"
    if all(len(names) == 1 for names in people.values()):
        return f"Participants: each of the {len(people)} recordings counts as one (--participant)"
    person, names = max(people.items(), key=lambda item: len(item[1]))
    listed = some(sorted(people, key=natural_order), 4)
    return f"Participants: {len(people)} ({listed}); {person} has {some(names, 3)} (--participant)"


def _untrained_lines(corpus: "Corpus") -> Iterator[str]:
    for track in corpus.classes:
        counts = {name: class_frames([example.timeline], track) for name, example in corpus.examples.items()}
        folds_by_class: dict[str, list[str]] = defaultdict(list)
        for number, split in corpus.folds.items():
            trained, _, tested = ({label for name in side for label in counts.get(name, ())} for side in split)
            for label in sorted(tested - trained, key=natural_order):
                folds_by_class[label].append(str(number))
        if folds_by_class:
            listed = some(f"'{label}' (fold {', '.join(folds)})" for label, folds in folds_by_class.items())
            yield f"Tested but never trained on{f' in {track}' * (len(corpus.classes) > 1)}: {listed}."


def _unlabelled_lines(examples: Sequence[Example]) -> Iterator[str]:
    tracks = [(track, example) for example in examples for track in example.timeline.tracks.values()]
    unlabelled = sum(int((track.labels == UNLABELLED).sum()) - example.no_data_frames for track, example in tracks)
    share = unlabelled / max(1, sum(len(track.labels) for track, _ in tracks))
    if unlabelled:
        amount = f"{share:.0%}" if share >= 0.01 else "Under 1%"
        yield f"{amount} of the frames have no label and are ignored; --gap NAME makes them a class."


def _agreement(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each column, how often frames that are neighbours by its value have one label, beyond chance."""
    shuffled = np.random.default_rng(0).permutation(len(labels))  # so that equal values are not in order of time
    in_order = labels[shuffled][np.argsort(values[shuffled], axis=0, kind="stable")]
    chance = ((np.bincount(labels) / len(labels)) ** 2).sum()
    return ((in_order[1:] == in_order[:-1]).mean(0) - chance) / (1 - chance)


def _marks_a_class(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each column, whether it is 1 in just the frames of one class and otherwise 0, as a one-hot label is."""
    ones, members = (values == 1).astype(float), labels[:, None] == np.unique(labels)
    both = ones.T @ members
    either = ones.sum(0)[:, None] + members.sum(0) - both
    return ((values == 0) | (values == 1)).all(0) & ((both >= 20) & (both > 0.98 * either)).any(1)


def _giveaway_lines(corpus: "Corpus") -> Iterator[str]:
    """Inputs from which alone the label can be read, going by an even sample of the frames."""
    examples = [example for example in corpus.examples.values() if example.read and len(example.timeline)]
    if not examples or (corpus.expected.width or 0) > _WIDEST_SEARCHED:
        return
    examples = examples[:: math.ceil(len(examples) / _RECORDINGS_SEARCHED)]
    step = max(1, sum(len(example.timeline) for example in examples) // _FRAMES_SEARCHED)
    values = np.concatenate([example.sampled_features(step) for example in examples])
    gives_away = np.zeros(values.shape[1], bool)
    for track, classes in corpus.classes.items():
        labels = np.concatenate([example.timeline.tracks[track][::step].recode(classes).labels for example in examples])
        known = labels != UNLABELLED
        if known.sum() >= 50 and len(np.unique(labels[known])) > 1:
            gives_away |= _agreement(values[known], labels[known]) > _ALL_BUT_EQUAL
            gives_away |= _marks_a_class(values[known], labels[known])
    for name in compress(input_names(corpus.sources), gives_away):
        yield (
            f"The input '{name}' all but equals the labels. If it will not be known at prediction, "
            "scores will flatter; leave it out with --columns."
        )


def input_names(sources: Sequence[Source]) -> list[str]:
    """A name for each value of a frame. Where there are several sources it starts with the source's."""
    return [
        f"{source.name}: {name}" if len(sources) > 1 else name
        for source in sources
        for name in source.columns or (f"column {number}" for number in range(1, source.width + 1))
    ]


def decisions(corpus: "Corpus") -> list[str]:
    """The inputs, the clock, what is missing and who took part."""
    if not corpus.examples:
        return []
    lines = [line for source in corpus.sources for line in _source_lines(corpus, source)]
    return [*lines, *_missing_lines(list(corpus.examples.values())), _participant_line(corpus)]


def remarks(corpus: "Corpus") -> list[str]:
    """What bears on how far scores can be trusted."""
    unlabelled = _unlabelled_lines(list(corpus.examples.values()))
    return [*corpus.notes, *unlabelled, *_untrained_lines(corpus), *_giveaway_lines(corpus)]


def summary(corpus: "Corpus") -> list[str]:
    rate = f"{corpus.fps:.6g} fps" if corpus.fps else "no stated frame rate"
    width = f"{corpus.expected.width} values a frame, " if corpus.expected.width else ""
    kind = f"{'synthetic ' * corpus.synthetic}{corpus.modality}"
    train, val, test = map(len, corpus.split)
    return [
        f"Data: {corpus.spec.root} ({corpus.layout} layout, {kind}, {width}{rate})",
        f"Fold {corpus.fold}: {train} recordings to train on, {val} to validate, {test} to test",
    ]
