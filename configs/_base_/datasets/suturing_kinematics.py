# Six motion sensors on the hands. The model reads their differences.
_base_ = ["./suturing.py"]
data = dict(layout="suturing", modality="kinematics")
