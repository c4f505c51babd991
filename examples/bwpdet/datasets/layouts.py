"""Recognise the layout of one folder of labelled images."""

from pathlib import Path

from bwpdet.datasets import annotations as xml
from bwpdet.datasets import dota, plain, yolo
from bwpdet.datasets.description import Description, find_description
from bwpdet.datasets.split import MissingSplit, Split
from bwpdet.files import absolute, find_files, subfolder, subfolders


def _is_images(folder: Path) -> bool:
    return "images" in (folder.name, folder.parent.name)


def _holds_only_labels(folder: Path) -> bool:
    if dota.is_label_folder(folder):
        return True
    return not (_is_images(folder) or xml.has_annotations(folder) or (subfolders(folder) and find_files(folder)))


def _read_yolo(folder: Path, description: Description | None) -> Split | None:
    images = subfolder(folder, "images") or (folder if _is_images(folder) else None)
    if images is None or (not yolo.has_labels(images) and xml.has_annotations(folder)):
        return None
    if description := description or find_description(folder):
        return yolo.read_sources([images], description)
    if xml.has_annotations(folder):
        return None
    raise ValueError(f"{folder} has images but neither DOTA's labelTxt/ nor YOLO's data.yaml or classes.txt")


def read_split(
    folder: Path, dota_version: str | None = None, description: Description | None = None, *, with_images: bool = True
) -> Split:
    """Read a folder in any layout. Without `with_images`, labels are read even if their images are not there."""
    folder = absolute(folder)
    if truth := subfolder(folder, "ground truth"):
        split = plain.read_nwpu_folder(folder, truth)
    elif labels := dota.label_folders(folder):
        split = dota.read_folders(labels, dota_version, with_images=with_images)
    elif (images := yolo.images_of(folder)) and (nearest := find_description(images)):
        split = yolo.read_sources([images], nearest)
    elif not with_images and _holds_only_labels(folder):
        split = dota.read_folders([folder], dota_version, with_images=False)
    else:
        split = _read_yolo(folder, description) or plain.read_ucas_aod_folder(folder)
    if not split.scenes and xml.has_annotations(folder):  # last, since other layouts may have XML as well
        split = xml.read_folder(folder, with_images=with_images)
    if not split.scenes:
        raise MissingSplit(
            f"{folder} holds no labelled images in the layout of DOTA (images/, labelTxt/), YOLO-OBB (data.yaml), "
            "HRSC2016 or roLabelImg (an XML file for each image), NWPU VHR-10 (ground truth/, positive image set/) "
            "or UCAS-AOD (a folder for each class)"
        )
    return split
