"""A confusion matrix."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from bf_segment.plots.figures import style

_NUMBERS_UP_TO = 20  # classes


@style()
def confusion_figure(classes: Sequence[str], confusion: Sequence[Sequence[int]], title: str = "") -> Figure:
    """Each row as percentages of a true class's frames. A last column may count frames with no prediction."""
    counts = np.array(confusion)
    used = np.flatnonzero(counts.sum(1) + counts.sum(0)[: len(classes)])
    columns = np.append(used, len(classes)) if counts[:, -1].any() else used
    shares = 100 * counts[np.ix_(used, columns)] / np.maximum(1, counts.sum(1)[used, None])
    names = [*classes, "(no label)"]

    side = min(14, 2.2 + 0.4 * len(used))
    figure = Figure(figsize=(side + 1, side))
    axes = figure.add_subplot()
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100), label="% of the true class's frames", shrink=0.8
    )
    axes.set_xticks(range(len(columns)), [names[i] for i in columns], rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(used)), [names[i] for i in used])
    axes.set(xlabel="Predicted", ylabel="True", title=title)
    for row, column in np.argwhere(shares >= 0.5) if len(used) <= _NUMBERS_UP_TO else ():
        share = shares[row, column]
        axes.text(column, row, f"{share:.0f}", ha="center", va="center", color="white" if share > 55 else "black")
    return figure
