import pytest
import torch

import rotloss

structures = pytest.importorskip("detectron2.structures", reason="needs Detectron2")
layers = pytest.importorskip("detectron2.layers", reason="needs Detectron2")


def random_boxes(seed):
    low, span = torch.tensor([[0, 0, 10, 10, -180], [100, 100, 50, 50, 360]])
    return structures.RotatedBoxes(low + span * torch.rand(200, 5, generator=torch.Generator().manual_seed(seed)))


def ours(boxes):
    return rotloss.box_convert(boxes.tensor, "detectron2", "rotloss")


def test_round_trip():
    boxes = random_boxes(0)
    back = structures.RotatedBoxes(rotloss.box_convert(ours(boxes), "rotloss", "detectron2"))
    torch.testing.assert_close(back.tensor, boxes.tensor)


def test_iou_and_its_loss_are_detectron2s():
    a, b = random_boxes(0), random_boxes(1)
    expected = structures.pairwise_iou_rotated(a, b)
    assert (expected > 0.1).sum() > 1000
    torch.testing.assert_close(rotloss.box_iou(ours(a), ours(b)), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(rotloss.iou_loss(ours(a), ours(b)), 1 - expected.diag().mean())


def test_nms_keeps_what_detectron2_keeps():
    boxes, scores = random_boxes(0), torch.rand(200, generator=torch.Generator().manual_seed(2))
    labels = torch.arange(200) % 3
    expected = layers.batched_nms_rotated(boxes.tensor, scores, labels, 0.3)
    assert len(expected) < 150
    assert rotloss.nms(ours(boxes), scores, 0.3, labels).tolist() == expected.tolist()
