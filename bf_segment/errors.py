"""The one error that means "your input, not our bug"."""

from numbers import Integral, Real
from os import PathLike


class InputError(ValueError):
    """Bad input, told in one line: file, place and cause. Commands print it and exit with 2.

    >>> str(InputError("unknown class 'G7'", "labels/P016.txt", "line 14"))
    "labels/P016.txt, line 14: unknown class 'G7'"
    """

    def __init__(self, cause: str, file: str | PathLike[str] | None = None, place: str | None = None) -> None:
        super().__init__(cause, file, place)
        self.cause, self.file, self.place = cause, file, place

    def __str__(self) -> str:
        where = ", ".join(str(part) for part in (self.file, self.place) if part is not None)
        return " ".join((f"{where}: {self.cause}" if where else self.cause).splitlines())


def require_count(name: str, value: object, least: int = 0, most: int | None = None) -> int:
    """Return a setting that must be a whole number in a range, or name it in an error."""
    if isinstance(value, Integral) and least <= int(value) and (most is None or int(value) <= most):
        return int(value)
    allowed = f"{least} or more" if most is None else f"from {least} to {most}"
    raise InputError(f"{name} must be a whole number, {allowed}, not {value!r}")


def require_positive(name: str, value: object) -> float:
    """Return a setting that must be a finite number above zero, or name it in an error."""
    if isinstance(value, Real) and 0 < float(value) < float("inf"):
        return float(value)
    raise InputError(f"{name} must be a number above 0, not {value!r}")


def require_dropout(value: object) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < 1):
        raise InputError(f"dropout must be at least 0 and below 1, not {value!r}")
