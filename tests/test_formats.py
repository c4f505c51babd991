"""Box formats against torchvision and OpenCV themselves."""

import itertools
import math

import numpy as np
import pytest
import torch
from cases import with_gradients
from torch.testing import assert_close

from benchmarks import scenes
from rotloss import box_convert, box_iou, normalize_boxes
from rotloss.formats import CONVENTIONS, FORMATS

BOXES = scenes.scattered(200).double() * torch.tensor([1, 1, 1, 2, 1.99])


@pytest.mark.parametrize(("first", "second"), list(itertools.product(FORMATS, repeat=2)))
def test_round_trips(real_device, first, second):
    boxes = BOXES.view(2, 100, 5).to(real_device)
    converted = box_convert(box_convert(boxes, "rotloss", first), first, second)
    assert_close(box_convert(converted, second, "rotloss"), boxes)
    assert box_convert(box_convert(boxes[:, :0], "rotloss", first), first, second).shape[:2] == (2, 0)


def test_torchvision():
    convert = pytest.importorskip("torchvision.ops").box_convert
    centred = box_convert(BOXES, "rotloss", "torchvision_cxcywhr")
    assert_close(convert(centred, "cxcywhr", "xywhr"), box_convert(BOXES, "rotloss", "torchvision_xywhr"))
    corners = convert(centred, "cxcywhr", "xyxyxyxy")
    assert_close(corners, box_convert(BOXES, "rotloss", "corners").flatten(-2))
    assert_close(box_convert(corners, "corners", "detectron2"), centred)


def test_opencv():
    cv2 = pytest.importorskip("cv2")
    points = [cv2.boxPoints(((x, y), (w, h), a)) for x, y, w, h, a in box_convert(BOXES, "rotloss", "opencv").tolist()]
    expected = box_convert(BOXES, "rotloss", "corners").roll(1, -2)
    assert_close(torch.from_numpy(np.stack(points)).double(), expected, atol=1e-3, rtol=0)

    quads = torch.rand(300, 4, 2, generator=torch.Generator().manual_seed(0)) * 100
    areas = torch.tensor([math.prod(cv2.minAreaRect(quad)[1]) for quad in quads.numpy()])
    assert_close(box_convert(quads, "corners", "rotloss")[:, 2:4].prod(-1), areas, atol=1e-2, rtol=1e-4)


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_any_quadrilateral_in_any_order(order):
    shapely = pytest.importorskip("shapely")
    quads = torch.randint(6, (100, 4, 2), generator=torch.Generator().manual_seed(0)).double()  # some degenerate
    boxes = box_convert(quads[:, order], "corners", "rotloss")
    points = shapely.multipoints(quads.numpy())
    assert_close(boxes[:, 2] * boxes[:, 3], torch.from_numpy(shapely.area(shapely.oriented_envelope(points))))
    around = shapely.convex_hull(shapely.multipoints(box_convert(boxes, "rotloss", "corners").numpy()))
    assert shapely.covers(shapely.buffer(around, 1e-6), points).all()


def test_corners_are_differentiable_and_keep_nan():
    quads = torch.tensor([[0, 0, 9, 1, 8, 4.5, 1, 3], [0, 0, 0, 0, 0, 0, 0, 0], [0, 0, 1, 0, 1, math.nan, 0, 1]])
    assert torch.autograd.gradcheck(lambda x: box_convert(x, "corners", "rotloss"), quads[0].double().requires_grad_())
    boxes = box_convert(quads.requires_grad_(), "corners", "rotloss")
    assert boxes[2, :4].isnan().all()
    assert torch.autograd.grad(boxes[:2].sum(), quads)[0][:2].isfinite().all()


