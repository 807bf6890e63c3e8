"""Training, prediction and extraction on an NVIDIA GPU: python -m benchmarks.gpu [steps] [epochs] [extraction]"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.steps import our_step, padded, plain_step, recordings, twins
from benchmarks.timing import run_process, show, side_by_side, with_ratios
from bf_segment.apis import inference_segmentor
from bf_segment.layouts import Corpus, DataSpec
from bf_segment.metrics import score_recording, summarize
from bf_segment.timeline import Timeline, Track
from tests.plain_network import plain_loss

CASES = {
    "paper: 6,000 + 8,400 x 1280": ((6000, 8400), 1280, 128),
    "short: 1,100 + 1,100 x 2048": ((1100, 1100), 2048, 128),
    "64 channels": ((6000, 8400), 1280, 64),
    "one of 200,000": ((200_000,), 1280, 128),
}
CALLS = 10


def milliseconds(*works):
    def finished(work):
        return lambda: ([work() for _ in range(CALLS)], torch.cuda.synchronize())

    return [1000 * spent / CALLS for spent in side_by_side(*map(finished, works), repeats=3, clock=time.perf_counter)]


def graphed(step):
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step(), step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        step()
    return lambda: (graph.replay(), step)  # `step` holds the tensors that the graph reads


def compare(title, lengths, width, channels):
    """A row for a training step, and one for the prediction of the last recording."""
    batch = recordings(lengths, width)
    (plain, ours), (plain_bf16, in_float32) = (twins(width, channels, backend="triton") for _ in range(2))
    in_float32.training_precision = "float32"
    eager, best, without_triton, tf32, default = milliseconds(
        plain_step(plain, batch, "cuda"),
        graphed(plain_step(plain_bf16, batch, "cuda", torch.bfloat16, capturable=True)),
        our_step(twins(width, channels)[1], batch, "cuda"),
        our_step(in_float32, batch, "cuda"),
        our_step(ours, batch, "cuda"),
    )
    on_host = batch[-1][0]
    frames, channels_first = on_host.cuda(), on_host.T.contiguous()[None].cuda()

    @torch.no_grad()
    def plain_prediction(given):
        return plain.eval()(given)[-1, 0].softmax(0).cpu()

    theirs, resident, theirs_from_host, from_host = milliseconds(
        lambda: plain_prediction(channels_first),
        torch.no_grad()(lambda: ours.eval().head(frames[None])[0].softmax(1).cpu()),
        lambda: plain_prediction(on_host.cuda().T[None]),
        lambda: inference_segmentor(ours, on_host.numpy()),
    )
    return (
        [title, eager, best, without_triton, tf32, default, eager / default, best / default],
        [title, *with_ratios([theirs, resident]), *with_ratios([theirs_from_host, from_host])],
    )


def steps():
    training, prediction = zip(*(compare(title, *case) for title, case in CASES.items()), strict=True)
    peers, ours = ["plain", "plain, bf16 graph"], ["ours, torch", "ours, float32", "ours"]
    show(["A step, ms", *peers, *ours, "x plain", "x its graph"], *training)
    show(["A prediction, ms", "plain", "ours", "ratio", "from the host: plain", "ours", "ratio"], *prediction)


def write_fold(root, people=24):
    """Synthetic noise in the sizes of the paper's data."""
    rng = np.random.default_rng(0)
    for name in "features", "annotations":
        (root / name).mkdir(parents=True)
    for name in (f"P{person}_{trial}" for person in range(people) for trial in range(4)):
        labels = np.arange(rng.integers(3600, 9000)) // 150 % 6
        np.save(root / "features" / f"{name}.npy", rng.standard_normal((len(labels), 1280), np.float32))
        (root / "annotations" / f"{name}.txt").write_text("".join(f"G{label}\n" for label in labels))


def plain_epochs(root, count, device="cuda"):
    """The seconds of each epoch of the usual loop: padded pairs, validation and a checkpoint every epoch."""
    corpus, plain = Corpus(DataSpec(str(root))).checked(), twins()[0].to(device)
    optimizer = torch.optim.Adam(plain.parameters())
    pairs = [(torch.from_numpy(e.features()), torch.from_numpy(e.timeline.labels).long()) for e in corpus.side("train")]
    for _ in range(count):
        started = time.perf_counter()
        for chosen in torch.randperm(len(pairs)).split(2):
            inputs, targets = padded([pairs[index] for index in chosen], device)
            optimizer.zero_grad()
            plain_loss(plain.train()(inputs), targets).backward()
            optimizer.step()
        scores = []
        for example in corpus.side("val"):
            with torch.no_grad():
                labels = plain.eval()(torch.from_numpy(example.features()).to(device).T[None])[-1, 0].argmax(0)
            guess = Timeline({"action": Track(example.timeline.classes, labels.cpu().numpy())})
            scores.append(score_recording(guess, example.timeline, example.name))
        torch.save({"weights": plain.state_dict(), "f1_50": summarize(scores)["f1_50"]}, root / "plain.pth")
        yield time.perf_counter() - started


def epochs(few=2, many=22):
    """Whole runs of two lengths, which tell start-up from the time of an epoch."""
    with tempfile.TemporaryDirectory() as scratch:
        write_fold(root := Path(scratch))

        def ours(count):
            flags = ["--data-root", root, "--work-dir", root / f"run{count}", "--backend", "triton"]
            flags += ["--cfg-options", f"train_cfg.max_epochs={count}"]
            return run_process([sys.executable, "tools/train.py", "configs/bf_mstcn_wmax3.py", *flags]).wall_s

        ours(1)  # compiles the kernels, as the first run on a machine does
        short, long, theirs = ours(few), ours(many), min(plain_epochs(root, 4))
    each = (long - short) / (many - few)
    show(
        ["Seconds", "plain, its fastest epoch", "our epoch", "ratio", "our start and end"],
        ["96 recordings", *with_ratios([theirs, each]), short - few * each],
    )


def extraction():
    subprocess.run([sys.executable, "-m", "benchmarks.extraction"], check=True)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This needs an NVIDIA GPU.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    for section in steps, epochs, extraction:
        if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
            section()
