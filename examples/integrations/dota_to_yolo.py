"""Rewrite a dataset with DOTA's labels (train/ and val/, each with images/ and labelTxt/) for Ultralytics.

    python examples/integrations/dota_to_yolo.py hrsc ships

Labels keep their shape, even with corners outside the image. Ultralytics drops an image in which an object is centred
outside it or is larger than it, so such an image gets a grey margin and becomes a PNG.
So does every image deeper than 8 bits, with the stretch that BWP-Det would give it. The others are copied.
Ultralytics has no flag for difficult objects, so they become ordinary ones.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import yaml
from bwpdet.cli import exit_on_error
from bwpdet.data.dataset import Dataset
from bwpdet.imagery.raster import Raster
from bwpdet.imagery.read import usual_stretch, write_image
from bwpdet.imagery.stretch import Rendering, report_stretches
from bwpdet.types import PADDING, Array


def _margins(corners: Array, size: Array) -> tuple[Array, Array]:
    """The pixels to add before and after the image, in x and y, so that Ultralytics accepts these objects."""
    low, high = corners.min(axis=1), corners.max(axis=1)
    centres = (low + high) / 2
    before = np.ceil(-centres.min(axis=0, initial=0))
    needed = np.maximum(centres + before, high - low).max(axis=0, initial=0)
    return before, np.ceil(needed - before - size).clip(min=0)


def convert(source: Path, out: Path) -> Path:
    """Writes the new folder ``out`` and returns its data.yaml."""
    dataset = Dataset(source)
    train, val = dataset.train(), dataset.val()
    if val is None:
        raise ValueError(f"{source} must hold a train/ and a val/ folder")
    names = sorted({name for scene in train.scenes + val.scenes for name in scene.labels.names})
    usual = usual_stretch([scene.image for scene in train.scenes], Rendering())
    rendering, stretches = Rendering(None, None, usual), {}
    out.mkdir(parents=True)
    for part, split in (("train", train), ("val", val)):
        print(f"{part}: {split.describe()}")
        images, labels = out / "images" / part, out / "labels" / part
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        for scene in split.scenes:
            usable = scene.labels[~scene.labels.zero_area]
            image = Raster(scene.image, rendering)
            corners, size = usable.corners, np.array(image.shape[1::-1], float)
            before, after = _margins(corners, size)
            fractions = ((corners + before) / (before + size + after)).reshape(-1, 8)
            lines = [
                f"{names.index(name)} {' '.join(f'{value:.6f}' for value in row)}\n"
                for name, row in zip(usable.names, fractions, strict=True)
            ]
            with (labels / f"{scene.image.stem}.txt").open("x") as file:  # two images must not share a name
                file.writelines(lines)
            if image.deep or before.any() or after.any():
                stretches[f"{part}/{scene.name}"] = image.stretch
                widths = np.array([(before[1], after[1]), (before[0], after[0]), (0, 0)], int)
                padded = np.pad(image[:, :], widths, constant_values=PADDING[0])
                write_image(images / f"{scene.image.stem}.png", padded)
            else:
                shutil.copyfile(scene.image, images / scene.image.name)
    report_stretches(stretches)
    description = out / "data.yaml"
    description.write_text(yaml.safe_dump({"train": "images/train", "val": "images/val", "names": names}))
    return description


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path, help="a folder that does not exist yet")
    args = parser.parse_args()
    with exit_on_error():
        print(convert(args.source, args.out))


if __name__ == "__main__":
    main()
