"""What a run must know about its images before it trains."""

from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

from bwpdet.images import ImageInfo, image_info, open_image, stretch_of, visit_images
from bwpdet.rendering import Rendering, Stretch, usual_stretch
from bwpdet.zooming import strips

_PAPER_TILE = 1024
_MEASURED_IMAGES = 200


def check_images(paths: Sequence[Path], rendering: Rendering) -> None:
    """Decode each image, so that a damaged one is found now."""
    visit_images("checking", paths, lambda path: deque(strips(open_image(path, rendering)), maxlen=0))


def survey(paths: Sequence[Path]) -> dict[Path, ImageInfo]:
    """Read each header once."""
    return dict(zip(paths, visit_images("measuring", paths, image_info), strict=True))


def default_tile(images: Mapping[Path, ImageInfo]) -> int:
    """The paper's tile, unless every image is smaller: those would be shrunk to make room for padding."""
    return min(max(max(info.height, info.width) for info in images.values()), _PAPER_TILE)


def training_stretch(images: Mapping[Path, ImageInfo], rendering: Rendering) -> Stretch | None:
    """The stretch that suits the deep images, if there are any."""
    deep = [path for path, info in images.items() if info.deep]
    spread = deep[:: len(deep) // _MEASURED_IMAGES + 1]
    stretches = visit_images("measuring", spread, lambda path: stretch_of(open_image(path, rendering)))
    return usual_stretch([stretch for stretch in stretches if stretch])
