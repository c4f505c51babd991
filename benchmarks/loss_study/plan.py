"""Which runs the study consists of."""

from loss_study.runs import Arm, Run

DATA = ("squares", "hrsc", "nwpu")
HOSTS = ("yolo", "bwp")
SEEDS = (1, 2, 3)
BASELINES = {"yolo": Arm("stock"), "bwp": Arm("jiou-concentric")}

_CANDIDATES = ("jiou-log", "jiou-linear", "iou", "diou", "giou", "kld")
_BASE = {"yolo": Arm("stock"), "bwp": Arm("smooth_l1")}
_SCREEN = {
    "yolo": [BASELINES["yolo"], *(Arm(loss, exact) for exact in (True, False) for loss in _CANDIDATES)],
    "bwp": [BASELINES["bwp"], *map(Arm, ("smooth_l1", *_CANDIDATES))],
}
_CONFIRM: dict[str, list[Arm]] = {"yolo": [], "bwp": []}
_CONFIRM_EPOCHS = {"yolo": 6, "bwp": 4}


def base(host: str, data: str) -> Run:
    """The model that all of a host's runs on a data set start from. No loss under study has a part in it."""
    return Run("base", host, data, _BASE[host], seed=0, epochs=4 if data == "squares" else 16)


def runs() -> list[Run]:
    """Bases, then one short run of each arm, then longer runs of the best with fresh seeds."""
    return [
        *(base(host, data) for host in HOSTS for data in DATA),
        *(Run("screen", host, data, arm, 0, 2) for host in HOSTS for arm in _SCREEN[host] for data in DATA),
        *(
            Run("confirm", host, data, arm, seed, _CONFIRM_EPOCHS[host])
            for host in HOSTS
            for seed in SEEDS
            for data in DATA
            for arm in _CONFIRM[host]
        ),
    ]
