"""Datasets with an XML file for each image: HRSC2016, and what roLabelImg writes."""

from pathlib import Path

from bwpdet.datasets.split import Split
from bwpdet.files import find_files, subfolder
from bwpdet.names import by_name
from bwpdet.xml_labels import read_xml


def _files(folder: Path) -> list[Path]:
    """GDAL keeps notes on an image in an .aux.xml, and HRSC2016 its class tree in sysdata.xml."""
    return [
        path for path in find_files(folder, [".xml"]) if not path.name.lower().endswith((".aux.xml", "sysdata.xml"))
    ]


def has_annotations(folder: Path) -> bool:
    """Whether there are XML files below `folder`."""
    return bool(_files(folder))


def read_folder(folder: Path, *, with_images: bool) -> Split:
    """The XML files are beside their images or anywhere else below `folder`."""
    paths = _files(subfolder(folder, "annotations") or folder)
    pictures = find_files(subfolder(folder, "allimages", "jpegimages", "images") or folder)
    beside = {path.parent for path in paths} <= {path.parent for path in pictures}
    labels = by_name(paths, folder if beside else None)
    images = by_name(pictures, folder if beside else None) if with_images or pictures else labels
    split = Split(f"{folder} (XML)").add(images, labels, read_xml)
    if not split.scenes and labels:
        read_xml(next(iter(labels.values())))  # one file for all images is another dialect, which this names
    return split.drop_repeats().rename()
