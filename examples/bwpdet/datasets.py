"""Recognise a dataset's folder layout and pair its images with their labels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from bwpdet.files import by_name, find_files
from bwpdet.images import IMAGE_SUFFIXES, read_image
from bwpdet.labels import Labels, parse_lines, read_dota, read_nwpu, read_text, read_ucas_aod, read_yolo_obb

_NOT_LABELS = ("readme.txt", "classes.txt")


@dataclass(frozen=True)
class Scene:
    """One image and its objects."""

    name: str
    image: Path
    labels: Labels


@dataclass
class Split:
    """The scenes of one part of a dataset, and the files that could not be paired."""

    scenes: list[Scene] = field(default_factory=list)
    missing_images: list[Path] = field(default_factory=list)  # label files
    missing_labels: list[Path] = field(default_factory=list)  # images

    def add(self, images: Mapping[str, Path], labels: Mapping[str, Path], read: Callable[[Path], Labels]) -> "Split":
        """Add the images and label files that share a name, and note the rest."""
        self.scenes += [Scene(name, path, read(labels[name])) for name, path in images.items() if name in labels]
        self.missing_labels += [path for name, path in images.items() if name not in labels]
        self.missing_images += [path for name, path in labels.items() if name not in images]
        return self

    def add_background(self, images: Mapping[str, Path]) -> None:
        """Add images that hold no objects."""
        self.scenes += [Scene(name, path, Labels.from_rows()) for name, path in images.items()]

    def describe(self) -> str:
        """What the split holds, and everything that training leaves out."""
        objects = sum(len(scene.labels) for scene in self.scenes)
        empty = sum(not len(scene.labels) for scene in self.scenes)
        flat = [scene.image for scene in self.scenes for _ in range(scene.labels.zero_area.sum())]
        lines = [f"{len(self.scenes)} images ({empty} without objects), {objects} objects"]
        for what, paths in (
            ("zero-area boxes, not trained on", flat),
            ("label files with a missing image, left out", self.missing_images),
            ("images with a missing label file, left out", self.missing_labels),
        ):
            if paths:
                names = list(dict.fromkeys(path.name for path in paths))
                lines.append(f"  {len(paths)} {what}: {', '.join(names[:5])}{', ...' if names[5:] else ''}")
        return "\n".join(lines)


def _images(folder: Path) -> list[Path]:
    return find_files(folder, IMAGE_SUFFIXES)


def _label_files(folder: Path) -> list[Path]:
    return [path for path in find_files(folder, [".txt"]) if path.name.lower() not in _NOT_LABELS]


def _folders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    return sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))


def _child(folder: Path, *names: str) -> Path | None:
    children = {path.name.lower(): path for path in _folders(folder)}
    return next((children[name] for name in names if name in children), None)


def _dota_label_folder(folder: Path) -> Path | None:
    return _child(folder, "labeltxt", "labeltxt-v1.0", "labeltxt-v1.5", "labeltxt-v2.0", "annfiles")


def _dota_label_files(folder: Path) -> dict[str, Path]:
    """DOTA's download keeps the horizontal boxes of Task 2 beside the oriented ones, under the same names."""
    return by_name(
        path
        for path in _label_files(folder)
        if not any(word in str(path.parent.relative_to(folder)).lower() for word in ("hbb", "task2"))
    )


def _read_nwpu(folder: Path, truth: Path) -> Split:
    images = by_name(_images(_child(folder, "positive image set") or folder / "positive image set"))
    split = Split().add(images, by_name(_label_files(truth)), read_nwpu)
    if negatives := _child(folder, "negative image set"):
        split.add_background(by_name(_images(negatives), folder))
    return split


def _read_ucas_aod(folder: Path) -> Split:
    split = Split()
    for child in _folders(folder):
        images, labels = by_name(_images(child), folder), by_name(_label_files(child), folder)
        if child.name.lower().startswith("neg") and not labels:
            split.add_background(images)
        else:
            split.add(images, labels, lambda path: read_ucas_aod(path, path.parent.name))
    return split


def _yolo_description(folders: Iterable[Path]) -> tuple[Path, dict[str, Any]] | None:
    """The first YAML file that lists class names, and its contents."""
    for folder in folders:
        for path in sorted(p for p in folder.glob("[!.]*") if p.suffix.lower() in (".yaml", ".yml")):
            try:
                contents = yaml.load(read_text(path), yaml.BaseLoader)  # a class called "no" or "007" stays text
            except yaml.YAMLError as error:
                raise ValueError(f"{path}: {error}") from error
            if isinstance(contents, dict) and isinstance(contents.get("names"), list | dict) and contents["names"]:
                return path, contents
    return None


