"""Registers every part with MMAction2. Configs name this module in `custom_imports`."""

import bf_segment.opencv  # isort: skip
import bf_segment.datasets.frames
import bf_segment.datasets.segmentation
import bf_segment.engine.bfloat16
import bf_segment.engine.boosting_loop
import bf_segment.engine.checkpoint_hook
import bf_segment.engine.hooks
import bf_segment.engine.optimizer
import bf_segment.engine.parameter_groups
import bf_segment.engine.runner
import bf_segment.evaluation.segmental_metric
import bf_segment.models  # noqa: F401
