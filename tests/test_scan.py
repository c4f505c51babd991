"""A detector that reads boxes off painted pixels goes through tiles, views and scales."""

import io
import math
import sys
from functools import partial

import numpy as np
import pytest
import torch
from tqdm import tqdm

import rotloss

NOTHING = torch.empty(0, 5), torch.empty(0), torch.empty(0, dtype=torch.long)


def paint(boxes, height, width):
    """Each box in a level of its own, from 1."""
    centres = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1) + 0.5
    inside, index = rotloss.points_in_boxes(centres, boxes).max(dim=1)
    return ((index + 1) * inside).view(1, height, width).to(torch.uint8)


def moments(tiles):
    """The box of each level, as far as the tile shows it. The level is its label, and its score is 0.8."""
    found = []
    for tile in tiles[:, 0].long():
        boxes, labels = [], tile[tile > 0].unique()
        for level in labels:
            points = (tile == level).nonzero().flip(1) + 0.5
            variances, axes = torch.linalg.eigh(points.T.cov(correction=0))
            boxes.append(torch.cat([points.mean(0), (12 * variances + 1).sqrt(), axes[1, :1].atan2(axes[0, :1])]))
        boxes = torch.stack(boxes) if boxes else torch.empty(0, 5, device=tile.device)
        found.append((boxes, torch.full(labels.shape, 0.8, device=tile.device), labels))
    return found


def harbour(shift=0):
    places = [(x + shift, y + shift) for x in range(16, 190, 35) for y in range(16, 120, 35)]
    return torch.tensor([[x, y, 22, 9, 0.4 * number] for number, (x, y) in enumerate(places)])


def assert_each_once(found, truth, iou=0.88):
    assert sorted(found.labels.tolist()) == list(range(1, len(truth) + 1))
    assert rotloss.box_iou(found.boxes.cpu(), truth[found.labels.cpu() - 1], aligned=True).min() > iou


@pytest.mark.parametrize("merge", ["fuse", "nms"])
@pytest.mark.parametrize(("tile", "views"), [(None, 1), (None, 8), (96, 1), (96, 2), (96, 4), (256, 8)])
def test_tiles_and_views_give_what_the_whole_image_gives(real_device, merge, tile, views):
    image = paint(harbour(), 140, 210).to(real_device)
    found = rotloss.scan(moments, image, tile=tile, overlap=0.4, views=views, merge=merge)
    assert_each_once(found, moments(image[None].cpu())[0][0], iou=0.99)
    assert_each_once(found, harbour())
    torch.testing.assert_close(found.scores, torch.full((15,), 0.8, device=real_device))


@pytest.mark.parametrize("shift", range(0, 35, 5))
def test_seams_neither_lose_nor_double(shift):
    assert_each_once(rotloss.scan(moments, paint(harbour(shift), 170, 240), tile=96, overlap=0.4), harbour(shift))


def test_the_views_are_the_turns_and_then_their_mirror_images():
    image = torch.arange(6).view(1, 2, 3)
    turns = [image.rot90(quarters, (1, 2)) for quarters in (0, 2, 1, 3)]
    for views in (1, 2, 4, 8):
        seen = []
        rotloss.scan(lambda tiles, seen=seen: [seen.append(t.tolist()) or NOTHING for t in tiles], image, views=views)
        assert sorted(seen) == sorted(view.tolist() for view in [*turns, *(turn.flip(2) for turn in turns)][:views])


def test_fusion_averages_the_views_and_doubts_what_some_miss():
    def detector(tiles):
        upright = torch.tensor([[12.0, 10, 16, 4, 0], [3, 3, 2, 2, 0]]), torch.tensor([0.6, 0.7]), torch.tensor([0, 0])
        return [upright, (torch.tensor([[10.0, 10, 16, 4, 0]]), torch.tensor([0.2]), torch.tensor([0]))]

    fused, kept = (rotloss.scan(detector, torch.zeros(1, 20, 20), views=2, **how) for how in ({}, {"merge": "nms"}))
    assert (fused.boxes[:, 0].tolist(), kept.boxes[:, 0].tolist()) == (pytest.approx([11.5, 3]), [3, 12])
    assert (fused.scores.tolist(), kept.scores.tolist()) == (pytest.approx([0.4, 0.35]), pytest.approx([0.7, 0.6]))


def test_scales_are_merged_and_one_is_enough_to_find_an_object():
    doubled = paint(harbour()[:9] * torch.tensor([2, 2, 2, 2, 1]), 280, 420)
    found = rotloss.scan(moments, {1: paint(harbour(), 140, 210), 2: doubled}, tile=192)
    assert_each_once(found, harbour())
    torch.testing.assert_close(found.scores, torch.full((15,), 0.8))


@pytest.mark.parametrize(("agnostic", "labels"), [(False, [7, 3]), (True, [7])])
def test_labels_are_kept_apart_unless_agnostic(agnostic, labels):
    found = torch.tensor([[5.0, 5, 4, 4, 0]] * 2), torch.tensor([0.5, 0.9]), torch.tensor([3, 7])
    assert rotloss.scan(lambda _: [found], torch.zeros(1, 9, 9), agnostic=agnostic).labels.tolist() == labels


