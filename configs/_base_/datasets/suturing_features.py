# EfficientNetV2 features of the side view, from one extractor a fold.
_base_ = ["./suturing.py"]
data = dict(layout="suturing", modality="features")
