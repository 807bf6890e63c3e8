# One chain over the joint actions of all tracks.
_base_ = ["./veb_model_b.py"]
model = dict(head=dict(model="A"))
