"""Families of box pairs on which polygon clipping tends to fail. Twelve numbers in [0, 1] choose a member."""

import math
from collections.abc import Sequence

FAMILIES = (
    "overlapping", "identical", "half turn", "swapped sides", "touching", "collinear", "nearly parallel", "nested",
    "shared corner", "integer grid", "squares", "many turns", "tiny", "huge", "mixed scales", "far centres",
    "zero size",
)  # fmt: skip
PARAMETERS = 12


def pair(family: str, u: Sequence[float], max_aspect: float = 20) -> tuple[list[float], list[float]]:
    """No side ratio exceeds ``max_aspect``, except where a side is 0."""
    size = {"tiny": 1e-5 * max_aspect * 100 ** u[0], "huge": 1e5 / 10 ** u[0]}.get(family, 10 * 50 ** u[0])
    centre = 1e6 if family == "far centres" else 0.0
    x, y, angle = centre + 4 * size * u[1], centre - 4 * size * u[2], (2 * u[3] - 1) * math.pi
    w, h = size, size if family == "squares" else size / max_aspect ** u[4]
    shrink = 0.3 + 0.7 * u[5]
    w2, h2 = w * shrink, min(h, max(h * (0.3 + 0.7 * u[6]), w / max_aspect))
    along, across, turn = (u[7] - 0.5) * w, (u[8] - 0.5) * h, (2 * u[9] - 1) ** 3 * math.pi

    match family:
        case "identical" | "half turn":
            along, across, w2, h2, turn = 0, 0, w, h, math.pi * (family == "half turn")
        case "swapped sides":
            along, across, w2, h2, turn = 0, 0, h, w, math.pi / 2
        case "touching":
            across, turn = (h + h2) / 2, 0
        case "collinear":
            h2, across, turn = h, 0, 0
        case "nearly parallel":
            h2, across, turn = h, 0, (u[9] - 0.5) * 10 ** (-2 - 8 * u[10])
        case "nested":
            along, across, turn = (u[7] - 0.5) * (w - w2), (u[8] - 0.5) * (h - h2), 0
        case "shared corner":
            along, across, turn = (w - w2) / 2, (h - h2) / 2, 0
        case "integer grid":
            k = [float(round(4 * v)) for v in u]
            return [k[0], k[1], 1 + k[2], 1 + k[3], k[4] * math.pi / 4], [
                *k[5:7],
                1 + k[7],
                1 + k[8],
                k[9] * math.pi / 4,
            ]
        case "squares":
            h2 = w2
        case "many turns":
            turn += 2 * math.pi * round(10 ** (7 * u[10])) * (1 if u[11] < 0.5 else -1)
        case "mixed scales":
            w2, h2 = w2 * 10 ** (-7 * u[10]), h2 * 10 ** (-7 * u[10])
        case "zero size":
            w2, h2 = w2 * (u[10] > 0.5), h2 * (u[10] < 0.25)

    cos, sin = math.cos(angle), math.sin(angle)
    first = [x, y, w, h, angle]
    second = [x + along * cos - across * sin, y + along * sin + across * cos, w2, h2, angle + turn]
    return (first, second) if u[11] < 0.5 else (second, first)
