"""Each function of a pair of boxes as its paper states it, with matrices and polygons. It uses nothing of rotloss."""

import math

import numpy as np
import shapely


def rotation(angle):
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def gaussian(box):
    turn = rotation(box[4])
    return box[:2], turn @ np.diag(box[2:4] ** 2 / 4) @ turn.T


def matrix_root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return vectors @ np.diag(np.sqrt(values)) @ vectors.T


def huber(x, beta):
    return sum(abs(d) - beta / 2 if abs(d) >= beta else d * d / (2 * beta) for d in x)


def from_distance(squared, fun, tau, sqrt):
    f = {"log1p": math.log1p, "sqrt": math.sqrt, "none": float}[fun](math.sqrt(squared) if sqrt else squared)
    return 1 - 1 / (tau + f) if tau else f


def gwd_loss(a, b, fun="log1p", tau=0.0, alpha=1.0, sqrt=True, normalize=True):
    (m1, s1), (m2, s2) = gaussian(a), gaussian(b)
    shape = np.trace(s1 + s2 - 2 * matrix_root(matrix_root(s1) @ s2 @ matrix_root(s1)))
    squared = (m1 - m2) @ (m1 - m2) + alpha**2 * shape
    return from_distance(squared / (4 * np.linalg.det(s1 @ s2) ** 0.25) if normalize else squared, fun, tau, sqrt)


def kld_loss(a, b, fun="log1p", tau=0.0, alpha=1.0, sqrt=True):
    (m1, s1), (m2, s2) = gaussian(a), gaussian(b)
    inverse = np.linalg.inv(s1)
    shape = np.trace(inverse @ s2) - math.log(np.linalg.det(inverse @ s2)) - 2
    return from_distance(((m1 - m2) @ inverse @ (m1 - m2) / alpha**2 + shape) / 2, fun, tau, sqrt)


def probiou_loss(a, b):
    (m1, s1), (m2, s2) = ((m, s / 3) for m, s in map(gaussian, (a, b)))  # the variance of a uniform box is w^2 / 12
    mean = (s1 + s2) / 2
    shape = math.log(np.linalg.det(mean) / math.sqrt(np.linalg.det(s1 @ s2))) / 2
    return math.sqrt(1 - math.exp(-((m1 - m2) @ np.linalg.inv(mean) @ (m1 - m2) / 8 + shape)))


def kfiou_loss(a, b, fun="none", beta=1 / 9):
    (m1, s1), (m2, s2) = gaussian(a), gaussian(b)
    v1, v2, shared = (4 * math.sqrt(np.linalg.det(s)) for s in (s1, s2, s1 - s1 @ np.linalg.inv(s1 + s2) @ s1))
    k = shared / (v1 + v2 - shared)
    return huber(m1 - m2, beta) + {"none": 1 - k, "ln": -math.log(k), "exp": math.expm1(1 - k)}[fun]


def smooth_l1_loss(a, b, beta=1.0, angle_period=None):
    return huber([*(a - b)[:4], math.remainder(a[4] - b[4], angle_period or math.inf)], beta)


def polar_radii(box, n=720):
    theta = 2 * math.pi * np.arange(n) / n
    directions = np.stack([np.cos(theta), np.sin(theta)])
    return (directions * (np.linalg.inv(gaussian(box)[1]) @ directions)).sum(0) ** -0.5


def jiou_loss(a, b, n=None, center_weight=1.0, mode="log"):
    squares = np.stack([polar_radii(box, n or 20_000) ** 2 for box in (a, b)])
    (m1, s1), (m2, s2) = gaussian(a), gaussian(b)
    distance = math.sqrt((m1 - m2) @ np.linalg.inv((s1 + s2) / 2) @ (m1 - m2))
    loss = math.hypot(math.log(squares.min(0).sum() / squares.max(0).sum()), center_weight * 4 / math.pi * distance)
    return 1 - math.exp(-loss) if mode == "linear" else loss


def jiou(a, b, n=None, center_weight=1.0):
    return math.exp(-jiou_loss(a, b, n, center_weight))


class Solid:
    """A cuboid. A rectangle is one with a height of 1, except that its corners lie in a plane."""

    def __init__(self, box):
        x, y, z, w, h, height, angle = box if len(box) == 7 else (*box[:2], 0, *box[2:4], 1, box[4])
        outline = np.array([[-w, -h], [w, -h], [w, h], [-w, h]]) / 2 @ rotation(angle).T + (x, y)
        self.footprint, self.bottom, self.top = shapely.Polygon(outline), z - height / 2, z + height / 2
        self.centre, self.volume = np.array([x, y, z]), w * h * height
        levels = (self.bottom, self.top) if len(box) == 7 else (0,)
        self.corners = np.array([[*corner, level] for corner in outline for level in levels])

    def shared(self, other):
        height = max(min(self.top, other.top) - max(self.bottom, other.bottom), 0)
        return self.footprint.intersection(other.footprint).area * height


def box_iou(a, b, mode="iou"):
    a, b = Solid(a), Solid(b)
    return a.shared(b) / (a.volume if mode == "iof" else a.volume + b.volume - a.shared(b))


def iou_loss(a, b, mode="linear"):
    iou = box_iou(a, b)
    return {"linear": 1 - iou, "square": 1 - iou**2, "log": -math.log(max(iou, 1e-6))}[mode]


def giou_loss(a, b):
    p, t = Solid(a), Solid(b)
    hull = p.footprint.union(t.footprint).convex_hull.area * (max(p.top, t.top) - min(p.bottom, t.bottom))
    return 1 - box_iou(a, b) + (hull - (p.volume + t.volume - p.shared(t))) / hull


def diou_loss(a, b):
    p, t = Solid(a), Solid(b)
    corners = np.concatenate([p.corners, t.corners])
    return 1 - box_iou(a, b) + ((p.centre - t.centre) ** 2).sum() / ((corners[:, None] - corners) ** 2).sum(-1).max()
