from argparse import ArgumentParser, Namespace
from pathlib import Path

from bf_segment.files import refuse_to_overwrite


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("target", type=Path, metavar="OUT.onnx")


def run(args: Namespace) -> None:
    from bf_segment.apis import export_onnx, init_segmentor

    refuse_to_overwrite(args.target, args.checkpoint)
    model = init_segmentor(args.checkpoint)
    step, *extractor = export_onnx(model, args.target)
    print(f"Wrote {step}, which takes {model.backbone.in_channels} values a frame. {model.delay.text(model.fps)}.")
    for path in extractor:
        print(f"Wrote {path}, which makes those values from pixels.")
