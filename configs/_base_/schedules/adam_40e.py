train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=40, val_interval=1)
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="Adam", lr=0.001, fused=True))
auto_scale_lr = dict(enable=False, base_batch_size=2)
