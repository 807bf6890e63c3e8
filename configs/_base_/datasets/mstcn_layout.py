# MS-TCN's layout and its way of averaging. The usual I3D features have seen 10 frames ahead.
_base_ = ["../loaders.py"]
data = dict(layout="mstcn", source_lookahead_frames=10)
val_evaluator = dict(average="pooled")
test_evaluator = dict(average="pooled")
