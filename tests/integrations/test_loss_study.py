import math
from pathlib import Path

import numpy as np
import pytest
import torch
from bwpdet.data.dataset import read_split
from bwpdet.data.synthetic import write_scene
from bwpdet.imagery.read import read_image
from bwpdet.types import Labels, Objects

from benchmarks.loss_study import data, plan, results
from benchmarks.loss_study.execute import execute
from benchmarks.loss_study.runs import Arm, Run
from benchmarks.loss_study.score import score
from benchmarks.loss_study.tables import tables


def test_the_manual_shows_the_published_scores():
    pages = Path(__file__).parents[2] / "docs/choosing-a-loss.md", results.PUBLISHED.with_name("README.md")
    published = results.read(results.PUBLISHED)
    assert published.keys() <= set(plan.runs())
    for table in tables(published).values():
        assert sum(table in page.read_text(encoding="utf-8") for page in pages) == 1


def test_differences_are_paired_by_seed_and_wait_for_all_seeds():
    runs = [run for run in plan.runs() if (run.stage, run.host, run.data) == ("confirm", "yolo", "hrsc")]
    values = {run: run.seed * (0.1 if run.arm.loss == "stock" else 0.11) for run in runs}
    scores = {run: dict.fromkeys(("map50", "map75", "map"), value) for run, value in values.items()}
    assert "| Ultralytics, fine-tuned | HRSC |" + 3 * " 20.0 → 22.0 |" + " +2.0 ± 1.0 |" in "".join(
        tables(scores).values()
    )
    del scores[runs[0]]
    assert "| Ultralytics, fine-tuned | HRSC |" not in "".join(tables(scores).values())


def test_the_score_sees_the_angle_of_a_square(tmp_path):
    labels = Labels.from_rows([([10, 10, 50, 10, 50, 50, 10, 50], "b", False)])
    write_scene(tmp_path, "0", np.zeros((64, 64, 3), np.uint8), labels)
    turned = Objects(torch.tensor([[30, 30, 40, 40, math.pi / 4]]), torch.ones(1), torch.ones(1))  # IoU 0.707
    assert score(lambda _: turned, ["a", "b"], tmp_path) == {"map50": 1, "map75": 0, "map": 0.5}


def test_splits_share_no_scene_and_labels_stay_on_their_objects(tmp_path, monkeypatch):
    monkeypatch.setattr(data, "CROPS", 16)
    for index in range(12):
        image = np.full((400, 600, 3), index, np.uint8)  # the ground names the scene
        image[100:150, 400:500] = 255
        labels = Labels.from_rows([([400, 100, 500, 100, 500, 150, 400, 150], "ship", False)])
        write_scene(tmp_path / "nwpu", str(index), image, labels)
    data.prepare("nwpu", tmp_path, tmp_path / "out")
    grounds = []
    for split in ("train", "dev", "test"):
        scenes = read_split(tmp_path / "out/dota" / split).scenes
        grounds += {read_image(scene.image).min() for scene in scenes}
        for scene in scenes:
            points = np.argwhere(read_image(scene.image)[..., 0] == 255)[:, ::-1]
            (corners,) = scene.labels.corners
            np.testing.assert_allclose([corners.min(0), corners.max(0)], [points.min(0), points.max(0) + 1])
    assert sorted(grounds) == list(range(12))


@pytest.mark.slow
def test_a_study_goes_on_where_it_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(data, "CROPS", 16)
    run, scores = Run("screen", "yolo26n", "squares", Arm("default"), seed=0, epochs=1), tmp_path / "scores.jsonl"
    (tmp_path / "runs" / f"{run.name}.draft" / "killed").mkdir(parents=True)
    for _ in range(2):
        execute([run], tmp_path, tmp_path, scores)
    assert len(scores.read_text().splitlines()) == 1
    assert results.read(scores)[run].keys() == {"map50", "map75", "map", "cpu_seconds"}
    assert {path.name for path in (tmp_path / "runs" / run.name).iterdir()} == {
        "args.yaml",
        "results.csv",
        "rotloss.txt",
        "weights",
    }
