"""An RFC 7946 GeoJSON file for each georeferenced image. Prediction writes it, and training reads it back."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.transform
import rasterio.warp
import shapely
from bwpdet.data.json import load_json
from bwpdet.data.split import NoLabels, parse_objects
from bwpdet.files import parse_numbers, read_text, write_lines
from bwpdet.imagery.raster import Raster
from bwpdet.types import Array, Labels, Objects, Row
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from shapely.affinity import translate
from shapely.geometry import mapping

_WGS84 = CRS.from_epsg(4326)
_WORLD = shapely.box(-180, -90, 180, 90)
_RADIUS, _SQUARED_ECCENTRICITY = 6378137, 0.00669437999  # of WGS 84's ellipsoid


def _near(longitudes: Array | float, centre: Array | float, turn: float = 360) -> Array:
    """The same meridians, written within half a turn of `centre`, so that nothing jumps at the antimeridian."""
    return np.asarray(centre + (longitudes - centre + turn / 2) % turn - turn / 2)


class Placement:
    """Where an image lies: by its transform or world file, else its control points, else its RPCs at mean height."""

    def __init__(self, image: Raster) -> None:
        file, self._to_stored = image.file, image.to_stored
        if not file.transform.is_identity:
            self.model, self._crs = file.transform, file.crs
        else:
            self.model, self._crs = file.gcps if file.gcps[0] else (file.rpcs, _WGS84)
        if self.model is None:
            return
        if not self._crs and (beside := image.path.with_suffix(".prj")).is_file():  # which goes with a world file
            self._crs = CRS.from_wkt(read_text(beside))
        if not self._crs or not (self._crs.is_projected or self._crs.is_geographic):
            raise ValueError(f"neither {image.path} nor a .prj beside it names a reference system")
        if self._crs.is_geographic and isinstance(points := self.model, list):
            self.model = [GroundControlPoint(p.row, p.col, float(_near(p.x, points[0].x)), p.y, p.z) for p in points]
        self._height = getattr(self.model, "height_off", 0.0)
        self._centre = rasterio.transform.xy(self.model, file.height / 2, file.width / 2, self._height)
        try:
            rasterio.warp.transform(self._crs, _WGS84, *np.reshape(self._centre, (2, 1)))
        except Exception as error:  # rasterio keeps the types of PROJ's errors private
            raise ValueError(f"the reference system of {image.path} cannot be converted to WGS 84") from error

    def to_map(self, pixels: Array) -> Array:
        """Longitude and latitude of `(N, 2)` points of the upright image."""
        columns, rows = self._to_stored @ tuple(pixels.T)
        x, y = rasterio.transform.xy(self.model, rows, columns, np.full(len(rows), self._height), offset="ul")
        return np.column_stack(rasterio.warp.transform(self._crs, _WGS84, x, y))

    def to_pixels(self, points: Array, crs: CRS) -> Array:
        """Where `(N, 2)` points of a reference system lie in the upright image."""
        x, y = np.array(rasterio.warp.transform(crs, self._crs, *points.T))
        x = _near(x, self._centre[0], 360 if self._crs.is_geographic else 2 * np.pi * _RADIUS)  # Mercator wraps too
        rows, columns = rasterio.transform.rowcol(self.model, x, y, np.full(len(x), self._height), op=float)
        return np.column_stack(~self._to_stored @ (np.array(columns), np.array(rows)))


def _outlines(corners: Array) -> list[shapely.Polygon | shapely.MultiPolygon]:
    """Anticlockwise, and cut in two where they cross the antimeridian."""
    outlines = np.asarray(shapely.polygons(corners.round(9)))
    for row in np.flatnonzero(np.abs(corners[..., 0]).max(axis=1) > 180):
        parts = [translate(outlines[row], turn) & _WORLD for turn in (-360, 0, 360)]
        outlines[row] = shapely.union_all([part for part in parts if part.area])
    return list(shapely.orient_polygons(outlines))


def _measures(corners: Array) -> dict[str, float]:
    """Length and width in metres on the ground, and the long axis in degrees clockwise from true north."""
    latitude = np.radians(corners[:, 1].mean())
    flattened = 1 - _SQUARED_ECCENTRICITY * np.sin(latitude) ** 2
    radii = _RADIUS / np.sqrt(flattened) * np.array([np.cos(latitude), (1 - _SQUARED_ECCENTRICITY) / flattened])
    a, b, c, d = np.radians(corners) * radii
    short, long = sorted([(b - a + c - d) / 2, (d - a + c - b) / 2], key=lambda side: float(np.hypot(*side)))
    heading = round(float(np.degrees(np.arctan2(*long))) % 180, 2) % 180  # a box has no bow
    return {"length": round(float(np.hypot(*long)), 3), "width": round(float(np.hypot(*short)), 3), "heading": heading}


def write_geojson(path: Path, image: Path, name: str, objects: Objects, classes: Sequence[str]) -> None:
    """Write a polygon for each object of the image called `name`, if it is georeferenced."""
    try:
        if (placement := Placement(Raster(image))).model is None:
            return
    except ValueError as reason:  # the image has coordinates, but they do not lead to a place on Earth
        print(f"no GeoJSON: {reason}")
        return
    corners = objects.corners
    corners = placement.to_map(corners.reshape(-1, 2)).reshape(-1, 4, 2) if len(corners) else corners
    corners[..., 0] = _near(corners[..., 0], _near(corners[:, :1, 0], 0))
    features, labels, scores = [], objects.classes.tolist(), objects.scores.tolist()
    for outline, points, label, score in zip(_outlines(corners), corners, labels, scores, strict=True):
        properties = {"class": classes[label], "score": round(score, 6), "image": name, **_measures(points)}
        features.append({"type": "Feature", "geometry": mapping(outline), "properties": properties})
    write_lines(path, [json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False)])


def read_geojson(path: Path, image: Path) -> Labels:
    """Read polygons that have a `class`, in the pixels of `image`. A GIS may have saved them in another system."""
    contents = load_json(path)
    if image == path or not isinstance(contents, dict) or not isinstance(contents.get("features"), list):
        raise NoLabels(f"{path}: GeoJSON is read as a FeatureCollection for each image, named as the image is")
    if (placement := Placement(raster := Raster(image))).model is None:
        raise ValueError(f"{image} is not georeferenced, so {path.name} cannot be placed on it")
    system = re.search(r"EPSG:[\d.]*:?\b(\d+)", str(contents.get("crs")), re.IGNORECASE)
    crs = CRS.from_epsg(system[1]) if system else _WGS84

    def parse(feature: dict[str, Any]) -> Row:
        geometry, name = feature["geometry"] or {}, (feature["properties"] or {}).get("class")
        if geometry.get("type") not in ("Polygon", "MultiPolygon") or name is None or not str(name).strip():
            raise ValueError('expected a polygon with the property "class"')
        parts = [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
        points = np.array([parse_numbers(point[:2]) for rings in parts for point in rings[0]])
        if crs.is_geographic and np.abs(points[:, 1]).max() > 90:
            raise ValueError("expected longitude and latitude; save the layer in EPSG:4326")
        pixels = placement.to_pixels(points[:-1] if (points[0] == points[-1]).all() else points, crs)
        sides = np.array(raster.shape[1::-1])
        if (pixels.max(axis=0) < -sides).any() or (pixels.min(axis=0) > 2 * sides).any():
            raise ValueError(f"it lies far outside {image.name}")
        return parse_numbers(pixels.flatten().tolist()), str(name).strip(), False

    return Labels.from_rows(parse_objects(path, contents["features"], parse))
