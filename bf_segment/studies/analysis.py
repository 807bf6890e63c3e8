"""The paper's four studies. Whatever is chosen, each fold's validation chooses it for that fold alone."""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from bf_segment.errors import InputError
from bf_segment.metrics import bootstrap_interval
from bf_segment.studies.results import LATENESS

INTERVALS_S = list(pairwise([0, 0.001, 0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, math.inf]))
KEY = "f1_50"
type Run = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """The test scores of one configuration for each fold, with seeds averaged recording by recording."""

    chosen: dict[int, str]
    runs: list[Run]
    scores: dict[str, dict[str, float]]  # by recording
    delay_s: float  # the longest among those chosen

    def values(self, key: str) -> dict[str, float]:
        return {name: row[key] for name, row in self.scores.items() if key in row}

    def mean(self, key: str = KEY) -> float:
        return float(np.mean(list(self.values(key).values())))

    @property
    def favourite(self) -> str:
        return Counter(self.chosen.values()).most_common(1)[0][0]


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def _validation(run: Run) -> float | None:
    return (run.get("validation") or {}).get(KEY)


class Study:
    """Only seeds that have finished on every fold count, so that all rows cover the same recordings."""

    def __init__(self, stored: dict[str, Any]) -> None:
        self.stored, self.fps = stored, stored["data"]["fps"]
        self.configurations: dict[str, dict[str, Any]] = {}
        self.unfinished = 0
        for name, configuration in stored["configurations"].items():
            open_seeds = {run["seed"] for run in configuration["runs"] if "test" not in run}
            self.unfinished += sum("test" not in run for run in configuration["runs"])
            if runs := [run for run in configuration["runs"] if run["seed"] not in open_seeds]:
                self.configurations[name] = configuration | {"runs": runs}
        if not self.configurations:
            raise InputError("no configuration has finished on every fold yet")
        self.methods = list(dict.fromkeys(configuration["method"] for configuration in self.configurations.values()))
        runs = [run for configuration in self.configurations.values() for run in configuration["runs"]]
        self.validated = all(_validation(run) is not None for run in runs)
        # Without validation nothing can be chosen, so a curve needs each delay to have one configuration.
        can_draw = self.validated or all(len(self.select(within=within)) < 2 for within in INTERVALS_S)
        self.compares_delays = can_draw and len(set(map(self.delay_s, self.configurations))) > 1
        self.yardstick = "offline" if self.select(offline=True) else "longest-waiting"  # what `offline()` gives

    def delay_s(self, name: str) -> float:
        """In frames if the data has no rate."""
        frames = self.configurations[name]["delay_frames"]
        return math.inf if frames is None else float(frames / (self.fps or 1))

    def _runs(self, name: str, fold: int) -> list[Run]:
        return [run for run in self.configurations[name]["runs"] if run["fold"] == fold]

    def choose(self, names: Sequence[str]) -> Outcome:
        def merit(name: str, fold: int) -> float:
            if (score := _mean([_validation(run) for run in self._runs(name, fold)])) is None:
                raise InputError(f"fold {fold} has no validation set, so nothing can be chosen on it")
            return score

        folds = sorted({run["fold"] for run in self.configurations[names[0]]["runs"]})
        chosen = {
            fold: max((merit(n, fold), -i, n) for i, n in enumerate(names))[2] if len(names) > 1 else names[0]
            for fold in folds
        }
        runs, rows = ([run for fold, name in chosen.items() for run in self._runs(name, fold)], defaultdict(list))
        for run in runs:
            for recording, row in run["test"].items():
                rows[recording].append(row)
        scores = {
            name: {key: float(np.mean([row[key] for row in seeds])) for key in seeds[0]} for name, seeds in rows.items()
        }
        return Outcome(chosen, runs, scores, max(map(self.delay_s, chosen.values())))

    def interval(self, values: dict[str, float]) -> tuple[float, float]:
        return bootstrap_interval(list(values.values()), [self.stored["participants"][name] for name in values])

    def difference(self, outcome: Outcome, other: Outcome, key: str = KEY) -> dict[str, Any]:
        """The mean difference, recording by recording, with its paired interval."""
        theirs = other.values(key)
        gaps = {name: value - theirs[name] for name, value in outcome.values(key).items() if name in theirs}
        return {"mean": _mean(list(gaps.values())), "interval": self.interval(gaps)} if gaps else {}

    def summary(self, outcome: Outcome) -> dict[str, Any]:
        keys = list(dict.fromkeys(key for row in outcome.scores.values() for key in row))
        unseen = [value for name, value in outcome.values(KEY).items() if name not in self.stored["validated_on"]]
        frames = [self.configurations[name]["delay_frames"] for name in outcome.chosen.values()]
        return {
            **{key: outcome.mean(key) for key in keys},
            "deviation": {key: float(np.std(list(outcome.values(key).values()))) for key in keys},
            "interval": {key: self.interval(outcome.values(key)) for key in keys},
            **{key: _mean([run["lateness"][key] for run in outcome.runs]) for key in LATENESS},
            "f1_50_never_validated": _mean(unseen),
            "delay_frames": None if None in frames else max(frames),
            "recordings": len(outcome.scores),
            "seeds": len({run["seed"] for run in outcome.runs}),
        }

    def select(
        self, method: str | None = None, offline: bool | None = None, within: tuple[float, float] | None = None
    ) -> list[str]:
        """Configurations by method, by being acausal, and by delay. An interval includes its upper end."""
        return [
            name
            for name, configuration in self.configurations.items()
            if method in (None, configuration["method"])
            and offline in (None, configuration["offline"])
            and (within is None or within[0] < max(self.delay_s(name), 1e-9) <= within[1])
        ]

    def baselines(self) -> dict[str, Outcome]:
        kinds: dict[str, dict[str, Any]] = {"causal": {"within": INTERVALS_S[0]}, "acausal": {"offline": True}}
        found = {
            f"{method}, {kind}": self.select(method, **how) for kind, how in kinds.items() for method in self.methods
        }
        return {title: self.choose(names) for title, names in found.items() if names}

    def offline(self) -> Outcome:
        """The best acausal model, or in a study without one, the best of those that wait longest."""
        longest = max(map(self.delay_s, self.configurations))
        names = self.select(offline=True) or [name for name in self.configurations if self.delay_s(name) == longest]
        return self.choose(names if self.validated else names[:1])

    def curves(self) -> dict[str, dict[tuple[float, float], Outcome]]:
        return {
            method: {
                within: self.choose(names) for within in INTERVALS_S if (names := self.select(method, within=within))
            }
            for method in self.methods
        }

    def shortest(self, share: float) -> Outcome | None:
        """The first interval whose choice, among all methods, reaches this share of the offline score."""
        goal = share * self.offline().mean()
        outcomes = (self.choose(names) for within in INTERVALS_S if (names := self.select(within=within)))
        return next((outcome for outcome in outcomes if outcome.mean() >= goal), None)

    def importance(self, method: str) -> dict[str, dict[str, Any]]:
        """For each setting that varies, and the delay: its fANOVA share, and mean validation score by value."""
        import optuna

        names = self.select(method)
        rows = [self.configurations[name]["settings"] | {"delay": self.delay_s(name)} for name in names]
        scores = [_mean([_validation(run) for run in self.configurations[name]["runs"]]) or 0 for name in names]
        axes = {key: [row[key] for row in rows] for key in rows[0] if all(key in row for row in rows)}
        levels = {key: _ordered(values) for key, values in axes.items() if len(_ordered(values)) > 1}
        if len(levels) < 3 or len(names) < 4 or len(set(scores)) < 2:
            return {}
        # Ranks, since delays span four orders of magnitude and None is the largest w_max.
        spaces: dict[str, Any] = {
            key: optuna.distributions.IntDistribution(0, len(ordered) - 1) for key, ordered in levels.items()
        }
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        trials = optuna.create_study(direction="maximize")
        for row, score in zip(rows, scores, strict=True):
            ranks = {key: ordered.index(row[key]) for key, ordered in levels.items()}
            trials.add_trial(optuna.trial.create_trial(params=ranks, distributions=spaces, value=score))
        with warnings.catch_warnings(action="ignore"):
            shares = optuna.importance.get_param_importances(
                trials, evaluator=optuna.importance.FanovaImportanceEvaluator(seed=0)
            )
        return {
            key: {
                "share": float(share),
                "marginal": [
                    (level, _mean([s for s, v in zip(scores, axes[key], strict=True) if v == level]))
                    for level in levels[key]
                ],
            }
            for key, share in shares.items()
        }


def _ordered(values: Sequence[Any]) -> list[Any]:
    distinct = list({repr(value): value for value in values}.values())
    if all(value is None or isinstance(value, int | float) for value in distinct):
        return sorted(distinct, key=lambda value: math.inf if value is None else value)
    return distinct
