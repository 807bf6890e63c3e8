"""Whole recordings, for the temporal model."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmaction.registry import DATASETS
from mmaction.structures import ActionDataSample
from mmengine.dataset import BaseDataset

from bf_segment.errors import InputError
from bf_segment.layouts import Corpus, DataSpec

SPLITS = ("train", "val", "test")


def open_side(data: Mapping[str, Any], split: str) -> Corpus:
    if split not in SPLITS:
        raise InputError(f"split must be one of {', '.join(SPLITS)}, not {split!r}")
    return Corpus(DataSpec.from_config(data)).checked()


@DATASETS.register_module()
class SegmentationDataset(BaseDataset):
    """One side of one fold of a data set in any layout. `data` is the config's section of that name.

    An item is `inputs`, (T, width), and `data_samples`, which has `gt_timeline`. Transforms in
    `pipeline` take and return such a dict, and must not change `inputs` in place.
    """

    def __init__(self, data: Mapping[str, Any], split: str = "train", pipeline: Sequence[Any] = ()) -> None:
        self.corpus = open_side(data, split)
        self.examples = self.corpus.side(split)
        metainfo = {"tracks": {name: list(classes) for name, classes in self.corpus.classes.items()}}
        super().__init__(metainfo=metainfo, pipeline=list(pipeline), serialize_data=False, test_mode=split != "train")

    def load_data_list(self) -> list[dict[str, Any]]:
        return [{"name": example.name} for example in self.examples]

    def prepare_data(self, idx: int) -> Any:
        example = self.examples[idx]
        sample = ActionDataSample(metainfo={"name": example.name, "participant": example.participant})
        sample.gt_timeline = example.timeline
        if not self.pipeline.transforms:  # then it is the same every epoch, and may stay on the GPU
            sample.content_id = f"{example.name} {example.digest}"
        return self.pipeline({"inputs": torch.from_numpy(example.features()), "data_samples": sample})


@DATASETS.register_module()
class SuturingDataset(SegmentationDataset):
    """The bounded-future paper's data set and folds: video features, or kinematics."""

    def __init__(self, data: Mapping[str, Any], split: str = "train", pipeline: Sequence[Any] = ()) -> None:
        super().__init__({**data, "layout": "suturing"}, split, pipeline)
