from pathlib import Path

import numpy as np
import pytest
import torch
from bwpdet.data.synthetic import write_scene
from bwpdet.imagery.read import read_image
from bwpdet.train.checkpoint import Checkpoint
from bwpdet.types import Labels, Objects
from ultralytics.nn.tasks import OBBModel

import rotloss
from benchmarks.detector_study import bwp, data, paper, plan, results, yolo
from benchmarks.detector_study.bootstrap import Estimate, estimate, resample, resampled_map
from benchmarks.detector_study.crowds import NOISES, Noise, is_crowded, make_candidates, merge_candidates
from benchmarks.detector_study.execute import execute
from benchmarks.detector_study.models import FUSION, NMS, SHARPER, TURNS
from benchmarks.detector_study.results import Row
from benchmarks.detector_study.score import score
from benchmarks.detector_study.sharpening import sharpened
from benchmarks.detector_study.tables import tables
from benchmarks.detector_study.workshop import Workshop
from rotloss.integrations.hotcoco import mean_average_precision

DOCS = Path(__file__).parents[2] / "docs"


def moored(gap, count=6):
    """Ships of 100 x 20, side by side."""
    boxes = torch.tensor([[100, 50 + index * (20 + gap), 100, 20, 0.0] for index in range(count)])
    return Objects(boxes, torch.ones(count), torch.zeros(count, dtype=torch.long))


def random_images(count):
    """Objects of three classes, and detections with misses, duplicates and wrong classes. One image has neither."""
    generator = torch.Generator().manual_seed(0)
    truth, found = [], []
    for size in [0, *torch.randint(1, 7, (count - 1,), generator=generator).tolist()]:
        boxes = torch.rand(size, 5, generator=generator) * torch.tensor([60, 60, 20, 20, 3]) + torch.tensor(
            [0, 0, 20, 20, 0]
        )
        classes = torch.randint(3, (size,), generator=generator)
        truth.append(Objects(boxes, torch.ones(size), classes))
        rows = torch.randint(max(size, 1), (2 * size,), generator=generator)
        errors = torch.randn(len(rows), 5, generator=generator) * torch.tensor([2, 2, 2, 2, 0.05])
        wrong = torch.rand(len(rows), generator=generator) < 0.2
        found.append(
            Objects(boxes[rows] + errors, torch.rand(len(rows), generator=generator), (classes[rows] + wrong) % 3)
        )
    return found, truth


def test_the_manual_shows_the_published_scores():
    published = results.read(results.PUBLISHED)
    assert {name for name, _ in published} >= {subject.name for subject in plan.SUBJECTS}
    assert {name for name, _ in published} <= {subject.name for subject in [*plan.SUBJECTS, *paper.SUBJECTS]}
    pages = DOCS / "fusion.md", results.PUBLISHED.with_name("README.md")
    for table in tables(published).values():
        assert sum(table in page.read_text(encoding="utf-8") for page in pages) == 1


def test_a_resample_scores_as_hotcoco_does_on_the_images_that_it_drew():
    found, truth = random_images(8)
    counts = np.vstack([resample(8)[:6], np.eye(8)[[1]]])  # the last lacks a class
    for row, value in zip(counts, resampled_map(found, truth, counts), strict=True):
        drawn = np.repeat(np.arange(8), row.astype(int))
        labels = [(truth[image].boxes, truth[image].classes) for image in drawn]
        assert value == pytest.approx(mean_average_precision(labels, [found[image] for image in drawn], 3)["AP"])


def test_intervals_are_paired():
    found, truth = random_images(12)
    row = score("model", "test", {NMS: found, FUSION: found, TURNS: truth}, truth, 3)
    assert row.gains["fuse1 over nms1"] == (0, 0, 0)
    gain = row.gains["fuse4 over nms1"]
    assert 0 < gain.low < gain.value < gain.high
    assert gain.value == pytest.approx(1 - row.scores["nms1"]["AP"], abs=1e-4)
    assert estimate(np.array([7, *range(1001)])) == (7, 25, 975)


def test_the_ablation_is_paired_by_seed_and_waits_for_all_seeds():
    scores = {}
    for seed in paper.SEEDS:
        for loss, value in zip(("none", "paper"), (0.1 * seed, 0.11 * seed), strict=True):
            name = paper.ablation(loss, seed).name
            scores[name, "test"] = Row(name, "test", 1, {"nms1": dict.fromkeys(("AP50", "AP75", "AP"), value)}, {}, {})
    assert "| The paper's |" + 3 * " 20.0 → 22.0 (+2.0 ± 1.0) |" in "".join(paper.tables(scores).values())
    del scores[name, "test"]
    assert "The paper's" not in "".join(paper.tables(scores).values())


def test_crowds_are_close_neighbours_of_one_class():
    assert is_crowded(moored(gap=8))
    assert not is_crowded(moored(gap=12))
    assert not is_crowded(moored(gap=8)._replace(classes=torch.arange(6)))


def test_strays_slide_towards_a_neighbour_and_can_show_harm():
    noise, truth = Noise("", "", shared=0.0, own=0.0, straying=0.5), moored(gap=2, count=2)
    candidates = make_candidates(truth, noise, torch.Generator().manual_seed(0))
    assert candidates.boxes[:, 1].min() == 50 < candidates.boxes[:10, 1].max() <= 61
    (suppressed,), (fused,), (sharper,) = (
        merge_candidates([truth], noise._replace(knows_overlap=True), method) for method in (NMS, FUSION, SHARPER[-1])
    )
    assert rotloss.box_iou(truth.boxes, suppressed.boxes).amax(dim=1).min() > 0.999
    assert rotloss.box_iou(truth.boxes, fused.boxes).max() < 0.99
    assert rotloss.box_iou(truth.boxes, sharper.boxes).sum() > rotloss.box_iou(truth.boxes, fused.boxes).sum()
    assert torch.equal(sharper.scores, fused.scores)