def _yolo_label_folder(images: Path) -> Path:
    parts = list(images.parts)
    if "images" not in parts:
        return images
    parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def _read_yolo(sources: Sequence[Path], description: Mapping[str, Any]) -> Split:
    """Read image folders or text files that list images. In YOLO, an image without a label file is background."""
    listed = description["names"]
    names = {int(k): v for k, v in listed.items()} if isinstance(listed, dict) else dict(enumerate(listed))
    split = Split()
    for source in sources:
        if source.is_dir():
            images = by_name(_images(source), source)
            folder = _yolo_label_folder(source)
            labels = by_name(_label_files(folder), folder)
        else:
            images = by_name(source.parent / line for line in parse_lines(source, lambda line: [line]))
            wanted = {name: _yolo_label_folder(path.parent) / f"{name}.txt" for name, path in images.items()}
            labels = {name: path for name, path in wanted.items() if path.exists()}
        for name, path in images.items():
            if name in labels:
                height, width = read_image(path).shape[:2]
                split.scenes.append(Scene(name, path, read_yolo_obb(labels[name], names, width, height)))
            else:
                split.add_background({name: path})
        split.missing_images += [path for name, path in labels.items() if name not in images]
    return split


def _yolo_sources(path: Path, description: Mapping[str, Any], key: str) -> list[Path]:
    """Resolve one split of a YAML file. Roboflow writes `../train/images` for what lies beside the file."""
    entries = description.get(key) or []
    root = path.parent / description.get("path", "")
    sources = []
    for entry in [entries] if isinstance(entries, str) else entries:
        candidates = [path.parent / entry.removeprefix("../"), root / entry]
        if found := next((candidate for candidate in candidates if candidate.exists()), None):
            sources.append(found)
        else:
            print(f"{path}: the {key} images {entry!r} are missing, left out")
    return sources


def read_split(folder: Path) -> Split:
    """Read one folder of labelled images in any of the four layouts."""
    folder = folder.absolute()
    if truth := _child(folder, "ground truth"):
        split = _read_nwpu(folder, truth)
    elif labels := _dota_label_folder(folder):
        images = by_name(_images(_child(folder, "images") or folder / "images"))
        split = Split().add(images, _dota_label_files(labels), read_dota)
    elif "images" in (folder.name, folder.parent.name) or _child(folder, "images"):
        found = _yolo_description([folder, *folder.parents[:2]])
        if found is None:
            raise ValueError(f"{folder} has images but neither DOTA's labelTxt/ nor YOLO's data.yaml with class names")
        split = _read_yolo([_child(folder, "images") or folder], found[1])
    else:
        split = _read_ucas_aod(folder)
    if not split.scenes:
        raise ValueError(
            f"{folder} holds no labelled images in the layout of DOTA (images/, labelTxt/), YOLO-OBB (data.yaml), "
            "NWPU VHR-10 (ground truth/, positive image set/) or UCAS-AOD (a folder for each class)"
        )
    return split


def read_dataset(root: Path) -> tuple[Split, Split | None]:
    """Read a dataset's training split and, if it has one, its validation split."""
    train = _child(root, "train", "trainval")
    if not _dota_label_folder(train or root) and (found := _yolo_description([root])):
        train_sources, val_sources, test_sources = (_yolo_sources(*found, key) for key in ("train", "val", "test"))
        if train_sources:
            return _read_yolo(train_sources, found[1]), _read_yolo(val_sources, found[1]) if val_sources else None
        if val_sources or test_sources:
            print(f"{found[0]}: no training split, so the images of the other splits are used")
            return _read_yolo(val_sources + test_sources, found[1]), None
    if train is None:
        return read_split(root), None
    val = _child(root, "val", "valid") if train.name.lower() == "train" else None
    return read_split(train), read_split(val) if val else None


def hold_out(scenes: Sequence[Scene], fraction: float, seed: int) -> tuple[list[Scene], list[Scene]]:
    """Split at random into training and validation scenes, with at least one of each."""
    if len(scenes) < 2:
        raise ValueError("one image cannot be split into training and validation images; add more or pass --val-data")
    count = min(max(round(fraction * len(scenes)), 1), len(scenes) - 1)
    held = set(np.random.default_rng(seed).permutation(len(scenes))[:count].tolist())
    return [s for i, s in enumerate(scenes) if i not in held], [s for i, s in enumerate(scenes) if i in held]


def read_ground_truth(folder: Path) -> dict[str, Labels]:
    """Labels by image name, from a folder of DOTA label files or from a folder that `read_split` takes."""
    labels = _dota_label_folder(folder)
    if labels is None and (folder.name.lower().startswith("labeltxt") or not _images(folder) or not _folders(folder)):
        labels = folder
    if labels is None or folder.parent.name == "images":
        split = read_split(folder)
        print(f"{folder}: {split.describe()}")
        return {scene.name: scene.labels for scene in split.scenes}
    files = _dota_label_files(labels)
    if not files:
        raise ValueError(f"{folder} holds no .txt label files")
    return {name: read_dota(path) for name, path in files.items()}
