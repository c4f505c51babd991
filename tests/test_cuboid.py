"""3D boxes. They also take the shared tests of the losses, and the property tests."""

import json
import math
from pathlib import Path

import pytest
import torch
from cases import with_gradients
from torch.testing import assert_close

import rotloss
from benchmarks import scenes
from rotloss import cuboid

PAIRS = json.loads((Path(__file__).parent / "data/cuboid_pairs.json").read_text())


def results(lib, a, b):
    """IoU and the GIoU and DIoU losses, for each pair."""
    losses = lib.cuboid.giou_loss(a, b, reduction="none"), lib.cuboid.diou_loss(a, b, reduction="none")
    return torch.stack([lib.cuboid.box_iou(a, b, aligned=True), *losses], -1)


def test_pairs_from_bug_reports(lib, backend):
    a, b = (torch.tensor([pair[key] for pair in PAIRS], dtype=torch.float64, device=backend) for key in "ab")
    expected = a.new_tensor([[pair["iou"], pair["giou_loss"], pair["diou_loss"]] for pair in PAIRS])
    assert_close(results(lib, a, b), expected, atol=1e-8, rtol=0)
    assert_close(lib.cuboid.box_iou(a, b).diagonal(), expected[:, 0], atol=1e-8, rtol=0)


@pytest.mark.parametrize("name", ["iou_loss", "giou_loss", "diou_loss"])
def test_shared_faces_get_the_symmetric_subgradient(lib, device, name):
    pred, target = torch.tensor([[1, 0, -1, 4, 2, 2, 0], [0, 0, 0, 4, 2, 4, 0]], dtype=torch.float64, device=device)
    function, step = getattr(lib.cuboid, name), 1e-7 * torch.eye(7, dtype=torch.float64, device=device)
    above, below = (function(pred + d, target, reduction="none") for d in (step, -step))
    assert_close(with_gradients(function, pred, target)[1], (above - below) / 2e-7, atol=1e-6, rtol=0)


def test_a_box_scores_exactly_one_against_itself(backend):
    boxes = scenes.raised(scenes.scattered(100, 1e5, max_aspect=1000)).to(backend)
    assert (cuboid.box_iou(boxes, boxes).diagonal() == 1).all()


@pytest.mark.parametrize("mode", ["iou", "iof"])
def test_pairwise_and_its_gradients(backend, mode):
    a, b = (scenes.raised(scenes.scattered(2 * n, 200, n), n).view(2, n, 7).to(backend).double() for n in (17, 40))
    b[..., 2] *= 8
    assert_close(*(with_gradients(lib.cuboid.box_iou, a, b, mode=mode) for lib in (rotloss, rotloss.reference)))


def test_iof_is_the_share_of_the_first(lib):
    small, large = torch.tensor([[[0, 0, 2, 1, 1, 2, 0.3]], [[0, 0, 0, 4, 4, 4, 0]]])
    assert lib.cuboid.box_iou(small, large, mode="iof").item() == pytest.approx(0.5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nms(backend, dtype):
    flat, scores = (x.to(backend, dtype) for x in scenes.detections(400))
    boxes, labels = scenes.raised(flat), torch.arange(400, device=backend) % 2
    boxes[::3, 2] += 50
    boxes[5, 2], boxes[6, 5], boxes[7, 5] = math.nan, math.inf, 0
    for given_labels in (None, labels):
        kept = cuboid.nms(boxes, scores, 0.3, given_labels)
        assert torch.equal(kept, rotloss.reference.cuboid.nms(boxes, scores, 0.3, given_labels))
        assert len(kept) > len(rotloss.nms(cuboid.footprint(boxes), scores, 0.3, given_labels))


@pytest.mark.parametrize(("axis", "height"), [(0, 2), (1, 2), (2, 2), (2, 1e-3)])
def test_nms_of_a_long_row_along_each_axis(axis, height):
    """Only neighbours overlap. A search that overlooked one axis would take minutes."""
    count = 200_000
    boxes = torch.tensor([0, 0, 0, 2, 2, height, 0], dtype=torch.float64).repeat(count, 1)
    places = torch.arange(count)
    boxes[:, axis] = (places - count // 2) * boxes[:, 3 + axis] * 0.6
    shuffled = torch.randperm(count, generator=torch.Generator().manual_seed(0))
    kept = shuffled[cuboid.nms(boxes[shuffled], shuffled % 2, 0.2)]
    assert torch.equal(kept.sort().values, places[1::2])


def test_footprint_and_modules():
    pred, target = (scenes.raised(x) for x in scenes.pairs(4))
    assert torch.equal(cuboid.footprint(pred), scenes.pairs(4)[0])
    assert_close(cuboid.IoULoss(mode="log", loss_weight=2)(pred, target), 2 * cuboid.iou_loss(pred, target, mode="log"))
    assert cuboid.GIoULoss()(pred, target) == cuboid.giou_loss(pred, target)
    assert cuboid.DIoULoss(reduction="sum")(pred, target) == cuboid.diou_loss(pred, target, reduction="sum")


def test_the_wrong_width_points_to_the_other_namespace(lib):
    for module, width, hint in ((lib, 7, "go to rotloss.cuboid"), (lib.cuboid, 5, "go to rotloss itself")):
        boxes = torch.ones(3, width)
        for call in (module.box_iou, module.giou_loss, lambda a, b, module=module: module.nms(a, b[:, 0], 0.5)):
            with pytest.raises(ValueError, match=hint):
                call(boxes, boxes)
