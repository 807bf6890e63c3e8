# Every track from one network, within a second.
_base_ = ["../bf_mstcn_laptop.py"]
data = dict(tracks="all")
max_delay = "1s"
