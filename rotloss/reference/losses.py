"""The losses' signatures. rows.py leads from each name to its formula."""

from torch import Tensor

from .. import _options
from .rows import evaluate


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
    """The twin of :func:`rotloss.jiou_loss`."""
    return evaluate(_options.jiou(n, center_weight, mode), pred, target, weight, reduction, avg_factor)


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
    """The twin of :func:`rotloss.gwd_loss`."""
    return evaluate(_options.gwd(fun, tau, alpha, sqrt, normalize), pred, target, weight, reduction, avg_factor)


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
    """The twin of :func:`rotloss.kld_loss`."""
    return evaluate(_options.kld(fun, tau, alpha, sqrt), pred, target, weight, reduction, avg_factor)


def probiou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """The twin of :func:`rotloss.probiou_loss`."""
    return evaluate(("probiou", ()), pred, target, weight, reduction, avg_factor)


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
    """The twin of :func:`rotloss.kfiou_loss`."""
    return evaluate(_options.kfiou(fun, beta), pred, target, weight, reduction, avg_factor)


def iou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    mode: str = "linear",
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """The twin of :func:`rotloss.iou_loss`."""
    return evaluate(_options.iou(mode), pred, target, weight, reduction, avg_factor)


def giou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """The twin of :func:`rotloss.giou_loss`."""
    return evaluate(("giou", ()), pred, target, weight, reduction, avg_factor)


def diou_loss(
    pred: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    avg_factor: float | Tensor | None = None,
) -> Tensor:
    """The twin of :func:`rotloss.diou_loss`."""
    return evaluate(("diou", ()), pred, target, weight, reduction, avg_factor)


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
    """The twin of :func:`rotloss.smooth_l1_loss`."""
    return evaluate(_options.smooth_l1(beta, angle_period), pred, target, weight, reduction, avg_factor)
