"""A dataset's splits, however it declares them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from bwpdet.datasets import dota, yolo
from bwpdet.datasets.description import SUFFIXES, Description, find_yaml, read_description
from bwpdet.datasets.layouts import read_split
from bwpdet.datasets.split import SPLITS, MissingSplit, Scene, Split
from bwpdet.errors import some
from bwpdet.files import absolute, subfolder

__all__ = ["SPLITS", "Dataset", "Scene", "Split", "read_split"]

Readers = dict[str, Callable[[], Split]]


def _split_of(scene: Scene, root: Path) -> str:
    """By the folders of its files, such as `val` or `DOTA-v1.5_val`."""
    paths = [path.relative_to(root) for path in (scene.image, scene.label_file) if path and path.is_relative_to(root)]
    words = {folder.lower().rpartition("_")[2] for path in paths for folder in path.parent.parts}
    return next((name for name in ("val", "test") if words & set(SPLITS[name])), "train")


@dataclass(frozen=True)
class Dataset:
    """A folder or a YAML file. Without `with_images`, labels are read even if their images are not there."""

    path: Path
    dota_version: str | None = None
    with_images: bool = True

    def train(self) -> Split:
        """The training split, or all there is."""
        if "train" not in self._splits:
            raise ValueError(f"{self.path} has only {' and '.join(self._splits)} images, which are never trained on")
        return self._splits["train"]()

    def val(self) -> Split | None:
        """The validation split, if one is declared."""
        return self._splits["val"]() if "val" in self._splits else None

    def held_out(self, name: str | None = None) -> Split:
        """The named split. By default it is the validation split, else the one that a run holds images out of."""
        splits = self._splits
        if name and name not in splits:
            raise ValueError(f"{self.path} has no {name} split, only {' and '.join(splits)}")
        return next(splits[choice] for choice in (name, "val", "train", "test") if choice in splits)()

    def whatever_is_there(self, *, val: bool) -> dict[str, Split]:
        """For a run that knows its images: the splits that are found, and test only if train is not."""
        found: dict[str, Split] = {}
        for name in SPLITS if val else ("train", "test"):
            if name in self._splits and not (name == "test" and "train" in found):
                with suppress(MissingSplit):
                    found[name] = self._splits[name]()
        return found or {"train": self._read(self.root)}

    @property
    def root(self) -> Path:
        """The folder that the dataset is, or that its YAML file is in."""
        return absolute(self.path.parent if self.path.is_file() else self.path)

    @cached_property
    def _splits(self) -> Readers:
        """A reader for each of "train", "val" and "test" that is declared. A dataset without any is all "train"."""
        if (description := self._description) and description.entries:
            return {name: partial(yolo.read_declared, description, name) for name in description.entries}
        return self._listed_splits() or self._folder_splits() or self._inner_splits()

    def _read(self, folder: Path) -> Split:
        return read_split(folder, self.dota_version, self._description, with_images=self.with_images)

    @cached_property
    def _description(self) -> Description | None:
        if not self.path.is_file():
            root = self.root
            return None if dota.label_folders(subfolder(root, *SPLITS["train"]) or root) else find_yaml(root)
        if self.path.suffix.lower() not in SUFFIXES or not (description := read_description(self.path)):
            raise ValueError(f"{self.path} is neither a folder nor a YAML file with names: or nc:")
        return description

    def _listed_splits(self) -> Readers:
        """HRSC2016 and VOC's layout list each split's images in ImageSets/."""
        if not (sets := subfolder(self.root, "imagesets")):
            return {}
        sets = subfolder(sets, "main") or sets
        readers: Readers = {}
        for name, spellings in SPLITS.items():
            if lists := [path for word in spellings if (path := sets / f"{word}.txt").is_file()]:
                folder = subfolder(self.root, "fulldataset", *spellings, "train") or self.root
                readers[name] = partial(self._read_listed, folder, lists[0])
        return readers

    def _read_listed(self, folder: Path, file: Path) -> Split:
        whole = self._read(folder)
        scenes, unknown = whole.listed_in(file)
        if not scenes:
            raise MissingSplit(f"none of the images that {file} lists is in {folder} with labels: {some(unknown)}")
        return replace(
            whole, source=f"{file.name} of {whole.source}", scenes=scenes, missing_images=[*map(Path, unknown)]
        )

    def _folder_splits(self) -> Readers:
        folders = {name: subfolder(self.root, *spellings) for name, spellings in SPLITS.items()}
        if not (folders["train"] or folders["val"]):
            return {}
        if not folders["train"] and subfolder(self.root, "images"):
            folders["train"] = self.root
        return {name: partial(self._read, folder) for name, folder in folders.items() if folder}

    def _inner_splits(self) -> Readers:
        """Images in a folder such as images/val/ are not pooled with the others."""
        whole = self._read(self.root)
        parts: dict[str, list[Scene]] = {}
        for scene in whole.scenes:
            parts.setdefault(_split_of(scene, self.root), []).append(scene)

        def read(name: str) -> Split:
            part = replace(whole, source=f"{name} images of {whole.source}", scenes=parts[name])
            return part.rename()

        return {name: partial(read, name) for name in parts} if len(parts) > 1 else {"train": lambda: whole}
