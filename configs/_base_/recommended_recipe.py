# What `max_delay`, or recipe = "recommended", adds wherever a config is silent.
model = dict(
    backbone=dict(normalize="robust"),
    head=dict(loss=dict(length_balance=0.4)),
    augmentation=dict(stretch=0.4, crop_s=6.0, gain=0.4),
)
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=True, convert_to_iter_based=True)]
default_hooks = dict(ema=dict(type="EMAHook", ema_type="MomentumAnnealingEMA", momentum=0.01, gamma=5))
