"""The scores of `bf_segment.metrics` inside mmengine's evaluator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mmaction.registry import METRICS
from mmengine.evaluator import BaseMetric

from bf_segment.metrics import HEADLINE, score_recording, summarize
from bf_segment.metrics.text import JOINT
from bf_segment.timeline.model import Timeline


@METRICS.register_module()
class SegmentalMetric(BaseMetric):
    """Accuracy, Edit, macro-F1 and F1@k. Afterwards rank 0 has the full `summary` and the `timelines`."""

    def __init__(
        self,
        average: str = "per-video",
        background: Sequence[str] = (),
        majority: Mapping[str, str] | None = None,
        prefix: str = "",
    ) -> None:
        # "gpu" gathers through the process group, gloo too; "cpu" would need a folder that all ranks share.
        super().__init__(collect_device="gpu", prefix="-")
        self.prefix, self.average, self.background, self.majority = prefix, average, background, majority
        self.summary: dict[str, Any] = {}
        self.timelines: dict[str, tuple[Timeline, Timeline]] = {}

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for (
            sample
        ) in data_samples:  # exactly one result each: gathering cuts the list to the data set's length
            predicted, true = sample["pred_timeline"], sample["gt_timeline"]
            score = score_recording(
                predicted, true, sample["name"], sample["participant"], self.background, self.majority
            )
            labels = {name: replace(track, probabilities=None) for name, track in predicted.tracks.items()}
            self.results.append((score, replace(predicted, tracks=labels), true))

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        self.summary = summarize([score for score, *_ in results], self.average, self.background)
        self.timelines = {score.name: (predicted, true) for score, predicted, true in results}
        return {key: self.summary[key] for key in (*HEADLINE, *JOINT) if key in self.summary}
