# A baseline: trained on true neighbour labels, it learns little but to stay in a class.
_base_ = ["./veb_model_b.py"]
model = dict(head=dict(boosting=dict(pseudo_likelihood=True)))
