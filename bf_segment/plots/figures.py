"""What every figure shares."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from bf_segment.errors import InputError
from bf_segment.files import StrPath, atomic_path

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
_STYLE: Any = {
    "text.parse_math": False,  # a class may be called "$5"
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "bf_segment",
}


def style() -> Any:
    """A context, or a decorator, for drawing."""
    return mpl.rc_context(_STYLE)


def class_colors(names: Iterable[str]) -> dict[str, tuple[float, float, float]]:
    """A colour a class, the strongest first."""
    paired = [mpl.colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2))]
    palette = paired + [mpl.colormaps[name](i) for name in ("tab20b", "tab20c") for i in range(20)]
    return {name: palette[i % len(palette)][:3] for i, name in enumerate(dict.fromkeys(names))}


def save_figure(figure: Figure, path: StrPath) -> None:
    if Path(path).suffix.lower() not in PICTURE_SUFFIXES:
        raise InputError(f"a picture's name must end in {', '.join(PICTURE_SUFFIXES)}", path)
    with style(), atomic_path(path) as partial:
        figure.savefig(partial, dpi=130, bbox_inches="tight")
