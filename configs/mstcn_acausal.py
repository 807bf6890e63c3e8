# The paper's offline baseline: 5,053 frames of delay.
_base_ = [
    "./_base_/datasets/suturing.py",
    "./_base_/models/mstcn.py",
    "./_base_/schedules/adam_40e.py",
    "./_base_/default_runtime.py",
]
