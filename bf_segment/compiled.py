"""Loops that Numba compiles where it is installed. Without it they run as plain Python, or give way to NumPy."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

HAS_NUMBA = find_spec("numba") is not None


def compiler[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """A decorator with these options of `numba.njit`. Compiled code is kept on disk if there is a place for it."""

    def decorate(function: F) -> F:
        if not HAS_NUMBA:
            return function
        from numba import njit

        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # neither the package's folder nor the home folder can be written to
            return njit(**options)(function)

    return decorate


def without_numba[F: Callable[..., Any]](in_numpy: Callable[..., Any]) -> Callable[[F], F]:
    """A decorator for an innermost loop, which would be slow as Python: it names what runs in its place."""
    return lambda loop: loop if HAS_NUMBA else in_numpy  # type: ignore[return-value]
