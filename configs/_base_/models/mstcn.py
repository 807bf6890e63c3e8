# MS-TCN++ at the paper's size. Input width, classes and frame rate come from the data.
model = dict(
    type="ActionSegmentor",
    backbone=dict(type="FeatureBackbone"),
    head=dict(
        type="BFMSTCNHead",
        num_generator_layers=10,
        num_refinement_layers=10,
        num_refinements=3,
        channels=128,
        dropout=0.5,
        w_max=None,
        loss=dict(type="SegmentationLoss", smoothing=1.0),
    ),
)
