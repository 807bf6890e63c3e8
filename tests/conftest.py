import os

# Two threads on a busy machine run several times slower than one.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["GLOO_SOCKET_IFNAME"] = "lo" if os.path.exists("/sys/class/net/lo") else "lo0"  # noqa: PTH110

import pytest
import torch
from hypothesis import HealthCheck, settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

from bf_segment.apis import load_config, train
from bf_segment.cli.main import main
from bf_segment.tcn import backends
from tests.helpers import TINY, write_folder

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process and in `tmp_path`; returns its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        capsys.readouterr()
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def triton_runs(monkeypatch):
    """Without a GPU, under Triton's interpreter."""
    if not torch.cuda.is_available():
        monkeypatch.setattr(backends, "triton_runs_on", lambda device: device.type == "cpu")


@pytest.fixture
def folder(tmp_path):
    """A data set that a test may change."""
    return write_folder(tmp_path / "données à moi")


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A data set, and a checkpoint trained on its fold 0 for half a second of delay."""
    root = write_folder(tmp_path_factory.mktemp("trained") / "data", people=6, trials=2)
    options = {"data.root": str(root), "data.fps": 10, "work_dir": str(root.parent / "run"), "max_delay": "0.5s"}
    options |= {"train_cfg.max_epochs": 4, "model.head.dropout": 0.1}
    return root, train(load_config("bf_mstcn_wmax3", TINY | options), quiet=True)