def test_a_huge_image_is_read_a_batch_at_a_time_from_the_top():
    windows, read_by_then = [], []

    class Scene:
        shape = (2, 900, 2500)

        def __getitem__(self, window):
            windows.append((window[1].start, window[2].start))
            return np.broadcast_to(np.uint16(7), self.shape)[window]

    def detector(tiles):
        read_by_then.append(len(windows))
        assert (tiles.shape[1:], tiles.dtype) == ((2, 1024, 1024), torch.uint16)
        assert tiles.numpy().sum() == 2 * 1024 * (900 * 7 + 124 * 3)
        return [NOTHING] * len(tiles)

    assert rotloss.scan(detector, Scene(), tile=1024, views=2, fill=3).boxes.shape == (0, 5)
    assert (windows, read_by_then) == ([(0, 0), (0, 768), (0, 1476)], [1, 1, 2, 2, 3, 3])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("batch_size", [1, 5])
def test_neither_the_batch_nor_the_kind_of_image_matters(tmp_path, batch_size):
    image = paint(harbour(), 140, 210)
    np.save(tmp_path / "scene.npy", image.flip(2).numpy())
    mapped = np.load(tmp_path / "scene.npy", mmap_mode="r")[..., ::-1]
    expected = rotloss.scan(moments, image, tile=96)
    torch.testing.assert_close(rotloss.scan(moments, mapped, tile=96, batch_size=batch_size), expected, rtol=0, atol=0)


def test_the_detector_may_change_its_tiles_and_use_its_outputs_again():
    image, boxes, calls = torch.ones(1, 8, 8), torch.tensor([[0.0, 4, 1, 1, 0]]), []

    def detector(tiles):
        calls.append(tiles.sum().item())
        tiles.zero_()
        boxes[0, 0] = len(calls)
        return [(boxes, torch.ones(1), torch.zeros(1))]

    assert sorted(rotloss.scan(detector, image, views=2, batch_size=1).boxes[:, 0].tolist()) == [1, 6]
    assert (calls, image.sum()) == ([64, 64], 64)


def test_half_precision_boxes_keep_their_place_in_a_large_image():
    found = torch.tensor([[500.5, 4, 8, 8, 0]]).half(), torch.ones(1).half(), torch.zeros(1).half()
    boxes = rotloss.scan(lambda tiles: [found] * len(tiles), torch.zeros(1, 8, 5000), tile=1000, overlap=0).boxes
    assert boxes[:, 0].tolist() == [500.5, 1500.5, 2500.5, 3500.5, 4500.5]


@pytest.mark.parametrize("progress", [True, False])
def test_a_terminal_shows_the_progress(monkeypatch, progress):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr("rotloss.scanning.tqdm", lambda **options: tqdm(**options | {"delay": 0, "mininterval": 0}))
    rotloss.scan(moments, torch.zeros(1, 8, 20), tile=8, views=2, progress=progress)
    assert ("6/6" in sys.stderr.getvalue()) == progress


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"views": 3}, ValueError, "views must be 1, 2, 4 or 8"),
        ({"views": True}, TypeError, "views"),
        ({"tile": 0}, ValueError, "tile"),
        ({"tile": 64.0}, TypeError, "tile"),
        ({"overlap": 200}, ValueError, "overlap must be from 0 to 0.9"),
        ({"iou_threshold": 50}, ValueError, "iou_threshold"),
        ({"merge": "wbf"}, ValueError, "merge"),
        ({"batch_size": 0}, ValueError, "batch_size"),
        ({"image": "scene.tif"}, TypeError, "image must be a tensor"),
        ({"image": np.zeros((64, 64, 3))}, ValueError, "move its channels to the front"),
        ({"image": torch.zeros(1, 3, 64, 64)}, ValueError, r"\(C, H, W\)"),
        ({"image": torch.zeros(3, 0, 64)}, ValueError, "no size of 0"),
        ({"image": {}}, ValueError, "at least one scale"),
        ({"image": {math.nan: torch.zeros(3, 9, 9)}}, ValueError, "a scale"),
        ({"image": np.broadcast_to(0, (1, 10**6, 10**6)), "tile": 8}, ValueError, "over 4,194,304 tiles"),
    ],
)
def test_bad_options_are_refused_before_any_work(options, error, message):
    with pytest.raises(error, match=message):
        partial(rotloss.scan, pytest.fail, image=torch.zeros(3, 64, 64))(**options)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (NOTHING, "one .* for each tile"),
        ([NOTHING, NOTHING], "one .* for each tile"),
        ([NOTHING[:2]], "one .* for each tile"),
        ([dict(zip("abc", NOTHING, strict=True))], "dict"),
        ([(torch.ones(2, 4), torch.ones(2), torch.ones(2))], "boxes must have shape"),
        ([(torch.ones(2, 5), torch.ones(3), torch.ones(2))], "scores must have shape"),
    ],
)
def test_a_wrong_output_is_named(output, message):
    with pytest.raises(ValueError, match=message):
        rotloss.scan(lambda _: output, torch.zeros(3, 9, 9))


@pytest.mark.parametrize(("height", "width"), [(8, 5), (5, 8)])
def test_a_small_image_is_extended_with_the_fill(height, width):
    seen = []
    rotloss.scan(lambda tiles: seen.append(tiles) or [NOTHING], torch.ones(1, height, width), tile=8, fill=7)
    expected = torch.full((1, 1, 8, 8), 7.0)
    expected[..., :height, :width] = 1
    assert torch.equal(seen[0], expected)
