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
    export_onnx(model, args.target)
    takes = (
        "the extractor's features, not pixels"
        if model.backbone.encode
        else f"{model.backbone.in_channels} values a frame"
    )
    print(f"Wrote {args.target}, which takes {takes}. {model.delay.text(model.fps)}.")
