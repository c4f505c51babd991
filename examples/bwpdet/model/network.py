"""The BWP-Det network (sections 3.1 and 3.2 of the paper) and its CenterNet baseline."""

import math
from typing import cast

import timm
import torch
import torch.nn.functional as F
from bwpdet.config import BACKBONES, Config
from bwpdet.model.coding import ANGLE_CHANNELS
from timm.models import FeatureListNet
from torch import Tensor, nn

_PYRAMID = ((3, 1), (5, 4), (7, 8), (9, 16))  # kernel sizes and groups, as in PyConv
_PRIOR = 0.01  # the heat map's starting value


def _block(inputs: int, outputs: int, kernel: int, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _upsample(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2.0, mode="bilinear")


class WeightedMultiScaleConv(nn.Module):
    """WmConv (equations 1 to 4): attention features for the heat-map branch and the box branch."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        share = channels // len(_PYRAMID)
        self.reduce = _block(inputs, channels, 1)
        self.scales = nn.ModuleList(_block(channels, share, kernel, groups) for kernel, groups in _PYRAMID)
        self.describe = nn.Sequential(nn.Linear(channels, channels // 4), nn.ReLU(inplace=True))
        self.weigh = nn.Linear(channels // 4, channels)  # the four scales' linear layers, side by side
        self.outputs = nn.ModuleList(_block(channels, channels, 1) for _ in range(2))

    def forward(self, features: Tensor) -> list[Tensor]:
        reduced = self.reduce(features)
        pyramid = torch.cat([scale(reduced) for scale in self.scales], dim=1)
        logits = self.weigh(self.describe(pyramid.mean(dim=(2, 3))))
        weights = logits.unflatten(1, (len(_PYRAMID), -1)).softmax(dim=2).flatten(1)
        weighted = pyramid * weights[:, :, None, None].to(pyramid.dtype)
        return [output(weighted) for output in self.outputs]


class DoubleBranchNeck(nn.Module):
    """Interactive double-branch up-sampling, from C3 and C4 to the two heads' features at stride 4."""

    def __init__(self, c3: int, c4: int, *, attention: bool) -> None:
        super().__init__()
        self.channels = c3 // 2
        self.top = _block(c4, c3, 3)
        self.lateral = _block(c3, c3, 1)
        self.fuse = _block(c3, c3, 3)
        self.decouple = nn.ModuleList(_block(c3, self.channels, 3) for _ in range(2))
        self.attention = WeightedMultiScaleConv(c3, self.channels) if attention else None

    def forward(self, c3: Tensor, c4: Tensor) -> tuple[Tensor, Tensor]:
        fused = self.fuse(_upsample(self.top(c4)) + self.lateral(c3))
        heat, box = (decouple(fused) for decouple in self.decouple)
        if self.attention is not None:
            heat_attention, box_attention = self.attention(fused)
            heat, box = heat + heat_attention, box + box_attention
        return _upsample(heat), _upsample(box + heat)  # up-sampling is linear, so P2-1 can be added before it


class CenterNetNeck(nn.Module):
    """The baseline: three transposed convolutions from C5 to features that both heads share."""

    channels = 256

    def __init__(self, c5: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs in (c5, self.channels, self.channels):
            self.layers.append(nn.ConvTranspose2d(inputs, self.channels, 4, stride=2, padding=1, bias=False))
            self.layers.extend([nn.BatchNorm2d(self.channels), nn.ReLU(inplace=True)])

    def forward(self, c5: Tensor) -> tuple[Tensor, Tensor]:
        features = self.layers(c5)
        return features, features


class Head(nn.Module):
    """A 3 x 3 and a 1 x 1 convolution. The last runs in float32: bfloat16 would tie scores and coarsen sizes."""

    def __init__(self, inputs: int, bias: list[float]) -> None:
        super().__init__()
        hidden = min(inputs // 2, 64)
        self.hidden = _block(inputs, hidden, 3)
        self.output = nn.Linear(hidden, len(bias))
        self.output.bias = nn.Parameter(torch.tensor(bias))

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.hidden(features).permute(0, 2, 3, 1)
        with torch.autocast(features.device.type, enabled=False):
            output: Tensor = self.output(hidden.float())
        return output


class Network(nn.Module):
    """Maps `(B, H, W, 3)` uint8 RGB images to heat-map logits and box codes, both `(B, H/4, W/4, channels)`."""

    mean: Tensor
    std: Tensor

    def __init__(self, config: Config, classes: int, *, download: bool = False) -> None:
        super().__init__()
        baseline, attention = config.neck == "centernet", config.neck == "idb-wmconv"
        self.backbone = timm.create_model(
            BACKBONES[config.backbone],
            pretrained=download,
            features_only=True,
            out_indices=(4,) if baseline else (2, 3),
        )
        widths = cast(FeatureListNet, self.backbone).feature_info.channels()
        self.neck = CenterNetNeck(*widths) if baseline else DoubleBranchNeck(*widths, attention=attention)
        self.heat_head = Head(self.neck.channels, [math.log(_PRIOR / (1 - _PRIOR))] * classes)
        self.box_head = Head(self.neck.channels, [0.5, 0.5, 1.0, 1.0] + [0.0] * ANGLE_CHANNELS[config.angle])
        self.register_buffer("mean", 255 * torch.tensor(timm.data.IMAGENET_DEFAULT_MEAN))
        self.register_buffer("std", 255 * torch.tensor(timm.data.IMAGENET_DEFAULT_STD))
        self.frozen = [self.backbone.get_submodule(name) for name in ("conv1", "bn1", "layer1") if config.freeze_stem]
        for module in self.frozen:
            module.requires_grad_(False)
        self.to(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> "Network":
        """Frozen layers keep their batch statistics too."""
        super().train(mode)
        for module in self.frozen:
            module.eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pixels = ((images - self.mean) / self.std).permute(0, 3, 1, 2)
        heat, box = self.neck(*self.backbone(pixels))
        return self.heat_head(heat), self.box_head(box)
