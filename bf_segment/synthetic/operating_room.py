"""Ten simulated operations by two teams, seen through noisy location and instrument sensors.

The sizes follow section VI of Doryab and Togelius. The schedule and the sensors are our invention.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from bf_segment.files import write_text
from bf_segment.timeline.write import csv_text

_OPERATIONS, _MEAN_STEPS = 10, 1200


class _Action(NamedTuple):
    team: str
    start: float  # as shares of the operation
    end: float
    place: str
    instruments: tuple[str, ...]


_A, _S = "anaesthesia", "surgical"
_ACTIONS = {
    "check machine": _Action(_A, 0.00, 0.08, "machine", ("breathing bag",)),
    "prepare drugs": _Action(_A, 0.07, 0.17, "cabinet", ("syringe", "vial")),
    "prepare airway kit": _Action(_A, 0.15, 0.24, "cabinet", ("laryngoscope", "tube")),
    "prepare patient for anaesthesia": _Action(_A, 0.22, 0.31, "head", ("cannula", "cuff")),
    "anaesthetise": _Action(_A, 0.29, 0.37, "head", ("syringe", "mask")),
    "intubate": _Action(_A, 0.35, 0.41, "head", ("laryngoscope", "tube")),
    "monitor patient": _Action(_A, 0.33, 0.85, "machine", ("chart",)),
    "wake patient": _Action(_A, 0.78, 0.89, "head", ("mask",)),
    "extubate": _Action(_A, 0.83, 0.88, "head", ("tube", "suction")),
    "ready for recovery": _Action(_A, 0.89, 1.00, "door", ("chart",)),
    "prepare instruments": _Action(_S, 0.17, 0.43, "trolley", ("tray", "forceps")),
    "prepare patient for operation": _Action(_S, 0.35, 0.46, "table", ("drape", "swab")),
    "incise": _Action(_S, 0.47, 0.52, "table", ("scalpel", "swab")),
    "operate": _Action(_S, 0.52, 0.70, "table", ("laparoscope", "forceps", "suction")),
    "close": _Action(_S, 0.71, 0.79, "table", ("needle holder", "forceps")),
    "collect instruments": _Action(_S, 0.69, 0.84, "trolley", ("tray",)),
    "clean up": _Action(_S, 0.81, 0.91, "door", ("swab", "drape")),
}
_MAX_AT_ONCE = 5


def _schedule(rng: np.random.Generator, steps: int) -> np.ndarray:
    """(steps, actions) booleans: the plan, with its phases stretched and every edge moved a little."""
    knots = np.linspace(0, 1, 8)
    warped = np.cumsum([0, *rng.lognormal(0, 0.25, len(knots) - 1)])
    edges = np.array([action[1:3] for action in _ACTIONS.values()])
    while True:
        moved = np.interp(edges + rng.normal(0, 0.012, edges.shape), knots, warped / warped[-1] * steps)
        time = np.arange(steps)[:, None]
        active = (moved[:, 0] <= time) & (time < moved[:, 1])
        if active.sum(1).max() <= _MAX_AT_ONCE and active.sum(0).min() > 5:
            return active


def _bursts(rng: np.random.Generator, steps: int, share: float, mean_steps: float) -> np.ndarray:
    """On for about `share` of the time, in spells of about `mean_steps`."""
    spell = np.cumsum(rng.random(steps) < 1 / mean_steps)
    return rng.random(spell[-1] + 1)[spell] < share


def _sensors(rng: np.random.Generator, active: np.ndarray) -> dict[str, np.ndarray]:
    steps, sensors = len(active), dict[str, np.ndarray]()
    for action, under_way in zip(_ACTIONS.values(), active.T, strict=True):
        for name, share in [(f"{action.team} at {action.place}", 0.7), *((tool, 0.35) for tool in action.instruments)]:
            if name not in sensors:
                sensors[name] = _bursts(rng, steps, 0.07, 3)  # false readings
            sensors[name] |= under_way & _bursts(rng, steps, share, 5)
    return sensors


def write_operating_room(root: Path, rng: np.random.Generator) -> None:
    for number in range(1, _OPERATIONS + 1):
        name, active = (f"synthetic-operation{number:02}", _schedule(rng, int(_MEAN_STEPS * rng.uniform(0.85, 1.15))))
        segments = []
        for (label, action), under_way in zip(_ACTIONS.items(), active.T, strict=True):
            start, end = int(under_way.argmax()), int(under_way.argmax() + under_way.sum())
            times = {"start_frame": start, "end_frame": end, "start_s": start, "end_s": end}
            segments.append(times | {"label": label, "team": action.team})
        write_text(root / "annotations" / f"{name}.csv", csv_text(segments, list(segments[0])))
        events = sorted(
            (int(step), sensor, "on" if readings[step] else "off")
            for sensor, readings in _sensors(rng, active).items()
            for step in np.flatnonzero(np.diff(readings, prepend=False))
        )
        write_text(
            root / "sensors" / f"{name}.csv", "time_s,sensor,value\n" + "".join(f"{t},{s},{v}\n" for t, s, v in events)
        )
