"""What every figure shares."""

import io
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.text import Text

from bf_segment.errors import InputError
from bf_segment.files import StrPath, atomic_path
from bf_segment.plots.fonts import family, fonts_for
from bf_segment.timeline.model import NO_ACTION

type Color = tuple[float, float, float]
_DPI, _MARGIN_INCHES = 130, 0.1
_IDLE = (0.88, 0.88, 0.88)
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


def class_colors(names: Iterable[str]) -> dict[str, Color]:
    """A colour a class, the strongest first. 'Nothing under way' is pale."""
    paired = [mpl.colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2))]
    palette = paired + [mpl.colormaps[name](i) for name in ("tab20b", "tab20c") for i in range(20)]
    distinct = dict.fromkeys(names)
    actions = [name for name in distinct if name != NO_ACTION]
    colors = {name: palette[i % len(palette)][:3] for i, name in enumerate(actions)}
    return {name: colors.get(name, _IDLE) for name in distinct}


def _bounds(figure: Figure, format: str) -> Any:
    """The box around all that is drawn. Given "tight", Matplotlib draws once more, which only a layout engine needs."""
    if format != "png" or figure.get_layout_engine():
        return "tight"
    figure.set_dpi(_DPI)
    return figure.get_tightbbox().padded(_MARGIN_INCHES)


def picture_bytes(figure: Figure, format: str = "png") -> bytes:
    """The figure as a PNG, SVG or PDF file's content, with fonts that have the characters of its text."""
    texts = figure.findobj(Text)
    _, *extra_fonts = fonts_for("".join(text.get_text() for text in texts))
    if extra_fonts:
        for text in texts:
            text.set_fontfamily(["DejaVu Sans", *map(family, extra_fonts)])
    content = io.BytesIO()
    with style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # `fonts_for` has said so, once
        warnings.filterwarnings("ignore", "constrained_layout not applied")  # long names; the picture grows instead
        figure.savefig(content, format=format, dpi=_DPI, bbox_inches=_bounds(figure, format))
    return content.getvalue()


def save_figure(figure: Figure, path: StrPath) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in PICTURE_SUFFIXES:
        raise InputError(f"a picture's name must end in {', '.join(PICTURE_SUFFIXES)}", path)
    with atomic_path(path) as partial:
        partial.write_bytes(picture_bytes(figure, suffix[1:]))
