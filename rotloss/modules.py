"""The losses as modules. Each takes its function's options, which are attributes and may be changed between calls.

They are called as MMDetection's are: ``forward(pred, target, weight=None, avg_factor=None, reduction_override=None)``.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from . import _options, _reduction, losses

__all__ = [
    "DIoULoss",
    "GIoULoss",
    "GWDLoss",
    "IoULoss",
    "JIoULoss",
    "KFIoULoss",
    "KLDLoss",
    "ProbIoULoss",
    "SmoothL1Loss",
]


class _Loss(nn.Module):
    """A subclass names its function, and passes on its options."""

    _function: ClassVar[Callable[..., Tensor]]
    _width: ClassVar[int] = 5

    def __init__(self, reduction: str, loss_weight: float, **options: Any) -> None:
        super().__init__()
        _options.choice("reduction", reduction, _reduction.REDUCTIONS)
        nothing = torch.empty(0, self._width, device="cpu")
        type(self)._function(nothing, nothing, **options)  # checks the options
        self.reduction = reduction
        self.loss_weight = _options.number("loss_weight", loss_weight)
        self._option_names = tuple(options)
        for name, value in options.items():
            setattr(self, name, value)

    def forward(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | Tensor | None = None,
        reduction_override: str | None = None,
    ) -> Tensor:
        options = {name: getattr(self, name) for name in self._option_names}
        reduction = self.reduction if reduction_override is None else reduction_override
        loss = type(self)._function(pred, target, weight, reduction=reduction, avg_factor=avg_factor, **options)
        return loss if self.loss_weight == 1 else loss * self.loss_weight

    def extra_repr(self) -> str:
        names = (*self._option_names, "reduction", "loss_weight")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


class JIoULoss(_Loss):
    """``loss_weight`` times :func:`rotloss.jiou_loss`."""

    _function = staticmethod(losses.jiou_loss)

    def __init__(
        self,
        *,
        n: int | None = None,
        center_weight: float = 1.0,
        mode: str = "log",
        reduction: str = "mean",
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__(reduction, loss_weight, n=n, center_weight=center_weight, mode=mode)


class GWDLoss(_Loss):
    """``loss_weight`` times :func:`rotloss.gwd_loss`."""

    _function = staticmethod(losses.gwd_loss)

    def __init__(
        self,
        *,
        fun: str = "log1p",
        tau: float = 0.0,
        alpha: float = 1.0,
        sqrt: bool = True,
        normalize: bool = True,
        reduction: str = "mean",
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__(reduction, loss_weight, fun=fun, tau=tau, alpha=alpha, sqrt=sqrt, normalize=normalize)


class KLDLoss(_Loss):
    """``loss_weight`` times :func:`rotloss.kld_loss`."""

    _function = staticmethod(losses.kld_loss)

    def __init__(
        self,
        *,
        fun: str = "log1p",
        tau: float = 0.0,
        alpha: float = 1.0,
        sqrt: bool = True,
        reduction: str = "mean",
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__(reduction, loss_weight, fun=fun, tau=tau, alpha=alpha, sqrt=sqrt)


class ProbIoULoss(_Loss):
    """``loss_weight`` times :func:`rotloss.probiou_loss`."""

    _function = staticmethod(losses.probiou_loss)

    def __init__(self, *, reduction: str = "mean", loss_weight: float = 1.0) -> None:
        super().__init__(reduction, loss_weight)


class KFIoULoss(_Loss):
    """``loss_weight`` times :func:`rotloss.kfiou_loss`."""

    _function = staticmethod(losses.kfiou_loss)

    def __init__(
        self, *, fun: str = "none", beta: float = 1 / 9, reduction: str = "mean", loss_weight: float = 1.0
    ) -> None:
        super().__init__(reduction, loss_weight, fun=fun, beta=beta)


class IoULoss(_Loss):
    """``loss_weight`` times :func:`rotloss.iou_loss`."""

    _function = staticmethod(losses.iou_loss)

    def __init__(self, *, mode: str = "linear", reduction: str = "mean", loss_weight: float = 1.0) -> None:
        super().__init__(reduction, loss_weight, mode=mode)


class GIoULoss(_Loss):
    """``loss_weight`` times :func:`rotloss.giou_loss`."""

    _function = staticmethod(losses.giou_loss)

    def __init__(self, *, reduction: str = "mean", loss_weight: float = 1.0) -> None:
        super().__init__(reduction, loss_weight)


class DIoULoss(_Loss):
    """``loss_weight`` times :func:`rotloss.diou_loss`."""

    _function = staticmethod(losses.diou_loss)

    def __init__(self, *, reduction: str = "mean", loss_weight: float = 1.0) -> None:
        super().__init__(reduction, loss_weight)


class SmoothL1Loss(_Loss):
    """``loss_weight`` times :func:`rotloss.smooth_l1_loss`."""

    _function = staticmethod(losses.smooth_l1_loss)

    def __init__(
        self, *, beta: float = 1.0, angle_period: float | None = None, reduction: str = "mean", loss_weight: float = 1.0
    ) -> None:
        super().__init__(reduction, loss_weight, beta=beta, angle_period=angle_period)
