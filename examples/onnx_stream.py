"""Run an exported model frame by frame, with onnxruntime and NumPy alone.

python examples/onnx_stream.py model.onnx features.npy
"""

import json
import sys
from collections.abc import Iterable, Iterator

import numpy as np
import onnxruntime

TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}


def metadata(session: onnxruntime.InferenceSession, key: str):
    return json.loads(session.get_modelmeta().custom_metadata_map[key])


def stream(
    session: onnxruntime.InferenceSession, frames: Iterable[np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each frame's labels (one a track) and probabilities, as soon as they are final."""
    frame_input, _, *state_inputs = session.get_inputs()
    state = {given.name: np.zeros(given.shape, TYPES[given.type]) for given in state_inputs}

    def call(frame: np.ndarray, ended: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        feed = {"frame": np.asarray(frame, np.float32), "ended": np.array(ended), **state}
        accepted, ready, labels, probabilities, *following = session.run(None, feed)
        if not accepted:  # the state is unchanged, so you could skip the frame and carry on
            raise ValueError("a frame holds a value that is not finite")
        state.update(zip(state, following, strict=True))
        if ready:
            yield labels, probabilities

    for frame in frames:
        yield from call(frame, ended=False)
    for _ in range(metadata(session, "wait_frames")):
        yield from call(np.zeros(frame_input.shape), ended=True)


def features(
    session: onnxruntime.InferenceSession, extractor: onnxruntime.InferenceSession, pictures: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    """For a video model: `stream`'s frames from (size, size, 3) uint8 RGB pictures, extracting only those it reads."""
    stride = metadata(session, "stride")
    for number, pixels in enumerate(pictures):
        if number % stride == 0:
            row = extractor.run(None, {"pixels": pixels[None]})[0][0]
        yield row


def main(model: str, recording: str) -> None:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    tracks = metadata(session, "tracks")
    frames = np.load(recording)
    if frames.shape[1] != session.get_inputs()[0].shape[0]:
        frames = frames.T  # the published layouts put time last
    for labels, _ in stream(session, frames):
        print(*(classes[label] for classes, label in zip(tracks.values(), labels, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
