# From a folder of videos and annotations to one checkpoint that reads video and answers within a second.
_base_ = ["./bf_mstcn_laptop.py"]
data = dict(root="data/videos", modality="video")
extractor = dict(name="tf_efficientnetv2_m.in21k_ft_in1k", fine_tune=False)
max_delay = "1s"
train_cfg = dict(max_epochs=100)  # a few videos make short epochs, which cost little beside extraction
