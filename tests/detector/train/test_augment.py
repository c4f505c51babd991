import cv2
import numpy as np
import pytest
import torch
from bwpdet.imagery.read import zoom_image
from bwpdet.train.samples import jitter_colour, random_view, warp_boxes, warp_image

import rotloss


def paint(box, height, width):
    """An image that is white where the pixel's centre lies in the box."""
    y, x = np.mgrid[:height, :width] + 0.5
    point = (x - box[0] + 1j * (y - box[1])) * np.exp(-1j * box[4])
    inside = (abs(point.real) < box[2] / 2) & (abs(point.imag) < box[3] / 2)
    return np.dstack([inside * np.uint8(255)] * 3)


def measure(image):
    """The box with the same first and second moments as the white pixels."""
    moments = cv2.moments(image[..., 0].astype(np.float32))
    spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]) / moments["m00"]
    variances, axes = np.linalg.eigh(spread)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    return np.array([*centre, *np.sqrt(12 * variances), np.arctan2(axes[1, 0], axes[0, 0])])


@pytest.mark.parametrize("horizontal", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_boxes_follow_the_pixels(seed, horizontal):
    rng = np.random.default_rng(seed)
    box = np.array([410, 330, 100, 40, np.pi / 2 * (seed % 2) if horizontal else rng.uniform(-3, 3)])
    zoom = 0.59375
    view = random_view(rng, np.array([400, 350]) * zoom, 192, horizontal=horizontal)
    seen = measure(warp_image(zoom_image(paint(box, 701, 803), zoom), view, 192))
    (moved,) = warp_boxes(box[None] * [zoom, zoom, zoom, zoom, 1], view, horizontal=horizontal)
    np.testing.assert_allclose(moved[:2], seen[:2], atol=0.1)
    assert rotloss.box_iou(torch.tensor(moved), torch.tensor(seen), aligned=True) > 0.97
    assert moved[4] == 0 if horizontal else -np.pi / 2 <= moved[4] < np.pi / 2


def test_views_are_flipped_half_the_time():
    rng = np.random.default_rng(0)
    flipped = [np.linalg.det(random_view(rng, np.zeros(2), 64, horizontal=False)[:, :2]) < 0 for _ in range(200)]
    assert 70 < sum(flipped) < 130


def test_warp_of_a_very_wide_scene():
    image = np.random.default_rng(0).integers(0, 255, (64, 40_000, 3), np.uint8)
    np.testing.assert_array_equal(
        warp_image(image, np.array([[1.0, 0, -39_000], [0, 1, 0]]), 64), image[:, 39_000:39_064]
    )


def test_colour_changes_values_but_moves_nothing():
    image = paint([30, 30, 30, 10, 0.5], 64, 64) // 2
    jittered = jitter_colour(np.random.default_rng(0), image)
    assert (jittered != image).any()
    np.testing.assert_array_equal(jittered > jittered[0, 0], image > 0)
