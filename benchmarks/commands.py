"""Every command as users call it, on a small synthetic input and one ten times larger, with peak memory.

python -m benchmarks.commands [WORD...]    only the rows that hold one of these words
"""

import compileall
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import run_process, show

HOUR = 108_000  # frames at 30 fps
STUDY = """
_base_ = ["bf_segment::bf_mstcn_laptop.py"]
study = dict(folds=[0], grids=[dict(method="BF", w_max=[0, 1])])
"""


def prepare(scale):
    """In the current folder, `scale` times each of: an hour of 36 sensors, ten recordings, 300 video frames."""
    # Imported here, in a process of its own: a child's peak memory starts at its parent's.
    import torch

    from benchmarks.extraction import clip
    from benchmarks.steps import twins
    from bf_segment.apis import export_onnx
    from bf_segment.engine.checkpoint import write_checkpoint
    from bf_segment.engine.extraction import load_extractor
    from tests.helpers import write_folder

    rng = np.random.default_rng(0)
    np.save("long.npy", values := rng.standard_normal((HOUR * scale, 36), np.float32))
    np.save("short.npy", values[: len(values) // 10])
    np.savetxt("long.csv", values, "%.4f", ",")
    Path("long.txt").write_text("".join(f"G{label}\n" for label in np.arange(HOUR * scale) // 130 % 6))
    write_folder(Path("set"), people=10 * scale, frames=6000)
    for name, channels in ("model", 128), ("narrow", 8):
        plain, model = twins(36, channels)
        torch.save(plain.state_dict(), f"{name}.model")
        write_checkpoint({"model": model.config, "state_dict": model.state_dict()}, f"{name}.pth")
        export_onnx(model, f"{name}.onnx")
    Path("study.py").write_text(STUDY)
    clip(None, 300 * scale, Path("clip.mp4"))
    extractor = load_extractor("resnet10t", 64, pretrained=False).extractor
    weights = extractor.network.state_dict(prefix="backbone.")
    write_checkpoint(
        {"model": {}, "extractor": extractor.settings, "state_dict": weights, "data": {"trained_on": {}}}, "frames.pth"
    )


ONE_EPOCH = "--data-root set --fps 30 --cfg-options train_cfg.max_epochs=1"
OF_ONE_SIZE = "--help", "demo", "explain", "import-weights", "delay --verify", "export"
COMMANDS = {
    "--help": "--help",
    "demo": "demo lab",
    "check: 10 or 100 recordings": "check set",
    "evaluate: the same": "evaluate set/annotations set/annotations",
    "summarize: the same": "summarize set/annotations --fps 30 --out totals.csv",
    "convert: 1 or 10 hours of labels": "convert long.txt long.json --fps 30",
    "review: as long, of 36 sensors": "review long.npy --predictions long.txt --fps 30",
    "train: laptop config, an epoch": f"train bf_mstcn_laptop --work-dir run {ONE_EPOCH}",
    "test: the same, with pictures": "test bf_mstcn_laptop run/best.pth",
    "train: a CRF, five rounds": f"train concurrent/veb_model_b --work-dir crf {ONE_EPOCH}",
    "explain": "explain crf/best.pth",
    "train: auto, effort 0.1": "train auto --work-dir auto --data-root set --fps 30 --effort 0.1",
    "test: auto": "test auto auto/best.pth",
    "crossval: two folds of an epoch": f"crossval bf_mstcn_laptop --work-dir folds --folds 0 1 --workers 1 {ONE_EPOCH}",
    "sweep: two such jobs": f"sweep study.py --work-dir sweep --workers 1 {ONE_EPOCH}",
    "report: of that sweep": "report sweep",
    "import-weights": "import-weights model.model imported.pth --w-max 3 --fps 30",
    "delay --verify": "delay model.pth --verify",
    "export": "export model.pth again.onnx",
    "predict: 6 or 60 minutes, paper's size": "predict model.pth short.npy --out out.csv",
    "predict: the same in int16": "predict model.pth short.npy --out out.csv --precision int16",
    "predict: the same from ONNX": "predict model.onnx short.npy --out out.csv",
    "stream: the same": "stream model.pth short.npy",
    "stream: the same from ONNX": "stream model.onnx short.npy",
    "predict: 1 or 10 hours of CSV, 8 channels": "predict narrow.pth long.csv --out out.csv",
    "extract: 300 or 3,000 frames": "extract clip.mp4 features --extractor frames.pth",
}

if __name__ == "__main__":
    chosen = {title: words for title, words in COMMANDS.items() if any(word in title for word in sys.argv[1:] or [""])}
    rows = {title: [title] for title in chosen}
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(Path(__file__).parents[1])}
    compileall.compile_dir(Path(__file__).parents[1] / "bf_segment", quiet=1)  # as pip does when it installs
    for scale in 1, 10:
        with tempfile.TemporaryDirectory() as scratch:
            code = f"import benchmarks.commands as c; c.prepare({scale})"
            run_process([sys.executable, "-c", code], cwd=scratch, env=environment)
            for title, words in chosen.items():
                if scale == 1 or title not in OF_ONE_SIZE:
                    cost = run_process(
                        [sys.executable, "-m", "bf_segment", *words.split()], cwd=scratch, env=environment
                    )
                    rows[title] += cost.cpu_s, cost.peak_mib
                else:
                    rows[title] += None, None
    show(["Command", "small: CPU s", "MiB", "large: CPU s", "MiB"], *rows.values())
