"""Detections on the map, as RFC 7946 GeoJSON: longitude and latitude in WGS 84."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio.transform
import rasterio.warp
import shapely
from rasterio.crs import CRS
from shapely.affinity import translate
from shapely.geometry import mapping
from shapely.geometry.base import BaseGeometry

from bwpdet.files import write_atomically
from bwpdet.headers import read_header
from bwpdet.inference import Objects
from bwpdet.labels import Array
from bwpdet.rasters import open_raster
from bwpdet.text import read_text

_WGS84 = CRS.from_epsg(4326)
_WORLD = shapely.box(-180, -90, 180, 90)


def _on_the_map(image: Path, corners: Array) -> tuple[Array, CRS] | None:
    """By the image's transform, else its control points, else its RPCs at their mean height."""
    header = read_header(image)
    try:
        file = open_raster(image)
    except ValueError:
        if header.photograph:  # a kind that no GIS writes
            return None
        raise
    with file:
        if not file.transform.is_identity:
            model, crs = file.transform, file.crs
        elif file.gcps[0]:
            model, crs = file.gcps
        elif file.rpcs:
            model, crs = file.rpcs, _WGS84
        else:
            return None
        if not crs and (beside := image.with_suffix(".prj")).is_file():  # which goes with a world file
            crs = CRS.from_wkt(read_text(beside))
        if not crs or not (crs.is_projected or crs.is_geographic):
            print(f"{image}: no GeoJSON, since neither it nor a .prj beside it names a reference system")
            return None
        columns, rows = (
            header.orientation.stored_points(corners, *header.orientation.shape(*file.shape)).reshape(-1, 2).T
        )
    if not len(corners):
        return corners, crs
    heights = np.full(len(rows), getattr(model, "height_off", 0.0))
    return np.column_stack(rasterio.transform.xy(model, rows, columns, heights, offset="ul")).reshape(-1, 4, 2), crs


def _outlines(corners: Array, crs: CRS) -> list[BaseGeometry]:
    """Anticlockwise, and cut in two where they cross the antimeridian."""
    points = np.column_stack(rasterio.warp.transform(crs, _WGS84, *corners.reshape(-1, 2).T)).reshape(-1, 4, 2)
    first = (points[:, :1, 0] + 180) % 360 - 180
    points[..., 0] = first + (points[..., 0] - first + 180) % 360 - 180
    outlines = np.asarray(shapely.polygons(points.round(9)))
    for row in np.flatnonzero(np.abs(points[..., 0]).max(axis=1) > 180):
        parts = [translate(outlines[row], turn) & _WORLD for turn in (-360, 0, 360)]
        outlines[row] = shapely.union_all([part for part in parts if part.area])
    return list(shapely.orient_polygons(outlines))


def write_geojson(path: Path, image: Path, objects: Objects, classes: Sequence[str]) -> None:
    """Write a polygon with its class and score for each object, if `image` is georeferenced."""
    with rasterio.Env():
        if (placed := _on_the_map(image, objects.corners)) is None:
            return
        outlines = _outlines(*placed)
    features = [
        {
            "type": "Feature",
            "geometry": mapping(outline),
            "properties": {"class": classes[label], "score": round(score, 6)},
        }
        for outline, score, label in zip(outlines, objects.scores.tolist(), objects.classes.tolist(), strict=True)
    ]
    with write_atomically(path) as file:
        collection = {"type": "FeatureCollection", "features": features}
        file.write(json.dumps(collection, ensure_ascii=False, allow_nan=False).encode())
