_base_ = ["./mstcn_layout.py"]
data = dict(root="data/breakfast", fps=15)
