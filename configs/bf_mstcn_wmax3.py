# 111 frames of delay, 3.7 s at 30 fps.
_base_ = ["./mstcn_acausal.py"]
model = dict(head=dict(w_max=3))
