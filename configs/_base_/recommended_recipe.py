# What `max_delay`, or recipe = "recommended", adds wherever a config is silent.
model = dict(
    backbone=dict(normalize="robust"),
    augmentation=dict(stretch=0.25, crop_s=6.0, gain=0.2),
    decoder=dict(type="FixedLagDecoder"),
)
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=True, convert_to_iter_based=True)]
default_hooks = dict(ema=dict(type="EMAHook", momentum=0.01))
