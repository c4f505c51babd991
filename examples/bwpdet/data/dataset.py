"""A dataset's format, and which of its scenes train and validate: as it declares, or else held out at random."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from bwpdet.config import SPLITS, Config
from bwpdet.data import dota, json, nwpu_ucas, xml, yolo
from bwpdet.data.split import NoLabels, Split, label_files, read_pairs
from bwpdet.data.yolo import SUFFIXES, Description, find_description, find_yaml, read_description
from bwpdet.files import absolute, find_files, some, subfolder, subfolders
from bwpdet.types import Labels, Scene

Readers = dict[str, Callable[[], Split]]

_UNREAD_SUFFIXES = (".csv", ".gpkg", ".kml", ".kmz", ".mat", ".ndjson", ".parquet", ".shp", ".tfrecord", ".xlsx")


def _read_text_labels(folder: Path, version: str | None, description: Description | None, with_images: bool) -> Split:
    """The formats with a text file for each image, which only their folders tell apart."""
    if truth := subfolder(folder, "ground truth"):
        return nwpu_ucas.read_nwpu_folder(folder, truth)
    if labels := dota.label_folders(folder):
        return dota.read_folders(labels, version, with_images=with_images)
    is_dota = dota.LABEL_FOLDER.fullmatch(folder.name)
    if not is_dota and (images := yolo.images_of(folder)) and (own := find_description(images)):
        return yolo.read_sources([images], own)
    is_images, has_xml = "images" in (folder.name, folder.parent.name), bool(find_files(folder, [".xml"]))
    is_mixed = is_images or has_xml or (subfolders(folder) and find_files(folder))
    if not with_images and label_files(folder) and (is_dota or not is_mixed):
        return dota.read_folders([folder], version, with_images=False)
    images = subfolder(folder, "images") or (folder if is_images else None)
    if images and label_files(yolo.label_folder(images)):
        if description := description or find_description(folder):
            return yolo.read_sources([images], description)
        if not has_xml:
            raise ValueError(f"{folder} has images but neither DOTA's labelTxt/ nor YOLO's data.yaml or classes.txt")
    return Split("") if images else nwpu_ucas.read_ucas_aod_folder(folder)


def _read_label_file(path: Path, image: Path) -> Labels:
    if path.suffix.lower() == ".geojson":
        from bwpdet.data.geojson import read_geojson  # here, since `bwpdet evaluate` needs no GDAL for other labels

        return read_geojson(path, image)
    return xml.read_xml(path) if path.suffix.lower() == ".xml" else json.read_json(path)


def read_split(
    folder: Path, dota_version: str | None = None, description: Description | None = None, *, with_images: bool = True
) -> Split:
    """Read a folder in any format. Without `with_images`, labels are read even if their images are not there."""
    folder, refusals = absolute(folder), []
    split = _read_text_labels(folder, dota_version, description, with_images)
    for suffix in (".xml", ".json", ".geojson"):  # last, and may be passed over: imagery has metadata in such files
        try:
            if not split.scenes:
                paired = read_pairs(folder, suffix, _read_label_file, with_images=with_images)
                xml.refuse_pascal_voc(paired.scenes if suffix == ".xml" else [])
                split = paired
        except NoLabels as refusal:
            refusals.append(refusal)
    if split.scenes:
        return split
    if refusals:
        raise NoLabels("\n".join(map(str, refusals)))
    unread = some(path.suffix.lower() for path in find_files(folder, _UNREAD_SUFFIXES))
    raise NoLabels(
        f"{folder} holds no labelled images{unread and f' ({unread} files are not read)'}. The formats are DOTA "
        "(images/, labelTxt/), YOLO-OBB (data.yaml, images/, labels/), NWPU VHR-10, UCAS-AOD, and a file for each "
        "image in XML (HRSC2016, RSDD-SAR, roLabelImg, labelImg2), X-AnyLabeling's JSON or GeoJSON"
    )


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
        if name and name not in self._splits:
            raise ValueError(f"{self.path} has no {name} split, only {' and '.join(self._splits)}")
        return next(self._splits[choice] for choice in (name, "val", "train", "test") if choice in self._splits)()

    def remaining(self, *, val: bool) -> dict[str, Split]:
        """For a run that knows its images: the splits that are found, and test only if train is not."""
        found: dict[str, Split] = {}
        for name in SPLITS if val else ("train", "test"):
            if name in self._splits and not (name == "test" and "train" in found):
                with suppress(NoLabels):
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
            is_dota = dota.label_folders(subfolder(self.root, *SPLITS["train"]) or self.root)
            return None if is_dota else find_yaml(self.root)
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
            raise NoLabels(f"none of the images that {file} lists is in {folder} with labels: {some(unknown)}")
        source = f"{file.name} of {whole.source}"
        return replace(whole, source=source, scenes=scenes, missing_images=[*map(Path, unknown)])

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
        splits = {name: replace(whole, source=f"{name} of {whole.source}", scenes=parts[name]) for name in parts}
        return {name: split.rename for name, split in splits.items()} if len(splits) > 1 else {"train": lambda: whole}


def hold_out(scenes: Sequence[Scene], fraction: float, seed: int) -> tuple[list[Scene], list[Scene]]:
    """Split at random into training and validation scenes, with at least one of each."""
    if len(scenes) < 2:
        raise ValueError("one image cannot be split into training and validation images; add more or pass --val-data")
    count = min(max(round(fraction * len(scenes)), 1), len(scenes) - 1)
    held = set(np.random.default_rng(seed).permutation(len(scenes))[:count].tolist())
    return [s for i, s in enumerate(scenes) if i not in held], [s for i, s in enumerate(scenes) if i in held]


def without(train: Sequence[Scene], val: Sequence[Scene]) -> list[Scene]:
    """The training scenes whose image is no validation image, nor a copy of one under any name."""
    held = {scene.digest for scene in val}
    return [scene for scene in train if scene.digest not in held]


def choose_scenes(config: Config, data: Path) -> tuple[list[Scene], list[Scene], str | None]:
    """The training scenes, the validation scenes and the DOTA version that was read. All of it is reported."""
    dataset = Dataset(data, config.dota_version)
    train = dataset.train()
    print(f"training: {train.describe()}")
    if config.val_data or train.dota_version != config.dota_version:
        dataset = Dataset(Path(config.val_data or data), train.dota_version or config.dota_version)
    val = dataset.held_out() if config.val_data else dataset.val()
    if val and (rest := without(train.scenes, val.scenes)):
        held = val.scenes
        print(f"validation: {val.describe()}")
    else:
        different = list({scene.digest: scene for scene in train.scenes}.values())
        held = hold_out(different, config.val_fraction, config.split_seed)[1]
        rest = without(train.scenes, held)
        reason = ", since the validation split holds them all" if val else ""
        print(f"validation: {len(held)} of those images, held out at random{reason}")
    used = set(map(id, rest + held))
    if copies := [scene.name for scene in train.scenes if id(scene) not in used]:
        print(f"{len(copies)} training images are validation images too, and are not trained on: {some(copies)}")
    return rest, held, train.dota_version


def labels_digest(scenes: Sequence[Scene]) -> str:
    """Changes when the scenes' names or labels do. Checkpoints store it."""
    total = hashlib.sha256()
    for scene in scenes:
        total.update(ascii((scene.name, scene.labels.names)).encode() + scene.labels.corners.tobytes())
    return total.hexdigest()
