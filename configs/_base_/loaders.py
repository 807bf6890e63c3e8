# Recordings stay in memory, so workers would only copy them. `resolve_config` hands each loader `data`.
train_dataloader = dict(
    batch_size=2,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(split="train"),
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(split="val"),
)
test_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(split="test"),
)
val_evaluator = dict(type="SegmentalMetric", average="per-video")
test_evaluator = dict(type="SegmentalMetric", average="per-video")
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
