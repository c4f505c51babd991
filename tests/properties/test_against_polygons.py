"""Generated boxes against shapely's polygons and rational arithmetic."""

import itertools
import math

import pytest
import shapely
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from test_cuboid import results
from test_exact_iou import every_way
from torch.testing import assert_close

import rotloss
from benchmarks import families, oracle, scenes, shapely_oracle

unit = st.floats(0, 1)
member = st.lists(st.floats(0, 1), min_size=families.PARAMETERS, max_size=families.PARAMETERS)
concentric = st.tuples(st.just(0.0), st.just(0.0), st.floats(5, 100), st.floats(5, 100), st.floats(-7, 7))


def score(lib, device, a, b, **options):
    return lib.jiou(*torch.tensor([a, b], dtype=torch.float64, device=device), **options).item()


@given(a=concentric, b=concentric)
def test_concentric_jiou_is_the_iou_of_the_ellipses(lib, device, a, b):
    expected = shapely_oracle.polygon_iou(shapely_oracle.ellipse(a), shapely_oracle.ellipse(b))
    assert score(lib, device, a, b) == pytest.approx(expected, abs=1e-5)


@given(a=concentric, b=concentric)
def test_concentric_jiou_is_near_rectangle_iou(device, a, b):
    assert -0.065 <= score(rotloss, device, a, b) - oracle.exact_iou(a, b) <= 0.293


@given(a=concentric, b=concentric)
def test_the_sum_converges_to_the_closed_form(device, a, b):
    limit = score(rotloss, device, a, b)
    for n, tolerance in [(720, 3e-3), (7201, 3e-5), (200_000, 1e-7)]:
        assert score(rotloss, device, a, b, n=n) == pytest.approx(limit, abs=tolerance)


@pytest.mark.parametrize("family", families.FAMILIES)
@pytest.mark.parametrize(("aspect", "tolerance"), [(20, 2e-5), (1000, 1e-3)])
@settings(max_examples=25)
@given(u=member)
def test_float32_against_polygons(device, family, aspect, tolerance, u):
    a, b = torch.tensor(families.pair(family, u, aspect), device=device)
    for value in every_way(rotloss, a, b):
        assert 0 <= value <= 1
        assert shapely_oracle.iou_error(value, a.tolist(), b.tolist(), tolerance) <= tolerance


def brute_force(a, b):
    flat = [[box[i] for i in (0, 1, 3, 4, 6)] for box in (a, b)]
    spans = [(box[2] - b[2] - box[5] / 2, box[2] - b[2] + box[5] / 2) for box in (a, b)]
    areas, iou = [box[3] * box[4] for box in (a, b)], oracle.exact_iou(*flat)
    shared = iou / (1 + iou) * sum(areas) * max(min(spans[0][1], spans[1][1]) - max(spans[0][0], spans[1][0]), 0)
    whole = areas[0] * a[5] + areas[1] * b[5] - shared
    outlines = [oracle.corners(box, flat[1]) for box in flat]
    corners = [(*xy, z) for outline, span in zip(outlines, spans, strict=True) for xy in outline for z in span]
    hull = oracle.hull_area(outlines[0] + outlines[1]) * (max(map(max, spans)) - min(map(min, spans)))
    diameter = max(math.dist(*two) for two in itertools.combinations(corners, 2))
    iou = shared / whole
    return [iou, 2 - iou - whole / hull, 1 - iou + (math.dist(a[:3], b[:3]) / diameter) ** 2]


@pytest.mark.parametrize("family", families.FAMILIES)
@pytest.mark.parametrize(("aspect", "tolerance"), [(20, 2e-5), (1000, 1e-3)])
@settings(max_examples=15)
@given(
    u=st.lists(unit, min_size=families.PARAMETERS, max_size=families.PARAMETERS),
    v=st.tuples(unit, unit, unit),
    stacking=st.sampled_from(["overlapping", "level", "shared floor", "stacked", "apart", "zero height"]),
    ground=st.sampled_from([0, 3000]),
)
def test_float32_cuboids_against_brute_force(real_device, family, aspect, tolerance, u, v, stacking, ground):
    first, second = families.pair(family, u, aspect)
    if not first[2] * first[3]:
        first, second = second, first
    size = max(first[2], second[2])
    low, high = size * (0.1 + v[0]), size * (0.1 + v[1]) * (stacking != "zero height")
    rise = {"level": 0, "shared floor": (high - low) / 2, "stacked": (low + high) / 2, "apart": 2 * size}
    boxes = [
        [*first[:2], ground * size, *first[2:4], low, first[4]],
        [*second[:2], ground * size + rise.get(stacking, (v[2] - 0.5) * size), *second[2:4], high, second[4]],
    ]
    both = torch.tensor(boxes, device=real_device)
    expected = both.new_tensor([brute_force(*both.tolist())] * 2)
    for lib in (rotloss, rotloss.reference):
        assert_close(results(lib, both, both.flip(0)), expected, atol=tolerance, rtol=0)


def test_the_two_oracles_agree():
    boxes, points = scenes.scattered(40, 100).tolist(), scenes.scattered(300, 100, 1)[:, :2].double().numpy()
    for a, b in itertools.pairwise(boxes):
        first, second = shapely_oracle.rectangle(a), shapely_oracle.rectangle(b)
        assert oracle.exact_iou(a, b) == pytest.approx(shapely_oracle.polygon_iou(first, second))
        assert oracle.hull_area(oracle.corners(a) + oracle.corners(b)) == pytest.approx(
            (first | second).convex_hull.area
        )
        assert (oracle.contains(a, points) == shapely.intersects_xy(first, *points.T)).all()
