"""Prediction over a folder of images, which goes on where it was stopped."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from bwpdet.data.geojson import write_geojson
from bwpdet.data.split import name_images
from bwpdet.evaluate.plots import legend
from bwpdet.files import IMAGE_SUFFIXES, absolute, clip, file_digest, find_files, locked, write_atomically, write_lines
from bwpdet.imagery.raster import Raster
from bwpdet.imagery.read import write_image
from bwpdet.imagery.stretch import report_stretches
from bwpdet.predict.draw import draw_objects
from bwpdet.predict.predictor import group_by_class, load
from bwpdet.predict.task1 import UNFINISHED, write_task1
from bwpdet.train.checkpoint import checkpoint_file
from bwpdet.types import Objects
from tqdm import tqdm

_PROGRESS = ".bwpdet-progress"  # holds the settings and each finished image's objects, until all is written


@contextmanager
def _noting(failures: dict[Path, str], path: Path) -> Iterator[None]:
    """Note any error and go on. A lack of memory alone comes as three types, from torch, OpenCV and NumPy."""
    try:
        yield
    except Exception as error:
        text = str(error) if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}"
        failures.setdefault(path, clip(text if str(path) in text else f"{path}: {text}", 1000))


@contextmanager
def _claimed(out: Path, settings: dict[str, Any]) -> Iterator[Path]:
    """Hold a folder that is new, empty, or left unfinished with the same settings. Gives the folder of its progress."""
    progress, record = out / _PROGRESS, out / _PROGRESS / "settings.json"
    if out.exists() and any(path != progress for path in out.iterdir()) and not record.exists():
        raise ValueError(f"{out} is not empty and will not be overwritten; choose another --out")
    progress.mkdir(parents=True, exist_ok=True)
    with locked(progress):
        if not record.exists():
            write_lines(record, [json.dumps(settings)])
        stored = json.loads(record.read_bytes())
        if changed := [f"--{name}" for name in stored | settings if stored.get(name) != settings.get(name)]:
            raise ValueError(f"{out} was begun with another {' and '.join(changed)}; give that, or another --out")
        yield progress


def predict(
    checkpoint: Path, images: Path, out: Path, pictures: bool, draw_score: float, device: str | None, **options: Any
) -> None:
    """`bwpdet predict`. `options` are those of `load`. An image that fails also fails the command, after the rest."""
    source, out = absolute(images), absolute(out)
    files = [source] if source.is_file() else find_files(source)
    if not (paths := name_images([path for path in files if out / "pictures" not in path.parents])):
        raise ValueError(f"{images} holds no images ({', '.join(IMAGE_SUFFIXES)})")
    detector = load(checkpoint, device=device, **options)
    settings = {"checkpoint": file_digest(checkpoint_file(checkpoint)), "images": str(source), **options}
    found, stretches, failures = {}, {}, dict[Path, str]()
    with _claimed(out, settings) as progress:
        write_lines(out / UNFINISHED, paths)  # first, so that neither a kill nor a full disk can leave it out
        try:
            for name, path in tqdm(paths.items(), "detecting", unit="image", disable=None):
                with _noting(failures, path):
                    saved, geojson = progress / f"found/{name}/{file_digest(path)}", out / f"geojson/{name}.geojson"
                    if not saved.exists():
                        for stale in (geojson, out / f"pictures/{name}.jpg"):  # of an image that has since changed
                            stale.unlink(missing_ok=True)
                        scene = Raster(path, detector.rendering)
                        objects, stretches[name] = detector(scene), scene.stretch
                        with write_atomically(saved) as file:
                            np.savez(file, *objects)
                    with np.load(saved) as columns:
                        found[name] = Objects(*map(torch.from_numpy, columns.values()))
                    if not geojson.exists():  # which a user may have mended since
                        write_geojson(geojson, path, name, found[name], detector.classes)
        finally:
            write_task1(out, group_by_class(found, detector.classes) if found else {})
            write_lines(out / UNFINISHED, (name for name in paths if name not in found))
        if len(found) == len(paths):
            (out / UNFINISHED).unlink()
        report_stretches(stretches)

        # Pictures come last, so that they cannot fill the disk at the cost of detections.
        entries = legend(detector.classes)
        for name, objects in tqdm(found.items() if pictures else [], "drawing", leave=False, disable=None):
            with _noting(failures, paths[name]):
                if not (target := out / f"pictures/{name}.jpg").exists():
                    scene = Raster(paths[name], detector.rendering)
                    write_image(target, draw_objects(scene, objects, entries, draw_score))
    print(f"{sum(len(objects.scores) for objects in found.values())} detections in {len(found)} images: {out}")
    if failures:
        count = f"{len(failures)} of {len(paths)} images failed, and the same command tries them again:"
        raise ValueError("\n".join([count, *failures.values()]))
    shutil.rmtree(progress)
