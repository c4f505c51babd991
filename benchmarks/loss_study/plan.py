"""Which runs the study consists of."""

from loss_study.runs import Arm, Run

DATA = ("squares", "hrsc", "nwpu")
SEEDS = (1, 2, 3)
BASELINES = {"yolo": Arm("stock"), "yolo26n": Arm("stock"), "bwp": Arm("jiou-concentric")}

_BASES = {"yolo": Arm("stock"), "bwp": Arm("smooth_l1")}
_CANDIDATES = ("jiou-log", "jiou-linear", "iou", "diou", "giou", "kld")
_SCREEN = {
    "yolo": [
        BASELINES["yolo"],
        *(Arm(loss, exact) for exact in (True, False) for loss in _CANDIDATES),
        Arm("iou", True, gain=3.0),
        Arm("diou+kld", True),
        Arm("diou+squared-target", True),
    ],
    "bwp": [BASELINES["bwp"], *map(Arm, ("smooth_l1", *_CANDIDATES))],
}
_CONFIRM = {"yolo": (DATA, 4), "yolo26n": (("squares",), 8), "bwp": (DATA, 3)}  # data sets and epochs


def base(host: str, data: str) -> Run:
    """The model that all of a host's runs on a data set start from. No candidate has a part in it."""
    return Run("base", host, data, _BASES[host], seed=0, epochs=4 if data == "squares" else 16)


def runs() -> list[Run]:
    """Bases, then one short run of each arm, then longer runs of the defaults that it chose, with fresh seeds."""
    return [
        *(base(host, data) for host in _BASES for data in DATA),
        *(Run("screen", host, data, arm, 0, 2) for host, arms in _SCREEN.items() for arm in arms for data in DATA),
        *(
            Run("confirm", host, data, arm, seed, epochs)
            for host, (sets, epochs) in _CONFIRM.items()
            for data in sets
            for seed in SEEDS
            for arm in (BASELINES[host], Arm("default"))
        ),
    ]