@pytest.mark.parametrize(("convention", "low", "high"), [("le90", -2, 2), ("le135", -1, 3), ("oc", -2, 0)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_conventions(real_device, convention, low, high, dtype):
    boxes = (BOXES * torch.tensor([1, 1, -1, 1, 3])).to(real_device, dtype)
    edges = torch.arange(-12, 13, dtype=dtype) * math.pi / 4
    boxes[:75, 4] = torch.cat([edges, edges.nextafter(edges - 1), edges.nextafter(edges + 1)])
    boxes[75:95, 4] = torch.logspace(1, 20, 20)
    normal = normalize_boxes(boxes, convention)
    assert box_iou(normal, boxes, aligned=True).min() > 0.9999
    assert ((normal[:, 4] >= low * math.pi / 4) & (normal[:, 4] < high * math.pi / 4)).all()
    assert (normal[:, 2:4] > 0).all()
    assert convention == "oc" or (normal[:, 2] >= normal[:, 3]).all()
    assert torch.equal(normalize_boxes(normal, convention), normal)


def test_bad_input():
    with pytest.raises(ValueError, match=r"in_fmt must be one of .* got 'xywh'"):
        box_convert(BOXES, "xywh", "rotloss")
    with pytest.raises(ValueError, match=r"out_fmt must be one of .* got 'torchvision'"):
        box_convert(BOXES, "rotloss", "torchvision")
    with pytest.raises(ValueError, match=r"\(\.\.\., 4\) for \(left, top, right, bottom\), got \(200, 5\)"):
        box_convert(BOXES, "xyxy", "rotloss")
    with pytest.raises(ValueError, match=r"\(\.\.\., 4, 2\) or \(\.\.\., 8\)"):
        box_convert(BOXES, "corners", "rotloss")
    with pytest.raises(ValueError, match="convention must be one of"):
        normalize_boxes(BOXES, "r360")


def test_the_upright_box_around(real_device):
    box = torch.tensor([[10, 20, 4, -2, math.pi / 6]], device=real_device)
    x, y = 2 * math.cos(math.pi / 6) + 0.5, 1 + math.cos(math.pi / 6)
    assert_close(box_convert(box, "rotloss", "xyxy"), box.new_tensor([[10 - x, 20 - y, 10 + x, 20 + y]]))
    kite = box.new_tensor([0, 1, 3, 0, 9, 1, 3, 2])
    assert box_convert(kite, "corners", "xyxy").tolist() == [0, 0, 9, 2]


def test_upright_boxes_and_ultralytics_name():
    upright = torch.tensor([[1, 2, 7, 4]])
    assert box_convert(upright, "xyxy", "rotloss").tolist() == [[4, 3, 6, 2, 0]]
    assert box_convert(upright, "xyxy", "corners").tolist() == [[[1, 2], [7, 2], [7, 4], [1, 4]]]
    assert box_convert(upright, "xyxy", "xyxy").tolist() == upright.tolist()
    assert torch.equal(box_convert(BOXES, "xywhr", "rotloss"), BOXES)
    carried = pytest.importorskip("torchvision.tv_tensors").BoundingBoxes(upright, format="XYXY", canvas_size=(9, 9))
    assert box_convert(carried, "xyxy", "rotloss").tolist() == [[4, 3, 6, 2, 0]]


CONVERTERS = {
    **{
        f"{first} to {second}": (first, lambda x, first=first, second=second: box_convert(x, first, second))
        for first, second in itertools.permutations(("rotloss", "corners", "torchvision_xywhr", "xyxy"), 2)
    },
    **{name: ("rotloss", lambda x, name=name: normalize_boxes(x, name)) for name in CONVENTIONS},
}


@pytest.mark.parametrize(("in_fmt", "convert"), CONVERTERS.values(), ids=CONVERTERS)
@pytest.mark.parametrize("bad", [math.nan, math.inf])
@pytest.mark.parametrize("wrap", [lambda f: f, torch.vmap], ids=["plain", "vmap"])
def test_a_row_that_is_not_finite_spoils_only_a_gradient_that_it_is_given(in_fmt, convert, bad, wrap):
    clean = box_convert(BOXES[:4], "rotloss", in_fmt).flatten(1)
    padded = clean.clone()
    padded[2], padded[3, -1] = bad, bad
    used = with_gradients(lambda x: wrap(convert)(x)[:2], padded)
    assert_close(used, with_gradients(lambda x: convert(x)[:2], clean))
    assert torch.equal(used[0], convert(clean)[:2])
    value, gradient = with_gradients(wrap(convert), padded)
    assert value[2:].isnan().all() and gradient[2:].isnan().all() and gradient[:2].isfinite().all()
    assert not convert(padded)[2:].flatten(1).isfinite().all(1).any()


def test_torchvisions_key_points_are_corners():
    tv_tensors = pytest.importorskip("torchvision.tv_tensors")
    points = tv_tensors.KeyPoints([[[0.0, 0], [2, 0], [2, 8], [0, 8]]], canvas_size=(9, 9))
    box = box_convert(points, "corners", "rotloss")
    assert type(box) is torch.Tensor and box.tolist() == [[1, 4, 2, 8, 0]]
    with pytest.raises(TypeError, match="must be a BoundingBoxes"):
        box_convert(points, "torchvision", "rotloss")


def test_a_format_is_copied_to_itself_exactly():
    assert torch.equal(box_convert(BOXES, "torchvision_xywhr", "torchvision_xywhr"), BOXES)
    kite = torch.tensor([[0.0, 1], [3, 0], [9, 1], [3, 2]])
    assert torch.equal(box_convert(kite, "corners", "torchvision_xyxyxyxy"), kite.flatten())


def test_the_angle_follows_a_first_edge_that_points_left():
    box = box_convert(torch.tensor([4.0, 0, 0, 0, 0, -2, 4, -2]), "corners", "rotloss")
    assert_close(box, torch.tensor([2, -1, 4, 2, math.pi]))


def test_without_gradients_a_nan_stays_in_the_numbers_that_depend_on_it():
    box = torch.tensor([math.nan, 1, 4, 2, 0])
    with torch.no_grad():
        untracked = box_convert(box.clone().requires_grad_(), "rotloss", "opencv")
    assert_close([untracked, box_convert(box, "rotloss", "opencv")], [box, box], equal_nan=True)


def test_torchvisions_boxes_go_by_the_format_that_they_carry():
    class Lookalike(torch.Tensor):
        format = "a name of its own"

    make = pytest.importorskip("torchvision.tv_tensors").BoundingBoxes
    carried = make([[4.0, 3, 6, 2, 0]], format="CXCYWHR", canvas_size=(9, 9))
    for in_fmt in ("torchvision", "torchvision_cxcywhr"):
        assert box_convert(carried, in_fmt, "xyxy").tolist() == [[1, 2, 7, 4]]
    with pytest.raises(ValueError, match="in_fmt must be 'torchvision' or 'torchvision_cxcywhr'"):
        box_convert(carried, "xywhr", "rotloss")
    with pytest.raises(TypeError, match="got torchvision's BoundingBoxes"):
        box_iou(carried, carried)
    assert box_iou(*BOXES[:1].expand(2, 1, 5).as_subclass(Lookalike)) == 1
