"""The losses. If in doubt, use :func:`diou_loss`. All take these arguments:

- ``pred``, ``target``: ``(..., 5)`` boxes ``(cx, cy, w, h, radians)`` whose leading dimensions broadcast. So every loss
  is also a matrix, ``diou_loss(a[:, None], b[None], reduction="none")``, which needs no memory beyond its output.
- ``weight``: ``(...)``, or ``(..., 5)`` to be averaged. A pair of weight 0 adds nothing, whatever it holds.
- ``reduction``: ``"none"`` for one value to a pair, ``"sum"``, or ``"mean"``, which divides by the number of pairs.
- ``avg_factor``: A number or a tensor for ``"mean"`` to divide by instead. 0 counts as 1. ``"sum"`` refuses it.
"""

from torch import Tensor

from . import _formulas
from ._ops.loss import evaluate

__all__ = [
    "diou_loss",
    "giou_loss",
    "gwd_loss",
    "iou_loss",
    "jiou_loss",
    "kfiou_loss",
    "kld_loss",
    "probiou_loss",
    "smooth_l1_loss",
]


def jiou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    n: int | None = None,
    center_weight: float = 1.0,
    mode: str = "log",
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """``-ln J`` for the IoU ``J`` of the boxes' inscribed ellipses laid on one centre, with a centre term.

    The loss is ``hypot(-ln J, center_weight * 4/pi * d)``, where ``d`` is the distance between the centres in units
    of the boxes' mean ellipse.

    Paper: BWP-Det, https://arxiv.org/abs/2303.11694

    Args:
        n: Sum over this many directions, as the paper does with 720; at most 2^24. None takes the limit in
            closed form.
        center_weight: 0 gives the paper's loss, which ignores the centres.
        mode: ``"linear"`` gives ``1 - exp(-loss)``, which is ``1 - jiou``: in [0, 1], with a gradient that fades with
            distance where the logarithm's grows.
    """
    return evaluate(_formulas.jiou(n, center_weight, mode), pred, target, weight, reduction, avg_factor)


def gwd_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    fun: str = "log1p",
    tau: float = 0.0,
    alpha: float = 1.0,
    sqrt: bool = True,
    normalize: bool = True,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """Gaussian Wasserstein distance between the boxes, with the defaults of MMRotate's ``GDLoss``.

    Paper: Yang et al., ICML 2021, https://arxiv.org/abs/2101.11952

    Args:
        fun: ``"log1p"``, ``"sqrt"`` or ``"none"``; applied to the distance to give ``f``.
        tau: 0 returns ``f``; 1 or more returns ``1 - 1/(tau + f)``.
        alpha: Weight of the shape's distance against the centre's.
        sqrt: Use the distance instead of its square.
        normalize: Divide by the boxes' size. The paper's own form has this and ``sqrt`` off.
    """
    formula = _formulas.formula("gwd", fun=fun, tau=tau, alpha=alpha, sqrt=sqrt, normalize=normalize)
    return evaluate(formula, pred, target, weight, reduction, avg_factor)


def kld_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    fun: str = "log1p",
    tau: float = 0.0,
    alpha: float = 1.0,
    sqrt: bool = True,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """Kullback-Leibler divergence of the target's Gaussian from the prediction's.

    Paper: Yang et al., NeurIPS 2021, https://arxiv.org/abs/2106.01883

    Args:
        fun: As in :func:`gwd_loss`.
        tau: As in :func:`gwd_loss`.
        alpha: Above 0. The centre term is divided by its square.
        sqrt: Use the divergence's square root.
    """
    formula = _formulas.formula("kld", fun=fun, tau=tau, alpha=alpha, sqrt=sqrt)
    return evaluate(formula, pred, target, weight, reduction, avg_factor)


def probiou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """``1 - ProbIoU``: the Hellinger distance of the boxes' Gaussians, in [0, 1].

    Paper: Llerena et al., 2021, https://arxiv.org/abs/2106.06072
    """
    return evaluate(_formulas.formula("probiou"), pred, target, weight, reduction, avg_factor)


def kfiou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    fun: str = "none",
    beta: float = 1 / 9,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """A loss on the KFIoU ``K``, plus SmoothL1 on the centres. ``K`` is at most 1/3, so a match does not give 0.

    Paper: Yang et al., ICLR 2023, https://arxiv.org/abs/2201.12558

    Args:
        fun: ``"none"`` for ``1 - K``, ``"ln"`` for ``-ln K`` or ``"exp"`` for ``exp(1 - K) - 1``.
        beta: Where the centre term turns from quadratic to linear, in the boxes' units.
    """
    formula = _formulas.formula("kfiou", fun=fun, beta=beta)
    return evaluate(formula, pred, target, weight, reduction, avg_factor)


def iou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    mode: str = "linear",
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """A loss on the exact IoU of the rectangles. Disjoint boxes get no gradient.

    Paper: Zhou et al., 2019, https://arxiv.org/abs/1908.03851

    Args:
        mode: ``"linear"`` for ``1 - IoU``, ``"square"`` for ``1 - IoU ** 2`` or ``"log"`` for ``-ln max(IoU, 1e-6)``.
    """
    formula = _formulas.formula("iou", mode=mode)
    return evaluate(formula, pred, target, weight, reduction, avg_factor)


def giou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """``1 - IoU`` plus the empty share of the boxes' convex hull, in [0, 2].

    Paper, for upright boxes: Rezatofighi et al., CVPR 2019, https://arxiv.org/abs/1902.09630
    """
    return evaluate(_formulas.formula("giou"), pred, target, weight, reduction, avg_factor)


def diou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """``1 - IoU`` plus the squared ratio of the centres' distance to the farthest corners', in [0, 2].

    Paper, for upright boxes: Zheng et al., AAAI 2020, https://arxiv.org/abs/1911.08287
    """
    return evaluate(_formulas.formula("diou"), pred, target, weight, reduction, avg_factor)


def smooth_l1_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    beta: float = 1.0,
    angle_period: float | None = None,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """SmoothL1 summed over the five numbers as they are, so it serves encoded offsets as well as boxes.

    A ``(..., 5)`` weight applies to each number.

    Paper: Girshick, ICCV 2015, https://arxiv.org/abs/1504.08083

    Args:
        beta: Where the loss turns from quadratic to linear. 0 gives L1.
        angle_period: Wraps the angle difference to within half of this first; ``math.pi`` suits boxes.
    """
    formula = _formulas.formula("smooth_l1", beta=beta, angle_period=angle_period)
    return evaluate(formula, pred, target, weight, reduction, avg_factor)
