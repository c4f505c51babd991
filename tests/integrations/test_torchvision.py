import pytest
import torch
from torchvision import ops, tv_tensors
from torchvision.transforms.v2 import functional as transforms

import rotloss
from rotloss.integrations.torchvision import from_torchvision, to_torchvision

each_format = pytest.mark.parametrize("fmt", ["CXCYWHR", "XYWHR", "XYXYXYXY"])


def random_boxes(fmt, seed=0, count=32):
    low, span = torch.tensor([[80, 80, 10, 10, -180], [40, 40, 50, 50, 360]], dtype=torch.float64)
    numbers = low + span * torch.rand(count, 5, generator=torch.Generator().manual_seed(seed))
    boxes = tv_tensors.BoundingBoxes(numbers, format="CXCYWHR", canvas_size=(200, 240), clamping_mode=None)
    return transforms.convert_bounding_box_format(boxes, new_format=fmt)


@each_format
def test_corners_are_torchvisions(fmt):
    corners = rotloss.box_convert(from_torchvision(random_boxes(fmt)), "rotloss", "corners")
    torch.testing.assert_close(corners, random_boxes("XYXYXYXY").view(-1, 4, 2))


@each_format
@pytest.mark.parametrize("count", [0, 1, 32])
def test_round_trip_keeps_numbers_and_metadata(fmt, count):
    boxes = random_boxes(fmt, count=count)
    ours = from_torchvision(boxes)
    back = to_torchvision(ours, like=boxes)
    assert type(ours) is torch.Tensor
    assert (back.format, back.canvas_size, back.clamping_mode) == (boxes.format, (200, 240), None)
    torch.testing.assert_close(back.data, boxes.data)


@each_format
def test_iou_is_torchvisions(fmt):
    expected = ops.box_iou(random_boxes("CXCYWHR", 0).float(), random_boxes("CXCYWHR", 1).float(), fmt="cxcywhr")
    iou = rotloss.box_iou(from_torchvision(random_boxes(fmt, 0)), from_torchvision(random_boxes(fmt, 1)))
    assert (expected > 0.1).sum() > 100
    torch.testing.assert_close(iou.float(), expected, atol=1e-4, rtol=0)


@each_format
def test_loss_survives_torchvisions_flip_and_rotation(fmt):
    pair = random_boxes(fmt, 0), random_boxes(fmt, 1)
    moved = [transforms.rotate(transforms.horizontal_flip(boxes), 25) for boxes in pair]
    before, after = (rotloss.giou_loss(*map(from_torchvision, each), reduction="none") for each in (pair, moved))
    torch.testing.assert_close(after, before)


@each_format
def test_gradient_reaches_torchvisions_numbers(fmt):
    like, target = random_boxes(fmt, 0, 3), from_torchvision(random_boxes(fmt, 1, 3))
    start = from_torchvision(like).requires_grad_()
    (expected,) = torch.autograd.grad(rotloss.jiou_loss(start, target), start)
    (through,) = torch.autograd.grad(rotloss.jiou_loss(from_torchvision(to_torchvision(start, like)), target), start)
    torch.testing.assert_close(through, expected)


def test_unrotated_boxes_are_refused():
    with pytest.raises(ValueError, match=r"rotated format.*got XYXY$"):
        from_torchvision(tv_tensors.BoundingBoxes([[0, 0, 4, 4]], format="XYXY", canvas_size=(8, 8)))


@each_format
def test_degrees_cannot_pass_for_radians(fmt):
    boxes, plain = random_boxes(fmt), torch.ones(32, 5)
    for call in (rotloss.iou_loss, rotloss.box_iou, lambda _, b: rotloss.nms(b, plain[:, 0], 0.5)):
        with pytest.raises(TypeError, match=r"BoundingBoxes; pass box_convert\("):
            call(plain, boxes)
    with pytest.raises(ValueError, match=f"in_fmt must be 'torchvision' or .* for {fmt} boxes, got 'opencv'"):
        rotloss.box_convert(boxes, "opencv", "rotloss")
    with pytest.raises(TypeError, match="must be a BoundingBoxes"):
        rotloss.box_convert(plain, "torchvision", "rotloss")
    with tv_tensors.set_return_type("TVTensor"):
        assert type(from_torchvision(boxes)) is torch.Tensor