def test_sharper_weights_reach_scan_and_end_with_their_block():
    candidates = torch.tensor([[10, 10, 8, 8, 0.0], [11, 10, 8, 8, 0]]), torch.tensor([0.8, 0.4]), torch.zeros(2).long()
    with sharpened(2):
        boxes, scores, _ = rotloss.scan(lambda _: [candidates], torch.zeros(3, 32, 32))
    assert (boxes[0, 0].item(), scores.item()) == pytest.approx((10 + 1 / 5, 0.8))
    assert rotloss.fuse(*candidates[:2], 0.5).boxes[0, 0].item() == pytest.approx(10 + 1 / 3)


def test_no_image_is_both_trained_and_scored_on(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.loss_study.data.CROPS", 20)
    for index in range(20):
        labels = Labels.from_rows([([4, 4, 20, 4, 20, 12, 4, 12], "ship", False)])
        write_scene(tmp_path / "nwpu", str(index), np.full((32, 32, 3), index, np.uint8), labels)
    folder = Workshop(tmp_path, tmp_path / "work", torch.device("cpu")).data("nwpu")
    whole, part, yolo_part = (
        {path.stem for path in (folder / place).iterdir()}
        for place in ("whole/train/images", "part/train/images", "yolo/images/train")
    )
    dev, test = ({scene.name for scene in data.read_scenes(folder, split)} for split in ("dev", "test"))
    assert (len(part), len(dev), len(test)) == (14, 2, 4)
    assert yolo_part == part == whole - dev
    crops = (folder / "crops/dota/train/images").iterdir()
    assert {str(read_image(path)[0, 0, 0]) for path in crops} == part  # an image's name is its colour
    assert len(whole | test) == 20
    assert not any(model.trains_on_dev and "dev" in model.methods for model in [*plan.MODELS, *paper.SUBJECTS])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "host"), [("bwp-squares", bwp), ("yolo26-squares", yolo)])
def test_a_study_goes_on_where_it_stopped(name, host, tmp_path, monkeypatch):
    monkeypatch.setattr(data, "SQUARE_SCENES", 8)
    (model,) = (model for model in plan.MODELS if model.name == name)
    small = {"size": 64, "pretrained": False, "freeze_stem": False} if host is bwp else {"imgsz": 64}
    monkeypatch.setattr(yolo, "load_imagenet", lambda trainer: None)
    model = model._replace(settings={**model.settings, **small, "epochs": 1}, methods={"test": (NMS, TURNS)})
    workshop = Workshop(tmp_path, tmp_path, torch.device("cpu"))
    (tmp_path / "runs" / f"{name}.draft" / "killed").mkdir(parents=True)
    execute([model], workshop, tmp_path / "first.jsonl")
    monkeypatch.delattr(host, "train")
    monkeypatch.delattr(host, "load")
    for scores in ("first.jsonl", "second.jsonl"):
        execute([model], workshop, tmp_path / scores)
    assert (tmp_path / "first.jsonl").read_text() == (tmp_path / "second.jsonl").read_text()
    ((key, row),) = results.read(tmp_path / "first.jsonl").items()
    assert (key, row.images, list(row.scores)) == ((name, "test"), 2, ["nms1", "fuse4"])
    assert isinstance(row.gains["fuse4 over nms1"], Estimate)


@pytest.mark.slow
def test_a_stopped_training_of_bwp_det_keeps_its_epochs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(data, "SQUARE_SCENES", 8)
    settings = {"backbone": "resnet18", "pretrained": False, "size": 64, "scales": [1.0], "epochs": 2}
    model = paper.ablation("none", 1)._replace(data="squares", settings=settings)
    workshop, save = Workshop(tmp_path, tmp_path, torch.device("cpu")), Checkpoint.save

    def save_and_stop(checkpoint, path):
        save(checkpoint, path)
        if checkpoint.history:
            raise KeyboardInterrupt

    with monkeypatch.context() as stopping, pytest.raises(KeyboardInterrupt):
        stopping.setattr(Checkpoint, "save", save_and_stop)
        workshop.trained(model)
    assert len(Checkpoint.load(workshop.trained(model)).history) == 2
    assert "resuming after epoch 1 of 2" in capsys.readouterr().out


@pytest.mark.parametrize(
    "model", [model for model in plan.MODELS if model.host == "yolo"], ids=lambda model: model.name
)
def test_each_yolo_has_the_head_of_its_version(model):
    description = yolo.describe(model.settings["model"], stock_neck=model.settings["stock_neck"])
    head = OBBModel(description, nc=1, verbose=False).model[-1]
    expected = ("OBB26", 1, True) if model.name.startswith("yolo26") else ("OBB", 16, False)
    assert (type(head).__name__, head.reg_max, hasattr(head, "one2one_cv2")) == expected


def test_made_up_candidates_need_labels_only(tmp_path):
    (tmp_path / "dota/labelTxt").mkdir(parents=True)
    (tmp_path / "dota/labelTxt/P1.txt").write_text(
        "".join(f"0 {y} 90 {y} 90 {y + 20} 0 {y + 20} ship 0\n" for y in range(0, 500, 25))
    )
    execute(NOISES[:1], Workshop(tmp_path, tmp_path, torch.device("cpu")), tmp_path / "scores.jsonl")
    (row,) = results.read(tmp_path / "scores.jsonl").values()
    assert row.points(FUSION) > row.points(NMS) + 10  # independent errors average out
