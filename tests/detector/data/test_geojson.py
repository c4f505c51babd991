import json
import math

import numpy as np
import PIL.Image
import pytest
import rasterio
import shapely
import torch
from bwpdet.data.geojson import read_geojson, write_geojson
from bwpdet.imagery.read import write_image
from bwpdet.types import Objects
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine

import rotloss

BOAT = np.array([[[28.0, 26], [68, 26], [68, 38], [28, 38]]])
BLANK = np.zeros((64, 96, 3), np.uint8)
RADIUS = 6378137


def written(tmp_path, image, corners=BOAT):
    """The feature, which must also read back as the same corners."""
    boxes = rotloss.box_convert(torch.tensor(corners), "corners", "rotloss")
    objects = Objects(boxes, torch.ones(1), torch.tensor([0]))
    write_geojson(path := tmp_path / "out.geojson", image, "a", objects, ["船"])
    labels = read_geojson(path, image)
    np.testing.assert_allclose(np.sort(labels.corners, axis=1), np.sort(corners, axis=1), atol=0.01)
    assert labels.names == ("船",)
    (feature,) = json.loads(path.read_text(encoding="utf-8"))["features"]
    return feature


def outline(tmp_path, image):
    return shapely.geometry.shape(written(tmp_path, image)["geometry"])


def degrees(x, y):
    """Web Mercator, inverted."""
    return math.degrees(x / RADIUS), math.degrees(math.atan(math.sinh(y / RADIUS)))


MERCATOR = {"crs": "EPSG:3857", "transform": Affine(2, 0, 1e6, 0, -2, 6e6)}
MERCATOR_BOUNDS = (*degrees(1e6 + 56, 6e6 - 76), *degrees(1e6 + 136, 6e6 - 52))
POINTS = [GroundControlPoint(row, column, 1e6 + 2 * column, 6e6 - 2 * row) for row in (0, 64) for column in (0, 96)]
ONE, LONGITUDE, LATITUDE = np.eye(20)[:3].tolist()
# Offsets and scales of height, latitude, line, longitude and sample. RPCs count from the first pixel's centre.
RPCS = RPC(0, 1, 50, -0.001, ONE, LATITUDE, -0.5, 1, 10, 0.001, ONE, LONGITUDE, -0.5, 1)


@pytest.mark.parametrize(
    ("options", "bounds"),
    [
        (MERCATOR, MERCATOR_BOUNDS),
        (MERCATOR | {"name": "scene.jpg"}, MERCATOR_BOUNDS),
        ({"crs": "EPSG:3857", "gcps": POINTS}, MERCATOR_BOUNDS),
        ({"crs": "EPSG:4326", "transform": Affine(0, 0.001, 10, 0.001, 0, 50)}, (10.026, 50.028, 10.038, 50.068)),
        ({"rpcs": RPCS}, (10.028, 49.962, 10.068, 49.974)),
    ],
    ids=["projected", "side file", "control points", "turned", "RPCs"],
)
def test_geojson_is_in_longitude_and_latitude(tmp_path, raster, options, bounds):
    polygon = outline(tmp_path, raster(np.zeros((64, 96, 3), np.uint8), **options))
    assert polygon.bounds == pytest.approx(bounds, abs=1e-8)
    assert polygon.exterior.is_ccw


def test_a_world_file_with_its_prj(tmp_path):
    write_image(tmp_path / "a.png", np.zeros((64, 96, 3), np.uint8))
    (tmp_path / "a.pgw").write_text("2\n0\n0\n-2\n1000001\n5999999\n")
    (tmp_path / "a.prj").write_text(rasterio.CRS.from_epsg(3857).to_wkt(version="WKT1_ESRI"))
    assert outline(tmp_path, tmp_path / "a.png").bounds == pytest.approx(MERCATOR_BOUNDS, abs=1e-8)


def test_geojson_is_cut_at_the_antimeridian(tmp_path, raster):
    edge = Affine(2, 0, math.pi * RADIUS - 96, 0, -2, 0)
    parts = outline(tmp_path, raster(np.zeros((64, 96, 1), np.uint8), crs="EPSG:3857", transform=edge)).geoms
    assert sorted(round(part.centroid.x) for part in parts) == [-180, 180]


