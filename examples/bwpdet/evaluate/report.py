"""Line up detections with labels by their names, account for all that does not line up, and report the scores."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
from bwpdet.data.dataset import Dataset
from bwpdet.data.split import match_images
from bwpdet.evaluate.ap import MEANS, Curves, precision_recall, summarize
from bwpdet.files import read_list, some
from bwpdet.predict.task1 import UNFINISHED, read_task1
from bwpdet.types import Detections, Labels

_TILE = re.compile(r"__[\d.]+__\d+___\d+$")  # scale, left and top, as DOTA's toolkit and Ultralytics append them


def evaluate(
    detections: Path, labels: Path, split: str | None, dota_version: str | None, image_set: Path | None, **outputs: Any
) -> None:
    """`bwpdet evaluate`. `outputs` are the arguments of `_report`."""
    part = Dataset(labels, dota_version, with_images=False).held_out(split)
    print(part.describe())
    scenes, unknown = part.listed_in(image_set) if image_set else (part.scenes, [])
    if unknown:
        raise ValueError(f"{image_set} lists {len(unknown)} images without labels: {some(unknown)}")
    truth = {scene.name: scene.labels for scene in scenes}
    _check_finished(detections, part.images, truth)
    found = _align_images(read_task1(detections), part.images, truth if image_set else None)
    curves = precision_recall(_align_classes(found, truth), truth)
    difficult = sum(int(objects.difficult.sum()) for objects in truth.values())
    print(f"scored: {len(truth)} images, {sum(map(len, truth.values()))} objects, {difficult} ignored as difficult")
    _report(curves, **outputs)


def _report(curves: Curves, area: bool, json_file: Path | None, plot: Path | None) -> None:
    summary = summarize(curves, area=area)
    print("   AP50     AP75  AP50-95  class")
    means = {key: summary[mean] for key, mean in MEANS.items()}
    for name, scores in [*summary["classes"].items(), ("mean of the classes with ground truth", means)]:
        print(*("      -" if score is None else f"{score:7.4f}" for score in scores.values()), name, sep="  ")
    if json_file:
        json_file.parent.mkdir(parents=True, exist_ok=True)
        json_file.write_text(json.dumps(summary, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    if plot:
        from bwpdet.evaluate.plots import plot_precision_recall  # matplotlib takes as long to import as all the rest

        plot_precision_recall(plot, curves, area=area)


def _check_finished(folder: Path, labelled: Mapping[str, Path], scored: Collection[str]) -> None:
    """Refuse to count an image's objects as missed when the detector never saw it."""
    unfinished = [image for path in folder.rglob(UNFINISHED) for image in read_list(path)]
    if missing := [image for image in match_images(unfinished, labelled).values() if image in scored]:
        cause = f"{folder / UNFINISHED} says that {len(missing)} labelled images were not predicted: {some(missing)}"
        raise ValueError(f"{cause}. Predict again, or leave them out with --image-set")


def _align_images(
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
            raise ValueError(f"{left} that are unmerged tiles, such as {tiles[0]!r}; merge them first")
        if chosen is None or not matches:
            reason = "without labels" if chosen is None else "outside the image set, and none in it"
            raise ValueError(f"{left} {reason}, such as {others[0]!r}. The labelled images are {some(scored)}")
        print(f"{left} outside the image set, left out: {some(others)}")
    seen = set(matches.values())
    if unseen := [name for name in scored if name not in seen]:
        print(f"{len(unseen)} labelled images have no detections, so their objects count as missed: {some(unseen)}")
    aligned = {}
    for name, (images, scores, corners) in detections.items():
        kept = np.fromiter(map(matches.__contains__, images), bool, len(images))
        aligned[name] = Detections([*map(matches.__getitem__, compress(images, kept))], scores[kept], corners[kept])
    return aligned


def _spelling(name: str) -> str:
    """Ultralytics writes hyphens for spaces, and a file system may change case and accents."""
    return re.sub(r"[\s_-]+", "-", unicodedata.normalize("NFC", name).casefold())


def _align_classes(detections: Mapping[str, Detections], labels: Mapping[str, Labels]) -> dict[str, Detections]:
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
