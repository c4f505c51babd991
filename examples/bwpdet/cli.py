"""The command `bwpdet`. Each subcommand's options are the arguments of one function, imported only when it is run."""

import argparse
import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name

from bwpdet.config import DOTA_VERSIONS, SCORE_THRESHOLD, SPLITS, add_options

_DEVICE = "default: cuda if there is a GPU, else cpu"


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the program with a message alone, where a traceback would say no more."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # printing a name must not stop the work
    try:
        yield
    except (ValueError, OSError, FloatingPointError) as error:  # bad input, a file out of reach, or divergence
        raise SystemExit(f"error: {error}") from error
    except MemoryError as error:
        raise SystemExit(f"error: out of memory. {error}") from error
    except KeyboardInterrupt as error:
        print("interrupted", file=sys.stderr)
        raise SystemExit(130) from error


def fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be from 0 to 1, got {text}")
    return float(text)


def _train(parser: argparse.ArgumentParser) -> None:
    """Train, fine-tune or resume. On several GPUs: torchrun --standalone --nproc-per-node 4 -m bwpdet train"""
    parser.set_defaults(function="bwpdet.train.loop:train")
    parser.add_argument("--out", type=Path, help="new or empty folder for the run (default: runs/train-N)")
    parser.add_argument("--resume", type=Path, metavar="RUN", help="continue the run in this folder, with its options")
    parser.add_argument("--device", help=_DEVICE)
    parser.add_argument("--workers", type=int, help="data-loading processes (default: 4 for a GPU, else 0)")
    add_options(parser)


def _detection_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--checkpoint", type=Path, required=True, metavar="RUN", help="a run's folder, or its last.pt")
    add("--score", type=fraction, default=SCORE_THRESHOLD, help="lowest score reported (%(default)s)")
    add("--nms", type=fraction, help="IoU above which two boxes are one object (0.3; horizontal boxes 0.5)")
    add("--merge", choices=("fuse", "nms"), default="fuse", help="average an object's boxes (default) or keep its best")


def _predict(parser: argparse.ArgumentParser) -> None:
    """Write DOTA Task 1 files, GeoJSON and pictures. The same command resumes after a failure."""
    parser.set_defaults(function="bwpdet.predict.batch:predict")
    _detection_options(parser)
    add = parser.add_argument
    add("--images", type=Path, required=True, metavar="DIR", help="a folder of images, or one image or VRT")
    add("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    add("--views", type=int, choices=(1, 2, 4, 8), default=1, help="4: each tile's quarter turns; 8: mirrored too")
    add("--draw-score", type=fraction, default=0.3, help="lowest score drawn (%(default)s)")
    add("--no-pictures", action="store_false", dest="pictures", help="do not draw the detections")
    add("--device", help=_DEVICE)
    add_options(parser.add_argument_group("in place of the checkpoint's choice"), only=("bands", "stretch"))


def _evaluate(parser: argparse.ArgumentParser) -> None:
    """Score DOTA Task 1 files against labels, by the official protocol."""
    parser.set_defaults(function="bwpdet.evaluate.report:evaluate")
    add = parser.add_argument
    add("--detections", type=Path, required=True, metavar="DIR", help="Task1_<class>.txt files")
    add("--labels", type=Path, required=True, help="a dataset, one of its splits, or DOTA label files")
    add("--split", choices=SPLITS, help="of a dataset that has several (default: val)")
    add("--dota-version", choices=DOTA_VERSIONS, help="labels and protocol (default: the earliest found)")
    add("--image-set", type=Path, metavar="FILE", help="score only these images, such as RUN/val.txt")
    add("--area", action="store_true", help="area under the curve in place of the 11-point mean")
    add("--json", type=Path, dest="json_file", metavar="FILE", help="write the scores")
    add("--plot", type=Path, metavar="FILE", help="draw precision against recall, with each class's best threshold")


def _export(parser: argparse.ArgumentParser) -> None:
    """Write an ONNX model that takes one tile of a scene and gives its boxes, scores and classes."""
    parser.set_defaults(function="bwpdet.predict.export:export")
    _detection_options(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="a new file, such as ships.onnx")


@exit_on_error()
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="bwpdet", description="BWP-Det finds rotated objects in aerial images.")
    commands = parser.add_subparsers(required=True)
    for name, declare in {"train": _train, "predict": _predict, "evaluate": _evaluate, "export": _export}.items():
        declare(commands.add_parser(name, help=declare.__doc__, description=declare.__doc__))
    options = vars(parser.parse_args(argv))
    try:
        resolve_name(options.pop("function"))(**options)
    except ModuleNotFoundError as error:
        raise ValueError(f'{error.name} is missing; in the rotloss folder, run pip install ".[examples]"') from error
