"""The losses, computed by their twins."""

from torch import Tensor

from .. import _formulas
from .._ops.loss import evaluate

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
    """:func:`rotloss.jiou_loss` in plain PyTorch."""
    return evaluate(_formulas.jiou(n, center_weight, mode), pred, target, weight, reduction, avg_factor, by_twin=True)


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
    """:func:`rotloss.gwd_loss` in plain PyTorch."""
    formula = _formulas.formula("gwd", fun=fun, tau=tau, alpha=alpha, sqrt=sqrt, normalize=normalize)
    return evaluate(formula, pred, target, weight, reduction, avg_factor, by_twin=True)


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
    """:func:`rotloss.kld_loss` in plain PyTorch."""
    formula = _formulas.formula("kld", fun=fun, tau=tau, alpha=alpha, sqrt=sqrt)
    return evaluate(formula, pred, target, weight, reduction, avg_factor, by_twin=True)


def probiou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """:func:`rotloss.probiou_loss` in plain PyTorch."""
    return evaluate(_formulas.formula("probiou"), pred, target, weight, reduction, avg_factor, by_twin=True)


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
    """:func:`rotloss.kfiou_loss` in plain PyTorch."""
    formula = _formulas.formula("kfiou", fun=fun, beta=beta)
    return evaluate(formula, pred, target, weight, reduction, avg_factor, by_twin=True)


def iou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    mode: str = "linear",
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """:func:`rotloss.iou_loss` in plain PyTorch."""
    formula = _formulas.formula("iou", mode=mode)
    return evaluate(formula, pred, target, weight, reduction, avg_factor, by_twin=True)


def giou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """:func:`rotloss.giou_loss` in plain PyTorch."""
    return evaluate(_formulas.formula("giou"), pred, target, weight, reduction, avg_factor, by_twin=True)


def diou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """:func:`rotloss.diou_loss` in plain PyTorch."""
    return evaluate(_formulas.formula("diou"), pred, target, weight, reduction, avg_factor, by_twin=True)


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
    """:func:`rotloss.smooth_l1_loss` in plain PyTorch."""
    formula = _formulas.formula("smooth_l1", beta=beta, angle_period=angle_period)
    return evaluate(formula, pred, target, weight, reduction, avg_factor, by_twin=True)
