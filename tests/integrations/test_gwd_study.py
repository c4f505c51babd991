"""The parts of the GWD study that need no MMRotate. test_mmrotate.py trains its config."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from bwpdet.data.dataset import read_split
from bwpdet.data.synthetic import write_scene
from bwpdet.imagery.read import read_image
from bwpdet.types import Labels

import rotloss
from benchmarks.gwd_study import data, results
from benchmarks.gwd_study.score import score
from benchmarks.gwd_study.table import gain, table


def test_the_manual_shows_the_published_scores():
    page = (Path(__file__).parents[2] / "docs/papers.md").read_text(encoding="utf-8")
    published = results.read(results.PUBLISHED)
    assert published.keys() == set(results.RUNS)
    assert table(published) in page


@pytest.fixture
def prepared(tmp_path):
    """Made from one black scene with a white ship."""
    image = np.zeros((384, 512, 3), np.uint8)
    image[180:204, 200:300] = 255
    labels = Labels.from_rows([([200, 180, 300, 180, 300, 204, 200, 204], "ship", False)])
    write_scene(tmp_path / "source", "scene", image, labels)
    scenes = read_split(tmp_path / "source").scenes
    data.prepare(scenes, scenes * 2, tmp_path, crop_count=8)
    return tmp_path


@pytest.mark.parametrize("split", ["train", "test"])
def test_labels_stay_on_their_ships(prepared, split):
    for scene in read_split(prepared / split).scenes:
        (corners,) = scene.labels.corners
        pixels = read_image(scene.image)[..., 0].astype(float)
        near = cv2.dilate(cv2.fillPoly(np.zeros_like(pixels), [corners.astype(np.int32)], 1), np.ones((7, 7)))
        moments = cv2.moments(pixels * near / 255)
        assert moments["m00"] == pytest.approx(50 * 12, rel=0.01)
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
        np.testing.assert_allclose(centre, corners.mean(axis=0), atol=0.05)


def test_a_scene_is_resampled_with_both_its_views(prepared):
    """The ship is found in both views of the first scene, and in neither of the second."""
    corners = [torch.from_numpy(scene.labels.corners) for scene in read_split(prepared / "test").scenes]
    boxes = [rotloss.box_convert(c, "corners", "rotloss") for c in corners[:2]] + [torch.zeros(0, 5)] * 2
    scores = score(
        [(b, torch.zeros(len(b), dtype=torch.int64), torch.ones(len(b))) for b in boxes], prepared / "test", 20
    )
    assert scores.measured["AP75"] == 50.5
    assert set(scores.resampled["AP75"]) == {0, 50.5, 100}


def test_the_interval_counts_seeds_and_scenes(tmp_path):
    path = tmp_path / "scores.jsonl"
    for count, run in enumerate(results.RUNS):
        assert table(results.read(path)) == f"{count} of 6 runs are done"
        shared = 10 * run.seed  # pairing cancels it
        points, spread = (shared + 4 + run.seed, 2) if run.loss == "gwd" else (shared, 0)
        resampled = dict.fromkeys(results.METRICS, (points - spread, points, points + spread))
        results.append(path, run, results.Scores(dict.fromkeys(results.METRICS, points), resampled))
    found = gain(results.read(path), "AP")
    assert found.by_seed == [4, 5, 6]
    assert found.interval == pytest.approx((5 - 4.641, 5 + 4.641), abs=1e-3)  # of 4.303 / sqrt(3) and 1.96 * 2
