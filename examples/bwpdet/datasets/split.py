"""Images paired with their labels."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from bwpdet.errors import some
from bwpdet.files import find_files
from bwpdet.labels import Labels
from bwpdet.names import match_images, name_images
from bwpdet.text import read_list

SPLITS = {"train": ("train", "trainval", "training"), "val": ("val", "valid", "validation"), "test": ("test",)}
_NOT_LABELS = ("readme.txt", "classes.txt")


class MissingSplit(ValueError):
    """A split's images are not there."""


def label_files(folder: Path) -> list[Path]:
    """The text files below `folder` that may hold objects."""
    return [path for path in find_files(folder, [".txt"]) if path.name.lower() not in _NOT_LABELS]


@dataclass(frozen=True)
class Scene:
    """One image and its objects. Where only labels are wanted, `image` may be the label file."""

    name: str
    image: Path
    labels: Labels
    label_file: Path | None = None


def digest(scenes: Sequence[Scene]) -> str:
    """Changes when the scenes' names or labels do. Checkpoints store it."""
    total = hashlib.sha256()
    for scene in scenes:
        total.update(ascii((scene.name, scene.labels.names)).encode() + scene.labels.corners.tobytes())
    return total.hexdigest()


@dataclass
class Split:
    """The scenes of one part of a dataset, and all that was left out of it."""

    source: str  # what was read, in words
    dota_version: str | None = None
    scenes: list[Scene] = field(default_factory=list)
    missing_images: list[Path] = field(default_factory=list)  # label files, or entries of a list
    missing_labels: list[Path] = field(default_factory=list)  # images
    repeats: list[Path] = field(default_factory=list)  # an image for each line that was dropped

    def add(self, images: Mapping[str, Path], labels: Mapping[str, Path], read: Callable[[Path], Labels]) -> "Split":
        """Add the images and label files that share a name, and note the rest."""
        self.scenes += [
            Scene(name, path, read(labels[name]), labels[name]) for name, path in images.items() if name in labels
        ]
        self.missing_labels += [path for name, path in images.items() if name not in labels]
        self.missing_images += [path for name, path in labels.items() if name not in images]
        return self

    def add_background(self, images: Mapping[str, Path]) -> None:
        """Add images that hold no objects."""
        self.scenes += [Scene(name, path, Labels.from_rows()) for name, path in images.items()]

    def drop_repeats(self) -> "Split":
        """Keep the first of identical objects, as Ultralytics does."""
        for index, scene in enumerate(self.scenes):
            repeated = scene.labels.repeated
            self.repeats += [scene.image] * int(repeated.sum())
            self.scenes[index] = replace(scene, labels=scene.labels[~repeated])
        return self

    def rename(self) -> "Split":
        """Call the images what `predict.py` calls them, when it is given them all."""
        names = name_images([scene.image for scene in self.scenes] + self.missing_labels)
        self.scenes = [replace(scene, name=name) for scene, name in zip(self.scenes, names, strict=False)]
        return self

    @property
    def images(self) -> dict[str, Path]:
        """The scenes' files, by name."""
        return {scene.name: scene.image for scene in self.scenes}

    def listed_in(self, file: Path) -> tuple[list[Scene], list[str]]:
        """The scenes that a text file lists, and the lines that mean none of them."""
        if not (lines := read_list(file)):
            raise MissingSplit(f"{file} lists no images")
        matches = match_images(lines, self.images)
        chosen = set(matches.values())
        return [scene for scene in self.scenes if scene.name in chosen], [line for line in lines if line not in matches]

    def describe(self) -> str:
        """What the split holds, and everything that is left out."""
        objects = sum(len(scene.labels) for scene in self.scenes)
        empty = sum(not len(scene.labels) for scene in self.scenes)
        flat = [scene.image for scene in self.scenes for _ in range(scene.labels.zero_area.sum())]
        lines = [f"{self.source}: {len(self.scenes)} images ({empty} without objects), {objects} objects"]
        for what, paths in (
            ("zero-area boxes, not trained on", flat),
            ("repeated objects, left out", self.repeats),
            ("label files with a missing image, left out", self.missing_images),
            ("images with a missing label file, left out", self.missing_labels),
        ):
            if paths:
                lines.append(f"  {len(paths)} {what}: {some(path.name for path in paths)}")
        return "\n".join(lines)
