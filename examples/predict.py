"""Detect objects in images of any size; write DOTA Task 1 files and pictures.

python examples/predict.py --checkpoint runs/train-1/last.pt --images DOTA/val/images --out detections
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from bwpdet.checkpoint import Checkpoint
from bwpdet.devices import choose_device
from bwpdet.drawing import draw_objects
from bwpdet.errors import exit_on_error
from bwpdet.files import by_name, find_files, make_empty_folder
from bwpdet.images import IMAGE_SUFFIXES, read_image, write_image
from bwpdet.inference import SCORE_THRESHOLD, Predictor
from bwpdet.task1 import group_by_class, write_task1
from tqdm import tqdm


def fraction(text: str) -> float:
    """A number from 0 to 1."""
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be from 0 to 1, got {text}")
    return float(text)


@exit_on_error()
def main(argv: Sequence[str] | None = None) -> None:
    """Run a checkpoint over a folder. An image that cannot be read fails the command, after the rest are done."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--checkpoint", type=Path, required=True, metavar="FILE")
    parser.add_argument("--images", type=Path, required=True, metavar="DIR", help="a folder of images, or one image")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--score", type=fraction, default=SCORE_THRESHOLD, help="lowest score written (%(default)s)")
    parser.add_argument("--draw-score", type=fraction, default=0.3, help="lowest score drawn (%(default)s)")
    parser.add_argument("--nms", type=fraction, help="IoU that merges two boxes (0.3; horizontal boxes 0.5)")
    parser.add_argument("--no-pictures", action="store_true", help="write the Task 1 files only")
    parser.add_argument("--device", help="default: cuda if there is a GPU, else cpu")
    args = parser.parse_args(argv)

    single = args.images.is_file()
    paths = by_name([args.images]) if single else by_name(find_files(args.images, IMAGE_SUFFIXES), args.images)
    if not paths:
        raise ValueError(f"{args.images} holds no images ({', '.join(IMAGE_SUFFIXES)})")
    checkpoint, device = Checkpoint.load(args.checkpoint), choose_device(args.device)
    predict = Predictor(checkpoint.detector().to(device), checkpoint.config, device, args.score, args.nms)
    make_empty_folder(args.out)

    found, failures = {}, []
    for name, path in tqdm(paths.items(), unit="image", disable=None):
        try:
            image = read_image(path)
            found[name] = predict(image)
            if not args.no_pictures:
                draw_objects(image, found[name], checkpoint.classes, args.draw_score)
                write_image(args.out / "pictures" / f"{name}.jpg", image)
        except (ValueError, OSError) as error:
            failures.append(str(error))
    if found:
        write_task1(args.out, group_by_class(found, checkpoint.classes))
    print(f"{sum(len(objects.scores) for objects in found.values())} detections in {len(found)} images: {args.out}")
    if failures:
        raise ValueError("\n".join([f"{len(failures)} of {len(paths)} images failed:", *failures]))


if __name__ == "__main__":
    main()
