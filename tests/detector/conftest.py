from contextlib import contextmanager

import numpy as np
import pytest
import rasterio
from bwpdet.imagery.read import write_image


@pytest.fixture
def tree(tmp_path):
    """Builds a dataset from {path: text}; None stands for a 20 x 10 image, each of another grey."""

    def build(files):
        root = tmp_path / "数据 set"
        for grey, (name, text) in enumerate(files.items()):
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                write_image(path, np.full((10, 20, 3), grey, np.uint8))
            else:
                path.write_text(text, encoding="utf-8")
        return root

    return build


@pytest.fixture
def raster(tmp_path):
    """Writes `(height, width, bands)` samples through GDAL, with its creation options."""

    def write(samples, name="scene.tif", colours=None, **options):
        path, (height, width, count) = tmp_path / name, samples.shape
        path.parent.mkdir(parents=True, exist_ok=True)
        with rasterio.open(path, "w", None, width, height, count, dtype=samples.dtype, **options) as file:
            if colours:
                file.colorinterp = [rasterio.enums.ColorInterp[colour] for colour in colours]
            file.write(samples.transpose(2, 0, 1))
        return path

    return write


@pytest.fixture
def full_disk():
    """Within it, no file can grow past the given size."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limit(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limit
