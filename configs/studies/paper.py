# The paper's 320 configurations: 28 of RR, and 180 + 112 of BF.
_base_ = ["../mstcn_acausal.py"]
study = dict(
    seeds=[0],
    grids=[
        dict(method="RR", layers=[2, 3, 4, 5, 6, 8, 10], refinements=[0, 1, 2, 3]),
        dict(
            method="BF",
            layers=[6, 8, 10],
            refinements=[0, 1, 2, 3],
            w_max=[0, 1, 2, 3, 6, 7, 8, 10, 12, 13, 14, 15, 16, 17, 20],
        ),
        dict(method="BF", layers=[2, 3, 4, 5], refinements=[0, 1, 2, 3], w_max=[1, 3, 7, 10, 12, 15, 17]),
    ],
)
