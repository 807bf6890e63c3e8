"""The flags that say where a data set is and how to read it."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from bf_segment.cli.options import positive
from bf_segment.signals.model import Reading
from bf_segment.signals.stamps import DATE_ORDERS
from bf_segment.signals.timing import TIME_UNITS

_DATA_KEYS = (
    *("root", "layout", "modality", "features", "annotations", "fps", "columns", "tracks", "gap", "background"),
    *("concurrent", "fold", "folds", "validation", "participant", "exclude", "optional", "tolerance_s", "label_origin"),
    *Reading._fields,
)


def _number_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _from_zero(text: str) -> float:
    return 0.0 if text.strip("0.") == "" and "0" in text else positive(text)


def rates(text: str) -> float | dict[str, float]:
    """One rate, or one for each source.

    >>> rates("30"), rates("features=3,sensors=50")
    (30.0, {'features': 3.0, 'sensors': 50.0})
    """
    if "=" not in text:
        return positive(text)
    pairs = [pair.split("=") for pair in text.split(",")]
    if any(len(pair) != 2 for pair in pairs):
        raise ArgumentTypeError(f"'{text}' is neither a rate nor a list such as features=3,sensors=50")
    return {name.strip(): positive(rate) for name, rate in pairs}


def _add_gap_options(parser: Any) -> None:
    parser.add_argument(
        "--gap",
        metavar="NAME",
        help="the class of the time between actions, or 'unlabelled' to leave it out "
        "(default: (none) for BORIS, ELAN and the like, else unlabelled)",
    )
    parser.add_argument("--concurrent", action="store_true", default=None, help="actions in a track may overlap")


def add_label_options(parser: Any) -> None:
    parser.add_argument("--fps", type=positive, help="frames a second, where the files do not say")
    _add_gap_options(parser)


def add_reading_options(parser: ArgumentParser) -> Any:
    """The flags for tables of readings that leave doubt. Returns their group."""
    group = parser.add_argument_group("tables", "for tables of readings that leave doubt")
    group.add_argument("--time-column", metavar="NAME", help="the column of the clock, by title or number; or none")
    group.add_argument("--time-unit", choices=TIME_UNITS, help="of time stamps that state none, or a doubtful one")
    group.add_argument("--date-order", choices=DATE_ORDERS, help="of dates such as 01/02/2024")
    group.add_argument(
        "--min-likelihood",
        type=_from_zero,
        metavar="P",
        help="below which a tracked point is missing (default: 0.6 for DeepLabCut, 0.2 for SLEAP)",
    )
    return group


def add_data_options(parser: ArgumentParser, root: bool = True, fold: bool = True) -> None:
    group = parser.add_argument_group("data", "each sets the key of its name in the config's `data`")
    add = group.add_argument
    if root:
        add("--data-root", dest="root", metavar="DIR", help="the data set's folder")
    add("--layout", help="suturing, jigsaws, mstcn, aras or folder, if the folder leaves doubt")
    add("--modality", help="features, kinematics, sensors or video; or several, as in video,sensors")
    add("--features", metavar="FOLDER", help="a folder of features, inside the root; may hold {fold}")
    add("--annotations", metavar="PATH", help="the folder or file of labels, inside the root, if there are several")
    add("--fps", type=rates, help="frames a second, where the files do not say; or by source: video=30,sensors=50")
    add("--columns", nargs="+", metavar="NAME", help="the columns to use as inputs")
    add("--tracks", nargs="+", metavar="NAME", help="the tracks to use, or 'all'")
    _add_gap_options(group)
    add("--background", nargs="+", metavar="NAME", help="classes that Edit and F1@k leave out")
    if fold:
        add("--fold", type=_number_or_word, help="a number, or 'all' to hold nothing out")
        add("--folds", type=_number_or_word, help="how many folds to make (default: 5), or leave-one-out")
    add("--no-validation", dest="validation", action="store_false", default=None, help="train on those recordings too")
    add("--participant", metavar="REGEX", help="finds the participant in a recording's name; '.+' makes each its own")
    add("--exclude", nargs="+", metavar="NAME", help="recordings to leave out")
    add("--optional", nargs="+", metavar="NAME", help="recordings to leave out if their file is absent")
    add("--tolerance-s", type=_from_zero, metavar="S", help="by how much a recording and its labels may differ (3)")

    add = add_reading_options(parser).add_argument
    add("--label-column", nargs="+", metavar="NAME", help="the columns that hold labels, a track each")
    add("--recording-column", nargs="+", metavar="NAME", help="the columns that tell one table's recordings apart")
    add("--label-origin", choices=["clock", "first-row"], help="where labels count from, if the clock starts after 0")


def _given(args: Namespace, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: getattr(args, key) for key in keys if getattr(args, key, None) is not None}


def data_keys(args: Namespace) -> dict[str, Any]:
    """What the flags set in a config's `data`."""
    return _given(args, _DATA_KEYS)


def reading_keys(args: Namespace) -> dict[str, Any]:
    """What the flags set in `Expected.reading`."""
    return _given(args, Reading._fields)
