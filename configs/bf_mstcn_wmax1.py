# 40 frames of delay, 1.3 s at 30 fps.
_base_ = ["./mstcn_acausal.py"]
model = dict(head=dict(w_max=1))
