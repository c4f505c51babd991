"""Datasets with an XML file for each image: HRSC2016, and what roLabelImg writes."""

from pathlib import Path

from bwpdet.datasets.split import MissingSplit, Split
from bwpdet.errors import some
from bwpdet.files import find_files, subfolder
from bwpdet.names import by_name, match_images
from bwpdet.text import read_list
from bwpdet.xml_labels import read_xml


def _files(folder: Path) -> list[Path]:
    """GDAL keeps notes on an image in an .aux.xml, and HRSC2016 its class tree in sysdata.xml."""
    return [
        path for path in find_files(folder, [".xml"]) if not path.name.lower().endswith((".aux.xml", "sysdata.xml"))
    ]


def has_annotations(folder: Path) -> bool:
    """Whether there are XML files below `folder`."""
    return bool(_files(folder))


def read_folder(folder: Path, image_set: Path | None = None, *, with_images: bool) -> Split:
    """The XML files are beside their images or anywhere else below `folder`. `image_set` lists the ones to read."""
    paths = _files(subfolder(folder, "annotations") or folder)
    pictures = find_files(subfolder(folder, "allimages", "jpegimages", "images") or folder)
    beside = {path.parent for path in paths} <= {path.parent for path in pictures}
    labels = by_name(paths, folder if beside else None)
    images = by_name(pictures, folder if beside else None) if with_images or beside else labels
    split = Split(f"{image_set or folder} (XML)")
    if image_set:
        listed = read_list(image_set)
        matches = match_images(listed, labels.keys() | images.keys())
        if not matches:
            raise MissingSplit(f"none of the images that {image_set} lists is in {folder}: {some(listed)}")
        split.missing_images += [Path(name) for name in listed if name not in matches]
        labels, images = ({name: both[name] for name in matches.values() if name in both} for both in (labels, images))
    split.add(images, labels, read_xml)
    if not split.scenes and labels:
        read_xml(next(iter(labels.values())))  # one file for all images is another dialect, which this names
    return split.drop_repeats().rename()
