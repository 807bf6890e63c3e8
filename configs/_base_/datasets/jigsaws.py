# One JIGSAWS task, leaving one participant out. One more is held out of training to choose the epoch.
_base_ = ["../loaders.py"]
data = dict(root="data/jigsaws/Suturing", layout="jigsaws", modality="kinematics")
