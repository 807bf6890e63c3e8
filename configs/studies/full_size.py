# `--max-delay` beside the paper's recipe, at the paper's size and the data's own frame rate.
_base_ = ["../bf_mstcn_wmax3.py"]

study = dict(
    seeds=[0],
    grids=[
        dict(method="max-delay", max_delay=["0s", "1s"]),
        dict(method="BF", w_max=[3, None]),
    ],
)
