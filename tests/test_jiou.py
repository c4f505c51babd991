"""JIoU and the polar discretizer against polygons."""

import math

import pytest
import torch
from cases import pairs, with_gradients
from torch.testing import assert_close

import rotloss
from benchmarks import families, oracle


@pytest.mark.parametrize("n", [1, 2, 3, 4, 15, 16, 17, 18, 23, 25, 48, 50, 720, 721, 4100])
def test_the_sum_is_the_papers_equation_11(lib, backend, n):
    pred, target = pairs(9, backend, torch.float64)

    def paper(p, t):
        p, t = lib.polar_radii(p, n) ** 2, lib.polar_radii(t, n) ** 2
        return -(p.minimum(t).sum(-1) / p.maximum(t).sum(-1)).log()

    actual = with_gradients(lib.jiou_loss, pred, target, n=n, center_weight=0, reduction="none")
    assert_close(actual, with_gradients(paper, pred, target))


def test_a_long_sum_stays_accurate_in_float32(device):
    pred, target = pairs(4, device)
    assert_close(rotloss.jiou(pred, target, n=2_000_001), rotloss.jiou(pred, target), atol=2e-5, rtol=0)


def test_with_centres_apart_it_tracks_rectangle_iou(device):
    pred, target = pairs(1000, device, torch.float64)
    exact, scores = (
        pred.new_tensor(list(map(oracle.exact_iou, pred.tolist(), target.tolist()))),
        rotloss.jiou(pred, target),
    )
    assert (scores - exact).abs().mean() < 0.04
    assert torch.corrcoef(torch.stack([scores, exact]))[0, 1] > 0.97
    assert_close(scores, (-rotloss.jiou_loss(pred, target, reduction="none")).exp())


@pytest.mark.parametrize(("aspect", "tolerance"), [(20, 2e-5), (1000, 1e-3)])
@pytest.mark.parametrize("n", [None, 720])
def test_float32_accuracy_and_range(backend, aspect, tolerance, n):
    draws = torch.rand(200, families.PARAMETERS, generator=torch.Generator().manual_seed(0)).tolist()
    boxes = torch.tensor([families.pair(name, u, aspect) for name in families.FAMILIES for u in draws], device=backend)
    single = rotloss.jiou(*boxes.unbind(1), n=n)
    assert_close(single.double(), rotloss.reference.jiou(*boxes.double().unbind(1), n=n), atol=tolerance, rtol=0)
    assert 0 <= single.min() <= single.max() <= 1


@pytest.mark.parametrize("n", [None, 36])
def test_the_linear_mode_is_one_less_the_score_and_its_gradient_fades(lib, device, n):
    pred, target = pairs(300, device)
    pred[:, 0] += torch.logspace(-2, 4, 300, device=device)
    pred[0, 3] = 0
    value, grad, _ = with_gradients(lib.jiou_loss, pred, target, n=n, mode="linear", reduction="none")
    assert_close(value, 1 - lib.jiou(pred, target, n=n))
    assert value[0] == 1
    assert grad.abs().max() < 3
    assert with_gradients(lib.jiou_loss, pred, target, n=n, reduction="none")[1].abs().max() > 100


def test_an_empty_box_scores_zero(lib, device):
    boxes = torch.tensor([[0, 0, 0, 0, 0], [0, 0, 4, 0, 1], [0, 0, 4, 2, 1.0]], device=device)
    assert lib.jiou(boxes[:, None], boxes).tolist() == [[0, 0, 0], [0, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize("n", [1, 7, 16, 33, 720, 3001])
def test_polar_radii_are_equation_9(lib, backend, n):
    def paper(boxes):
        _, _, w, h, angle = boxes[..., None].unbind(-2)
        theta = torch.arange(n, device=backend, dtype=torch.float64) * 2 * math.pi / n - angle
        return (w * h).abs() / 2 / torch.hypot(h * theta.cos(), w * theta.sin())

    boxes = pairs(60, backend)[0].view(4, 15, 5)
    boxes[0, :, 2] *= -1
    k = torch.linspace(-1, 2, n, device=backend)
    expected = with_gradients(lambda b: paper(b) * k, boxes.double())
    assert_close(with_gradients(lambda b: lib.polar_radii(b, n) * k, boxes.double()), expected)
    assert_close(lib.polar_radii(boxes, n), paper(boxes.double()).float(), atol=0, rtol=2e-6)


def test_polar_radii_on_odd_input(lib, device):
    boxes = torch.tensor([[0, 0, 0, 0, 0], [0, 0, 4, 0, 0], [math.inf, 0, 4, 2, 0], [0, 0, 4, 2, 0]], device=device)
    radii, grad = with_gradients(lib.polar_radii, boxes.half(), n=4)
    expected = [[0, 0, 0, 0], [2, 0, 2, 0], [math.nan] * 4, [2, 1, 2, 1]]
    assert_close(radii, boxes.new_tensor(expected), equal_nan=True)
    assert grad[2].isnan().all()
    assert grad[[0, 1, 3]].isfinite().all()
    assert (with_gradients(lambda b: lib.polar_radii(b, 4)[3], boxes)[1][2] == 0).all()
    assert lib.polar_radii(boxes[:0]).shape == (0, 720)
    with pytest.raises(ValueError, match="n must be from 1"):
        lib.polar_radii(boxes, 0)
