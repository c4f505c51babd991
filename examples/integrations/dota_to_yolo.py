"""Rewrite a dataset with DOTA's labels (train/ and val/, each with images/ and labelTxt/) for Ultralytics.

    PYTHONPATH=examples python examples/integrations/dota_to_yolo.py hrsc ships

Images are copied whole. Corners outside an image move to its edge, as Ultralytics would drop the image otherwise.
It has no flag for difficult objects, so they become ordinary ones.
"""

import argparse
import shutil
from pathlib import Path

import yaml
from bwpdet.datasets import read_dataset
from bwpdet.errors import exit_on_error
from bwpdet.images import read_image


def convert(source: Path, out: Path) -> Path:
    """Writes the new folder ``out`` and returns its data.yaml."""
    train, val = read_dataset(source)
    if val is None:
        raise ValueError(f"{source} must hold a train/ and a val/ folder")
    names = sorted({name for scene in train.scenes + val.scenes for name in scene.labels.names})
    out.mkdir(parents=True)
    for part, split in (("train", train), ("val", val)):
        print(f"{part}: {split.describe()}")
        images, labels = out / "images" / part, out / "labels" / part
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        for scene in split.scenes:
            height, width = read_image(scene.image).shape[:2]
            fractions = (scene.labels.corners / (width, height)).clip(0, 1).reshape(-1, 8)
            lines = [
                f"{names.index(name)} {' '.join(f'{value:.6f}' for value in row)}\n"
                for name, row, flat in zip(scene.labels.names, fractions, scene.labels.zero_area, strict=True)
                if not flat
            ]
            with (labels / f"{scene.image.stem}.txt").open("x") as file:  # two images must not share a name
                file.writelines(lines)
            shutil.copyfile(scene.image, images / scene.image.name)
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
