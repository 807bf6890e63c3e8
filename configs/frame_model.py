# The paper's first stage: a classifier of single frames, whose last hidden layer becomes the features.
# Any timm network serves; its input statistics, its width and the classes are filled in for you.
_base_ = ["./_base_/default_runtime.py"]
data = dict(root="data/suturing", modality="video")
extractor = dict(name="tf_efficientnetv2_m.in21k_ft_in1k", size=224, pretrained=True)
step_s = 0.2  # between the frames that are kept to draw from

model = dict(
    type="Recognizer2D",
    backbone=dict(),
    cls_head=dict(type="TSNHead", dropout_ratio=0.0, average_clips="prob", topk=1),
    data_preprocessor=dict(type="ActionDataPreprocessor", format_shape="NCHW"),
)

_finish = [
    dict(type="Resize", keep_ratio=False),
    dict(type="FormatShape", input_format="NCHW"),
    dict(type="PackActionInputs", meta_keys=["name", "participant"]),
]
_augment = [
    dict(type="TorchVisionWrapper", op="RandomRotation", degrees=10),
    dict(type="MultiScaleCrop", scales=(1, 0.875, 0.75, 0.66), max_wh_scale_gap=1),  # corners and centre
]
train_dataloader = dict(
    batch_size=32,
    num_workers=2,
    sampler=dict(type="ClassBalancedFrameSampler", frames=2400),
    dataset=dict(type="FrameDataset", split="train", pipeline=[dict(type="RawFrameDecode"), *_augment, *_finish]),
)
val_dataloader, test_dataloader = [
    dict(
        batch_size=32,
        num_workers=2,
        sampler=dict(type="DefaultSampler", shuffle=False),
        dataset=dict(type="FrameDataset", split=split, pipeline=pipeline),
    )
    for split, pipeline in zip(("val", "test"), [[dict(type="RawFrameDecode"), *_finish]] * 2, strict=True)
]
val_evaluator = dict(type="FrameMetric")
test_evaluator = dict(type="FrameMetric")

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=100, val_interval=10)
val_cfg = dict(type="ValLoop")
test_cfg = dict(type="TestLoop")
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(type="Adam", lr=0.00025))
param_scheduler = [dict(type="MultiStepLR", by_epoch=True, milestones=[50], gamma=0.2)]
auto_scale_lr = dict(enable=False, base_batch_size=32)
default_hooks = dict(checkpoint=dict(save_best="accuracy"))
