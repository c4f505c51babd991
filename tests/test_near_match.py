"""Gradients at and near a match, where a square root or a division can turn rounding noise into a spike."""

import math

import pytest
import torch
from cases import EVERY_VARIANT, each, pairs, with_gradients

# A fourth root has no bounded slope, and SmoothL1 is not about geometry.
BOUNDED = [case for case in EVERY_VARIANT if case[1].get("fun") != "sqrt" and case[0] != "smooth_l1_loss"]


def spellings(boxes):
    """The same rectangles: turned by halves, by quarters with their sides swapped, and with negative sides."""
    for quarters in range(-2, 6):
        x, y, w, h, angle = boxes.unbind(-1)
        sides = (h, w) if quarters % 2 else (w, h)
        yield torch.stack([x, y, sides[0] * (-1 if quarters == 4 else 1), sides[1], angle + quarters * math.pi / 2], -1)


@each(BOUNDED)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("aspect", [1.00001, 1.01, 8])
def test_the_gradient_is_bounded_in_every_spelling(loss, lib, device, dtype, aspect):
    exact = pairs(400, device, dtype, max_aspect=aspect)[1]
    noise = torch.randn(400, 5, generator=torch.Generator().manual_seed(0)).to(exact)
    noise *= torch.finfo(dtype).eps * torch.logspace(-1, 4, 400).to(exact)[:, None]
    noise[::2, :2], noise[::3, 2:4], noise[::5, 4], noise[::4] = 0, 0, 0, 0
    near = exact + noise * torch.cat([exact[:, 2:4], exact[:, 2:4], torch.ones_like(exact[:, :1])], -1)
    pred, target = torch.cat([loss.lift(x) for x in spellings(near)]), loss.lift(exact).repeat(8, 1)
    for first, second in ((pred, target), (target, pred)):
        for gradient in with_gradients(loss(lib), first, second, reduction="sum")[1:]:
            # A change of a share of the shortest side, or of that angle over the aspect ratio, is a change of the
            # overlap by a few times that share.
            lever = torch.cat([target[:, loss.sides].amin(-1, keepdim=True)] * (loss.width - 1), -1)
            centres = 2 if loss.name == "kfiou_loss" else 0  # its centre term is in the boxes' units
            assert (gradient[:, :-1] * lever)[:, centres:].abs().max() < 6
            assert gradient[:, -1].abs().max() < 2 * aspect