def test_control_points_on_both_sides_of_the_antimeridian(tmp_path, raster):
    points = [
        GroundControlPoint(y, x, (359.92 + x / 1000) % 360 - 180, 50 - y / 1000) for y in (0, 64) for x in (0, 96)
    ]
    for order in (1, -1):
        bounds = outline(tmp_path, raster(BLANK, crs="EPSG:4326", gcps=points[::order])).bounds
        assert bounds == pytest.approx((179.948, 49.962, 179.988, 49.974), abs=1e-8)


def test_a_turned_photograph_is_placed_by_its_stored_pixels(tmp_path):
    exif = PIL.Image.Exif()
    exif[274] = 6
    PIL.Image.fromarray(BLANK).save(tmp_path / "a.jpg", exif=exif)
    (tmp_path / "a.jgw").write_text("0.001\n0\n0\n-0.001\n10.0005\n49.9995\n")
    (tmp_path / "a.prj").write_text(rasterio.CRS.from_epsg(4326).to_wkt())
    assert outline(tmp_path, tmp_path / "a.jpg").bounds == pytest.approx((10.026, 49.964, 10.038, 50.004), abs=1e-8)


@pytest.mark.parametrize("heading", [0, 30, 90, 135])
@pytest.mark.parametrize("start", [0, 1])
def test_length_width_and_heading_are_on_the_ground(tmp_path, raster, heading, start):
    """On its central meridian, UTM points north and has a scale of 0.9996."""
    image = raster(BLANK, crs="EPSG:32633", transform=Affine(2, 0, 500_000 - 96, 0, -2, 6_500_000))
    points = 48 + 32j + np.array([-20 - 6j, 20 - 6j, 20 + 6j, -20 + 6j]) * np.exp(1j * math.radians(heading - 90))
    corners = np.roll(np.column_stack([points.real, points.imag]), start, axis=0)[None]
    expected = {
        "class": "船",
        "score": 1,
        "image": "a",
        "length": 80 / 0.9996,
        "width": 24 / 0.9996,
        "heading": heading,
    }
    assert written(tmp_path, image, corners)["properties"] == pytest.approx(expected, abs=0.002)


RING = [[1e6 + 2 * x, 6e6 - 2 * y, 0] for x, y in [*BOAT[0], BOAT[0, 0]]]


def saved_by_a_gis(tmp_path, crs="urn:ogc:def:crs:EPSG::3857", **changes):
    feature = {"properties": {"class": "boat"}, "geometry": {"type": "MultiPolygon", "coordinates": [[RING]]}} | changes
    (tmp_path / "a.geojson").write_text(json.dumps({"crs": {"properties": {"name": crs}}, "features": [feature]}))
    return tmp_path / "a.geojson"


@pytest.mark.parametrize("crs", ["urn:ogc:def:crs:EPSG::3857", "EPSG:3857", "urn:ogc:def:crs:EPSG:6.6:3857"])
def test_a_layer_saved_in_another_system(tmp_path, raster, crs):
    np.testing.assert_allclose(read_geojson(saved_by_a_gis(tmp_path, crs), raster(BLANK, **MERCATOR)).corners, BOAT)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"properties": {"class": None}}, 'object 1: expected a polygon with the property "class"'),
        ({"geometry": {"type": "Point", "coordinates": [0, 0]}}, "object 1: expected a polygon"),
        ({"crs": "urn:ogc:def:crs:OGC:1.3:CRS84"}, "object 1: expected longitude and latitude"),
        ({"crs": "EPSG:32633"}, r"object 1: it lies far outside scene\.tif"),
    ],
)
def test_what_cannot_be_placed_is_named(tmp_path, raster, changes, message):
    with pytest.raises(ValueError, match=message):
        read_geojson(saved_by_a_gis(tmp_path, **changes), raster(BLANK, **MERCATOR))
    with pytest.raises(ValueError, match="is not georeferenced"):
        read_geojson(saved_by_a_gis(tmp_path), raster(BLANK))
