# The paper's suturing set. Layout and modality are read off the folder, so --data-root takes any data.
_base_ = ["../loaders.py"]
# Some copies of the kinematics lack this one recording. Any other missing file is an error.
data = dict(root="data/suturing", optional=["P026_tissue1"])
