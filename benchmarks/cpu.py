"""Training, inference and scoring on one CPU thread: python -m benchmarks.cpu"""

import copy
import sys
from functools import partial

import numpy as np
import torch

from benchmarks.steps import CPU_PRECISIONS, our_step, plain_step, recordings, twins
from benchmarks.timing import ratio_titles, run_process, seconds, show, side_by_side, with_ratios
from bf_segment.apis import inference_segmentor
from bf_segment.metrics import score_recording, summarize
from bf_segment.timeline import Timeline, Track

CASES = {
    "paper: 6,000 + 8,400 x 1280": ((6000, 8400), 1280, 128),
    "short: 900 + 1,100 x 2048": ((900, 1100), 2048, 128),
    "64 channels: 3,000 + 5,000 x 36": ((3000, 5000), 36, 64),
}


def compare(title, lengths, width, channels):
    """A row for training and one for prediction: the plain network's time, then ours and the ratio by precision."""
    (plain, ours), batch = twins(width, channels), recordings(lengths, width)
    models = {precision: copy.deepcopy(ours) for precision in CPU_PRECISIONS}
    steps = []
    for precision, model in models.items():
        model.training_precision = "auto" if precision == "int16" else "float32"
        model.compute_with(None, precision)
        steps.append(our_step(model, batch, dtype=torch.bfloat16 if precision == "bfloat16" else None))
    training = side_by_side(plain_step(plain, batch), *steps)
    frames = batch[-1][0]
    transposed = frames.T.contiguous()[None]

    @torch.no_grad()
    def plain_inference():
        return plain.eval()(transposed)[-1, 0].softmax(0).argmax(0)

    predictions = [partial(inference_segmentor, model, frames.numpy()) for model in models.values()]
    inference = side_by_side(plain_inference, *predictions, repeats=7)
    return [[f"{title}, step", *with_ratios(training)], [f"{title}, prediction", *with_ratios(inference)]]


def score_noisy_recordings():
    rng, classes, true = np.random.default_rng(0), tuple("abcdef"), np.arange(6000) // 130 % 6
    noisy = [np.where(rng.random(6000) < 0.15, rng.integers(6, size=6000), true) for _ in range(100)]
    truth, *guesses = (Timeline({"action": Track(classes, labels)}) for labels in (true, *noisy))
    return seconds(lambda: summarize([score_recording(guess, truth, str(i)) for i, guess in enumerate(guesses)]))


if __name__ == "__main__":
    torch.set_num_threads(1)
    if len(sys.argv) > 1:  # one side alone, for its peak memory
        side = int(sys.argv[1])
        step = (plain_step, our_step)[side](twins()[side], recordings((6000, 8400), 1280))
        step(), step()
        sys.exit()
    show(
        ["Peak MiB in training", "plain", "ours"],
        ["paper", *(run_process([sys.executable, "-m", "benchmarks.cpu", side]).peak_mib for side in (0, 1))],
    )
    titles = ["CPU seconds", *ratio_titles(CPU_PRECISIONS)]
    show(titles, *(row for title, case in CASES.items() for row in compare(title, *case)))
    show(["Scoring 100 noisy recordings of 6,000 frames, seconds", score_noisy_recordings()])
