_base_ = ["./mstcn_layout.py"]
data = dict(root="data/gtea", fps=15, background=["background"])
