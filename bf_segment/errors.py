"""The one error that means "your input, not our bug"."""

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
