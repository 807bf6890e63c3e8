"""Running a model as frames arrive: the stream, its steps, its delay, and the same step as ONNX."""
