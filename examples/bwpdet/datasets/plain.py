"""NWPU VHR-10 and UCAS-AOD, which have no splits of their own."""

from pathlib import Path

from bwpdet.datasets.split import Split, label_files
from bwpdet.files import find_files, subfolder, subfolders
from bwpdet.labels import read_nwpu, read_ucas_aod
from bwpdet.names import by_name


def read_nwpu_folder(folder: Path, truth: Path) -> Split:
    """Negative images repeat the positive ones' stems, so their names keep their folder."""
    images = by_name(find_files(subfolder(folder, "positive image set") or folder / "positive image set"))
    split = Split(f"{folder} (NWPU VHR-10)").add(images, by_name(label_files(truth)), read_nwpu)
    if negatives := subfolder(folder, "negative image set"):
        split.add_background(by_name(find_files(negatives), folder))
    return split.drop_repeats()


def read_ucas_aod_folder(folder: Path) -> Split:
    """Each subfolder is a class, or holds negative images."""
    split = Split(f"{folder} (UCAS-AOD)")
    for child in subfolders(folder):
        images, labels = by_name(find_files(child), folder), by_name(label_files(child), folder)
        if child.name.lower().startswith("neg") and not labels:
            split.add_background(images)
        else:
            split.add(images, labels, lambda path: read_ucas_aod(path, path.parent.name))
    return split.drop_repeats().rename()
