"""The peak memory of BWP-Det's predict.py on a tiled 40,000 x 40,000 GeoTIFF with four 16-bit bands.

    python -m benchmarks.scan_memory last.pt hrsc/val/images

The scene's first ``--rows`` are paved with the given images. The rest is no-data, which costs little time and no disk.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from itertools import cycle, product
from pathlib import Path

import numpy as np
import rasterio
from bwpdet.imagery.read import read_image
from rasterio.windows import Window

_SIDE = 40_000
_BLOCK = 512
_PREDICT = Path(__file__).parents[1] / "examples/predict.py"


def write_scene(path: Path, images: Path, rows: int) -> None:
    """Each block is the middle of an image, in 11 bits, with its red band again as the fourth."""
    layout = {"tiled": True, "blockxsize": _BLOCK, "blockysize": _BLOCK, "sparse_ok": True, "bigtiff": "yes"}
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)}
    blocks = []
    for image in map(read_image, sorted(images.iterdir())):
        top, left = ((side - _BLOCK) // 2 for side in image.shape[:2])
        if min(top, left) >= 0:
            blocks.append(image[top : top + _BLOCK, left : left + _BLOCK, [0, 1, 2, 0]].transpose(2, 0, 1).copy())
    if not blocks:
        raise ValueError(f"{images} holds no image of at least {_BLOCK} x {_BLOCK} pixels")
    corners = product(range(0, min(rows, _SIDE - _BLOCK), _BLOCK), range(0, _SIDE - _BLOCK, _BLOCK))
    with rasterio.open(path, "w", "GTiff", _SIDE, _SIDE, 4, dtype="uint16", nodata=0, **layout, **place) as scene:
        for (top, left), block in zip(corners, cycle(blocks)):
            scene.write(8 * block.astype(np.uint16) + 1, window=Window(left, top, _BLOCK, _BLOCK))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("images", type=Path, help="a folder of 8-bit images")
    parser.add_argument("--rows", type=int, default=4096, help="default: %(default)s. All of them take 13 GB of disk")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scene = Path(folder, "scene.tif")
        write_scene(scene, args.images, args.rows)
        options = ["--checkpoint", args.checkpoint, "--images", scene, "--out", Path(folder, "found")]
        subprocess.run([sys.executable, _PREDICT, *options, "--device", "cpu"], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"peak {used.ru_maxrss * 1024 / 1e9:.2f} GB, {(used.ru_utime + used.ru_stime) / 60:.1f} CPU minutes")


if __name__ == "__main__":
    main()
