custom_imports = dict(imports=["bf_segment.plugin"])
default_scope = "mmaction"

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=100),
    checkpoint=dict(type="SafeCheckpointHook", save_best="f1_50"),
    prepare=dict(type="PrepareSegmentorHook"),
    epoch_seed=dict(type="EpochSeedHook"),
    fit_decoder=dict(type="FitDecoderHook"),
)
# Add dict(type="TensorboardVisBackend") here, or pass --tensorboard.
visualizer = dict(type="Visualizer", vis_backends=[dict(type="LocalVisBackend")])
env_cfg = dict(dist_cfg=dict(backend="nccl"))
randomness = dict(seed=0)
log_level = "INFO"
load_from = None
resume = False
