# A chain for each track, trained by virtual evidence boosting. Add max_delay to run it live.
_base_ = ["../_base_/loaders.py", "../_base_/default_runtime.py"]
data = dict(
    root="data/operating_room",
    tracks="all",
    concurrent=True,
    folds="leave-one-out",  # where the data has no split of its own
    optional=["P026_tissue1"],
)
min_support = 0.002  # the share of training steps that makes a set of actions a class
step_s = 0.2

model = dict(
    type="ActionSegmentor",
    backbone=dict(type="FeatureBackbone", differences=False, normalize=None),
    head=dict(type="CRFHead", model="B"),
)
train_cfg = dict(type="BoostingLoop", max_epochs=6, rounds_per_epoch=5)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.0))  # the Runner asks for one; boosting ignores it
default_hooks = dict(checkpoint=dict(save_best=["joint_accuracy", "accuracy"]))
