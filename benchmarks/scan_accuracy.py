"""What tiles cost in mAP50-95, against the same network on each image whole, with a paired 95% interval.

    python -m benchmarks.scan_accuracy bwp last.pt hrsc/val --zoom 0.269 --tile 224
    python -m benchmarks.scan_accuracy yolo last.pt hrsc/val --zoom 0.2 --tile 192

Images are first scaled by ``--zoom``, to the size at which the network knows their objects.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import benchmarks.offline  # noqa: F401

import torch
from bwpdet.data.dataset import read_split
from bwpdet.imagery.read import read_image
from bwpdet.predict.predictor import Predictor
from bwpdet.train.checkpoint import Checkpoint
from bwpdet.types import Image, Objects

from benchmarks.detector_study.bootstrap import estimate, resample, resampled_map
from benchmarks.detector_study.data import zoom_and_pad
from benchmarks.detector_study.score import true_objects
from benchmarks.loss_study.score import LOWEST_SCORE
from rotloss.integrations.ultralytics import YOLO

Detect = Callable[[Image, int | None, float], Objects]  # of an image, a tile's side or None, and an overlap


def open_bwp(weights: Path) -> tuple[Detect, list[str]]:
    checkpoint = Checkpoint.load(weights)
    network = checkpoint.network()

    def detect(image: Image, tile: int | None, overlap: float) -> Objects:
        height, width = (tile, tile) if tile else image.shape[:2]
        config = replace(checkpoint.config, size=max(height, width), tile=None, scales=[1.0], overlap=overlap)
        return Predictor(lambda square: network(square[:, :height, :width]), config, torch.device("cpu"))(image)

    return detect, checkpoint.classes


def open_yolo(weights: Path) -> tuple[Detect, list[str]]:
    model = YOLO(weights)

    def detect(image: Image, tile: int | None, overlap: float) -> Objects:
        settings: dict[str, Any] = {"imgsz": tile or image.shape[:2], "tile": tile, "overlap": overlap}
        found = model.predict(image[..., ::-1], conf=LOWEST_SCORE, max_det=10_000, verbose=False, **settings)[
            0
        ].obb.cpu()
        return Objects(found.xywhr, found.conf, found.cls.long())

    return detect, list(model.names.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("host", choices=("bwp", "yolo"))
    parser.add_argument("weights", type=Path)
    parser.add_argument("split", type=Path, help="a folder with images/ and labelTxt/")
    parser.add_argument("--zoom", type=float, default=1.0)
    parser.add_argument("--tile", type=int, required=True, help="in the zoomed pixels, a multiple of 32")
    parser.add_argument("--overlap", type=float, nargs="+", default=[0.25])
    args = parser.parse_args()
    detect, classes = (open_bwp if args.host == "bwp" else open_yolo)(args.weights)

    images, truth = [], []
    for scene in read_split(args.split).scenes:
        images.append(zoom_and_pad(read_image(scene.image), args.zoom))
        truth.append(true_objects(scene, classes))
        truth[-1].boxes[:, :4] *= args.zoom
    lengths = torch.cat([objects.boxes[:, 2:4].amax(dim=1) for objects in truth])
    counts = resample(len(images))
    whole = resampled_map([detect(image, None, 0) for image in images], truth, counts)
    print(f"{len(images)} images, {len(lengths)} objects; whole: {100 * whole[0]:.1f}")
    for overlap in args.overlap:
        tiled = resampled_map([detect(image, args.tile, overlap) for image in images], truth, counts)
        longer = (lengths > overlap * args.tile).float().mean()
        print(f"overlap {overlap}, which {longer:.0%} of the objects exceed: {estimate(tiled - whole).in_points()}")


if __name__ == "__main__":
    main()
