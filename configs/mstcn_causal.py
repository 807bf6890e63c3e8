# The paper's online baseline: no delay.
_base_ = ["./mstcn_acausal.py"]
model = dict(head=dict(w_max=0))
