"""Reading one image whole or many at a time, and writing one."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path

import cv2
from bwpdet.files import write_atomically
from bwpdet.imagery.raster import Raster
from bwpdet.imagery.stretch import Rendering, Stretch
from bwpdet.types import Image
from tqdm import tqdm

_MEASURED_IMAGES = 200


def read_image(path: str | Path, bands: Sequence[int] | None = None, stretch: Sequence[float] | None = None) -> Image:
    """A whole image as upright `(height, width, 3)` uint8 RGB. `bands` and `stretch` are the commands' options."""
    return Raster(Path(path), Rendering(bands, stretch))[:, :]


def write_image(path: Path, image: Image) -> None:
    """Encode `image` in the format that the suffix of `path` names."""
    done, data = cv2.imencode(path.suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    if not done:
        raise ValueError(f"{path}: cannot encode an image of {image.shape[1]} x {image.shape[0]} pixels")
    with write_atomically(path) as file:
        file.write(data.tobytes())


def visit_images[T, R](title: str, images: Sequence[T], job: Callable[[T], R]) -> list[R]:
    """Call `job` on each image, on several threads. One error names all the images that it failed on."""

    def attempt(image: T) -> R | ValueError:
        try:
            return job(image)
        except ValueError as error:
            return ValueError(str(error))  # without the traceback, which holds the pixels

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        results = list(tqdm(pool.map(attempt, images), title, len(images), leave=False, disable=None))
    if failures := [str(result) for result in results if isinstance(result, ValueError)]:
        raise ValueError("\n".join([f"{len(failures)} images cannot be read; mend or remove them:", *failures[:20]]))
    return [result for result in results if not isinstance(result, ValueError)]


def usual_stretch(paths: Sequence[Path], rendering: Rendering) -> Stretch | None:
    """One stretch for the deep images, if there are any: the one that nine in ten of them do not exceed."""
    deep = list(compress(paths, visit_images("measuring", paths, lambda path: Raster(path).deep)))
    spread = deep[:: len(deep) // _MEASURED_IMAGES + 1]
    stretches = filter(None, visit_images("measuring", spread, lambda path: Raster(path, rendering).stretch))
    return sorted(stretches, key=lambda stretch: stretch[1])[len(spread) * 9 // 10] if deep else None
