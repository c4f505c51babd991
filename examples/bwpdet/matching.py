"""Line up detections with labels by their names, and account for all that does not line up."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import chain
from pathlib import Path

from bwpdet.errors import some
from bwpdet.labels import Labels
from bwpdet.names import match_images
from bwpdet.task1 import UNFINISHED, Detections, read_unfinished

_TILE = re.compile(r"__[\d.]+__\d+___\d+$")  # scale, left and top, as DOTA's toolkit and Ultralytics append them


def check_finished(folder: Path, labelled: Mapping[str, Path], scored: Collection[str]) -> None:
    """Refuse to count an image's objects as missed when the detector never saw it."""
    if missing := [image for image in match_images(read_unfinished(folder), labelled).values() if image in scored]:
        raise ValueError(
            f"{folder / UNFINISHED} says that {len(missing)} labelled images were not predicted: {some(missing)}. "
            "Predict again, or leave them out with --image-set"
        )


def align_images(
    detections: Mapping[str, Detections], labelled: Mapping[str, Path], chosen: Collection[str] | None
) -> dict[str, Detections]:
    """Give images their labels' names. Only an image set, `chosen`, may leave detections out."""
    counts = Counter(chain.from_iterable(found.images for found in detections.values()))
    scored = labelled if chosen is None else chosen
    matches = {name: image for name, image in match_images(counts, labelled).items() if image in scored}
    if others := [name for name in counts if name not in matches]:
        left = f"{sum(counts[name] for name in others)} detections are in {len(others)} images"
        tiles = [name for name in others if _TILE.search(name)]
        if any(scene in scored for scene in match_images((_TILE.sub("", name) for name in tiles), labelled).values()):
            raise ValueError(
                f"{left} that are unmerged tiles, such as {tiles[0]!r}; merge them into their scenes first"
            )
        if chosen is None or not matches:
            reason = "without labels" if chosen is None else "outside the image set, and none in it"
            raise ValueError(f"{left} {reason}, such as {others[0]!r}. The labelled images are {some(scored)}")
        print(f"{left} outside the image set, left out: {some(others)}")
    seen = set(matches.values())
    if unseen := [name for name in scored if name not in seen]:
        print(f"{len(unseen)} labelled images have no detections, so their objects count as missed: {some(unseen)}")
    return {name: found.renamed(matches) for name, found in detections.items()}


def _spelling(name: str) -> str:
    """Ultralytics writes hyphens for spaces, and a file system may change case and accents."""
    return re.sub(r"[\s_-]+", "-", unicodedata.normalize("NFC", name).casefold())


def align_classes(detections: Mapping[str, Detections], labels: Mapping[str, Labels]) -> dict[str, Detections]:
    """Give classes their labels' names, where only the spelling differs and leaves no doubt."""
    labelled = set(chain.from_iterable(objects.names for objects in labels.values()))
    aligned = dict(detections)
    for name in sorted(labelled - aligned.keys()):
        alike = [other for other in aligned.keys() - labelled if _spelling(other) == _spelling(name)]
        if len(alike) == 1:
            print(f"the detections of {alike[0]!r} are scored as {name!r}")
            aligned[name] = aligned.pop(alike[0])
    if labelled and not labelled & aligned.keys():
        raise ValueError(f"no detected class ({some(aligned)}) is a labelled one ({some(sorted(labelled))})")
    if unlabelled := [name for name, found in aligned.items() if found.images and name not in labelled]:
        count = sum(len(aligned[name].images) for name in unlabelled)
        print(f"{count} detections are of classes without labels, and are not scored: {some(unlabelled)}")
    if undetected := sorted(labelled - aligned.keys()):
        print(f"{len(undetected)} labelled classes have no Task 1 file, and score 0: {some(undetected)}")
    return aligned
