"""YOLO-OBB images and labels, found as Ultralytics finds them."""

from collections.abc import Sequence
from pathlib import Path

from bwpdet.datasets.description import Description, locate
from bwpdet.datasets.split import MissingSplit, Scene, Split, label_files
from bwpdet.errors import some
from bwpdet.files import absolute, find_files
from bwpdet.labels import Labels, read_yolo_obb
from bwpdet.names import by_name, name_images, path_below
from bwpdet.text import read_list


def _label_folder(images: Path) -> Path:
    """The last `images` in the path, or else in the path that its links lead to, becomes `labels`."""
    for parts in (list(images.parts), list(images.resolve().parts)):
        if "images" in parts:
            parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
            if Path(*parts).is_dir():
                return Path(*parts)
    return images


def images_of(labels: Path) -> Path | None:
    """The images of a folder such as val/labels or labels/val."""
    places = (labels.parent / "images", labels.parent.parent / "images" / labels.name)
    return next((images for images in places if images != labels == _label_folder(images) and images.is_dir()), None)


def has_labels(images: Path) -> bool:
    """Whether a folder of images has label files where YOLO keeps them."""
    return bool(label_files(_label_folder(images)))


def _listed_images(file: Path, root: Path, split: Split) -> list[Path]:
    """CVAT puts `data/` before each path, for the folder that the export is meant to be unpacked in."""
    lines, images = read_list(file), []
    for line in (line.replace("\\", "/") for line in lines):
        places = [file.parent / line, root / line, Path(line), root / line.removeprefix("data/")]
        if found := next((place for place in places if place.is_file()), None):
            images.append(absolute(found))
        else:
            split.missing_images.append(Path(line))
    if not images:
        raise MissingSplit(f"none of the {len(lines)} images that {file} lists is there: {some(lines)}")
    return images


def read_sources(sources: Sequence[Path], description: Description) -> Split:
    """Read folders of images, or text files that list them. An image without a label file is background."""
    from bwpdet.images import image_shape, visit_images  # evaluate.py needs no image library for other labels

    split = Split(f"{some(sources)} (YOLO-OBB, by {description.file.name})")
    root = description.root
    images: list[Path] = []
    for source in sources:
        images += find_files(source) if source.is_dir() else _listed_images(source, root, split)
    if not images:
        raise MissingSplit(f"{some(sources)} holds no images")
    folders = {parent: _label_folder(parent) for parent in {image.parent for image in images}}
    lists = {root / f"{name}.txt" for name in ("train", "val", "test")}
    files = sorted({path for folder in set(folders.values()) for path in label_files(folder)} - lists)
    if not files:
        wanted = "a labels/ folder beside the last images/ in their path"
        raise ValueError(f"{some(sources)}: {len(images)} images and no label files, which belong in {wanted}")
    anchor = Path(files[0].anchor)
    labels, named = by_name(files, anchor), name_images(list(dict.fromkeys(images)))
    paired = {
        image: file for image in images if (file := labels.get(path_below(folders[image.parent] / image.name, anchor)))
    }
    shapes = dict(zip(paired, visit_images("measuring", list(paired), image_shape), strict=True))
    for name, image in named.items():
        file = paired.get(image)
        objects = read_yolo_obb(file, description.names, *shapes[image][::-1]) if file else Labels.from_rows()
        split.scenes.append(Scene(name, image, objects, file))
    used = set(paired.values())
    if all(source.is_dir() for source in sources):  # a list may choose among the images of a folder
        split.missing_images += [file for file in files if file not in used]
    if not used:
        raise ValueError(f"{some(sources)}: no image ({some(path.name for path in images)}) has a label file")
    return split.drop_repeats()


def read_declared(description: Description, name: str) -> Split:
    """Read a split that the description declares."""
    root = description.root
    sources = [locate(root, entry) for entry in description.entries[name]]
    if missing := [source for source in sources if not source.exists()]:
        raise MissingSplit(
            f"{description.file} declares {name}: {some(description.entries[name])}, and {missing[0]} is not there; "
            "correct that entry or path:"
        )
    return read_sources(sources, description)
