"""Who took part, going by the recordings' names. A wrong guess would put one person on both sides of a split."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_PERSON = "subject|subj|sub|participant|user|person|patient|volunteer|surgeon|animal|mouse|rat|monkey"
_LIKELY_PERSON = "pid|pt|id|p|s"  # but S2 may be a session, and P2 a phase
_OCCASION = (
    "experiment|exp|trial|run|session|sess|ses|day|week|visit|take|rep|round|block|task|part|test|"
    "recording|rec|video|vid|clip|file|camera|cam|sequence|seq"
)
_START = r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))"  # of a word, in camelCase too
_NUMBER = r"[-_ ]?\d+"
_SAYS_PERSON = re.compile(rf"{_START}(?:{_PERSON})(?:{_NUMBER}|(?<=sub)-[a-z\d]+)", re.IGNORECASE)
_FIELD = re.compile(rf"(?:{_OCCASION}|{_LIKELY_PERSON}){_NUMBER}|\d{{4}}-\d\d-\d\d|[^\W_]+", re.IGNORECASE)
_IS_LIKELY_PERSON = re.compile(rf"(?:{_LIKELY_PERSON}){_NUMBER}", re.IGNORECASE)
_IS_OCCASION = re.compile(
    rf"(?:{_OCCASION})(?:{_NUMBER})?|(?:19|20)\d\d-?\d\d-?\d\d.*|left|right|pre|post|morning|evening", re.IGNORECASE
)
type Column = list[str]  # the same part of every name


class Guess(NamedTuple):
    people: Mapping[str, str]  # each recording's participant
    doubt: str | None = None  # another reading of the names


def guess_participants(names: Sequence[str]) -> Guess:
    """The part of each name that says 'subject 3' or the like, or else its first part that varies and is no trial.

    >>> guess_participants(["exp01_user01", "exp02_user01", "exp03_user02"]).people["exp02_user01"]
    'user01'
    >>> guess_participants(["walk_ann", "walk_bob", "sit_ann"]).doubt
    "the participant of walk_ann could be 'walk' or 'ann'"
    """
    said = [match[0] for match in map(_SAYS_PERSON.search, names) if match]
    if len(said) == len(names) and len(set(said)) > 1:
        return Guess(_plainly_named(names, said))
    fields = [_FIELD.findall(name) for name in names]
    count = max(map(len, fields), default=0)
    columns = [[parts[index] if index < len(parts) else "" for parts in fields] for index in range(count)]
    varying = [column for column in columns if len(set(column)) > 1]
    if not varying:
        return Guess({name: name for name in names})
    candidates = [column for column in varying if not _all_match(_IS_OCCASION, column)] or varying[:1]
    chosen = candidates[0]
    if _all_match(_IS_LIKELY_PERSON, chosen) and not any(_outranks(other, chosen) for other in candidates[1:]):
        rival = None
    elif chosen is not varying[0] and _is_numbering(chosen):  # exp1_03
        rival = varying[0]
    elif len(varying) == 1:
        rival = _shared_letters(chosen)
    else:
        rival = next((other for other in candidates[1:] if _rivals(other, chosen, chosen is columns[0])), None)
    people = _plainly_named(names, chosen)
    if rival is None:
        return Guess(people)
    index = next(index for index, field in enumerate(rival) if field)
    return Guess(people, f"the participant of {names[index]} could be '{chosen[index]}' or '{rival[index]}'")


def _plainly_named(names: Sequence[str], people: Column) -> dict[str, str]:
    """The same groups under plainer names: what comes before the underscore, or a lone recording's own name."""
    starts = [name.partition("_")[0] for name in names]
    if len(set(starts)) == len(set(people)) == len(set(zip(starts, people, strict=True))):
        return dict(zip(names, starts, strict=True))
    return dict(zip(names, people if len(set(people)) < len(names) else names, strict=True))


def _all_match(pattern: re.Pattern[str], column: Column) -> bool:
    return all(pattern.fullmatch(field) for field in column if field)


def _is_numbering(column: Column) -> bool:
    """Such as 1, b or T2."""
    return _all_match(re.compile(r"\d+|[a-z]|[rtd]\d+", re.IGNORECASE), column)


def _outranks(other: Column, chosen: Column) -> bool:
    """In S1_P2 the P is as likely to be the person as the S is."""
    return _all_match(_IS_LIKELY_PERSON, other) and other[0][:1].lower() == "p" != chosen[0][:1].lower()


def _rivals(other: Column, chosen: Column, chosen_is_first: bool) -> bool:
    """Whether another part recurs under several of the chosen, and does not just number their recordings."""
    recurs = len(set(zip(other, chosen, strict=True))) > len(set(other))
    return recurs and not (_is_numbering(other) and (chosen_is_first or not _is_numbering(chosen)))


def _shared_letters(column: Column) -> Column | None:
    """In ann1, ann2 and bob1 the letters may be the person."""
    letters = [field.rstrip("0123456789") for field in column]
    return letters if all(letters) and 1 < len(set(letters)) < len(set(column)) else None
