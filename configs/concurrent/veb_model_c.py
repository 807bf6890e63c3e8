# A chain for each track, coupled at every step.
_base_ = ["./veb_model_b.py"]
model = dict(head=dict(model="C"))
