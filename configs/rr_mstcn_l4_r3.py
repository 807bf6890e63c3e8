# Reduced receptive field: acausal but shallow. 69 frames of delay, 2.3 s at 30 fps.
_base_ = ["./mstcn_acausal.py"]
model = dict(head=dict(num_generator_layers=4, num_refinement_layers=4, num_refinements=3))
