"""Which runs the study consists of."""

from benchmarks.loss_study.runs import Arm, Run

DATA = ("squares", "hrsc", "nwpu")
SEEDS = (1, 2, 3)
BASELINES = {"yolo": Arm("stock"), "yolo-whole": Arm("stock"), "yolo26n": Arm("stock"), "bwp": Arm("jiou-concentric")}
DEFAULT, RUNNER_UP = Arm("default"), Arm("default+squared-target")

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
    "yolo26n": [
        BASELINES["yolo26n"],
        *(Arm(loss, True) for loss in ("diou", "kld", "diou+kld", "diou+squared-target")),
        Arm("diou", True, gain=3.0),
    ],
    "bwp": [BASELINES["bwp"], *map(Arm, ("smooth_l1", *_CANDIDATES))],
}
# Data sets and epochs. "yolo" and "bwp" fine-tune a base; the other two hosts have their loss from the first step on.
_SHORT = {"yolo": (DATA, 2), "yolo26n": (("squares",), 8), "bwp": (DATA, 2)}
_CONFIRM = {"yolo": (DATA, 4), "yolo-whole": (("hrsc", "nwpu"), 16), "yolo26n": (("squares",), 8), "bwp": (DATA, 3)}


def base(host: str, data: str) -> Run:
    """The model that all of a host's runs on a data set start from. No candidate has a part in it."""
    return Run("base", host, data, _BASES[host], seed=0, epochs=4 if data == "squares" else 16)


def runs() -> list[Run]:
    """Bases, then one short run of each arm, then longer runs of the defaults that it chose, with fresh seeds."""
    return [
        *(base(host, data) for host in _BASES for data in DATA),
        *(
            Run("screen", host, data, arm, 0, epochs)
            for host, (sets, epochs) in _SHORT.items()
            for arm in _SCREEN[host]
            for data in sets
        ),
        *(
            Run("confirm", host, data, arm, seed, epochs)
            for host, (sets, epochs) in _CONFIRM.items()
            for data in sets
            for seed in SEEDS
            for arm in (BASELINES[host], DEFAULT, *[RUNNER_UP] * (host in ("yolo", "yolo26n")))
        ),
    ]
