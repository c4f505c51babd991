"""What a run must know about its images before it trains."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

from bwpdet.headers import read_header
from bwpdet.images import image_shape, open_image, stretch_of, visit_images
from bwpdet.rasters import Raster
from bwpdet.rendering import Rendering, Stretch, usual_stretch
from bwpdet.zooming import strips

_PAPER_TILE = 1024
_MEASURED_IMAGES = 200


def check_images(paths: Sequence[Path], rendering: Rendering) -> None:
    """Decode each image, so that a damaged one is found now."""
    visit_images("checking", paths, lambda path: deque(strips(open_image(path, rendering)), maxlen=0))


def default_tile(paths: Sequence[Path]) -> int:
    """The paper's tile, unless every image is smaller: those would be shrunk to make room for padding."""
    return min(max(max(shape) for shape in visit_images("measuring", paths, image_shape)), _PAPER_TILE)


def deep_images(paths: Sequence[Path]) -> list[Path]:
    """Those whose samples need a stretch."""

    def is_deep(path: Path) -> bool:
        header = read_header(path)
        return not header.photograph and Raster(path, header.orientation, Rendering()).deep

    return [path for path, deep in zip(paths, visit_images("measuring", paths, is_deep), strict=True) if deep]


def training_stretch(paths: Sequence[Path], rendering: Rendering) -> Stretch | None:
    """The stretch that suits the deep images among `paths`, if there are any."""
    deep = deep_images(paths)
    spread = deep[:: len(deep) // _MEASURED_IMAGES + 1]
    stretches = visit_images("measuring", spread, lambda path: stretch_of(open_image(path, rendering)))
    return usual_stretch([stretch for stretch in stretches if stretch])
