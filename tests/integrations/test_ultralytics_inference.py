"""Networks whose output is replaced by known boxes go through predict, track and val, ours beside the stock ones."""

import importlib
import math
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
import ultralytics

import rotloss
from rotloss.integrations.ultralytics import YOLO

IMAGE = np.zeros((128, 128, 3), np.uint8)
SQUARE = [48.0, 48, 40, 40, 0]
TURNED = [48.0, 48, 40, 40, math.pi / 4]  # its IoU with SQUARE is 0.707, and its ProbIoU 1
each_model = pytest.mark.parametrize("model", ["yolo11n-obb.yaml", "yolo26n-obb.yaml"])


def finding(library, model, boxes, scores, classes=None):
    """A model of 80 classes that gives these candidates for every image."""
    boxes = torch.as_tensor(boxes)
    classes = torch.zeros(len(boxes), dtype=torch.long) if classes is None else classes
    votes = torch.nn.functional.one_hot(classes, 80) * torch.as_tensor(scores)[:, None]
    output = torch.cat([boxes[:, :4], votes, boxes[:, 4:]], dim=1).T
    yolo = library(model)
    yolo.model.model[-1].register_forward_hook(
        lambda _, inputs, __: output.to(inputs[0][0]).repeat(len(inputs[0][0]), 1, 1)
    )
    return yolo


@each_model
@pytest.mark.parametrize("agnostic", [False, True])
def test_predict_keeps_what_rotloss_nms_keeps(model, agnostic):
    generator = torch.Generator().manual_seed(0)
    boxes = torch.rand(400, 5, generator=generator) * torch.tensor([60, 60, 20, 20, 3]) + torch.tensor(
        [30, 30, 9, 9, 0]
    )
    scores, classes = torch.linspace(0.3, 1, 400), torch.randint(3, (400,), generator=generator)
    keep = rotloss.nms(boxes, scores, 0.4, None if agnostic else classes)
    options = {"imgsz": 128, "iou": 0.4, "agnostic_nms": agnostic, "max_det": 400}
    (ours,) = finding(YOLO, model, boxes, scores, classes).predict(IMAGE, merge="nms", **options)
    (stock,) = finding(ultralytics.YOLO, model, boxes, scores, classes).predict(IMAGE, **options)
    torch.testing.assert_close(ours.obb.xywhr, boxes[keep])
    assert ours.obb.cls.tolist() == classes[keep].tolist()
    assert len(stock.obb) < len(keep) < 400


def test_the_default_threshold_removes_the_duplicates_that_stock_removes(validation):
    duplicate = [57.0, 48, 40, 40, 0]  # IoU 0.63, ProbIoU 0.73
    yolo = finding(YOLO, "yolo11n-obb.yaml", [SQUARE, duplicate], [0.9, 0.8])
    counts = [len(yolo(IMAGE, imgsz=128, **options)[0].obb) for options in ({}, {"iou": 0.7}, {})]
    assert counts == [1, 2, 1]
    (labels,) = yolo.val(save_txt=True, **validation).save_dir.glob("labels/*")
    assert len(labels.read_text().splitlines()) == 1
    yolo.overrides["iou"] = 0.7
    assert len(yolo(IMAGE, imgsz=128)[0].obb) == 2


def test_the_head_without_nms_predicts_as_stock():
    ours, stock = YOLO("yolo26n-obb.yaml"), ultralytics.YOLO("yolo26n-obb.yaml")
    stock.model.load_state_dict(ours.model.state_dict())
    found, expected = (each.predict(IMAGE, imgsz=128, conf=0.0, nms=False)[0].obb.data for each in (ours, stock))
    assert len(found) > 0
    assert torch.equal(found, expected)


@each_model
@pytest.mark.parametrize("tracker", ["tracktrack.yaml", "bytetrack.yaml", "ultralytics-tracker.yaml"])
def test_track_follows_objects_that_stock_nms_would_merge(model, tracker):
    neighbour = [68.0, 48, 40, 40, 0]  # IoU 0.33, ProbIoU 0.44. From 0.5 on, a tracker itself refuses a second track
    counts = []
    for library in (YOLO, ultralytics.YOLO):
        yolo = finding(library, model, [SQUARE, neighbour], [0.9, 0.8])
        for _ in range(4):
            (frame,) = yolo.track(IMAGE, persist=True, imgsz=128, iou=0.4, tracker=tracker)
        counts.append(len(set(frame.obb.id.tolist())))
    assert counts == [2, 1]


@pytest.fixture
def validation(tmp_path):
    """One tile with one square. Ultralytics merges tiles when the path says DOTA."""
    for kind in ("images", "labels"):
        (tmp_path / "DOTA" / kind).mkdir(parents=True)
    cv2.imwrite(str(tmp_path / "DOTA/images/P1__128__0___0.png"), IMAGE)
    corners = rotloss.box_convert(torch.tensor(SQUARE), "rotloss", "corners").flatten() / 128
    (tmp_path / "DOTA/labels/P1__128__0___0.txt").write_text(f"0 {' '.join(map(str, corners.tolist()))}\n")
    (data := tmp_path / "data.yaml").write_text("train: DOTA/images\nval: DOTA/images\nnc: 80\n")
    return {"data": str(data), "imgsz": 128, "rect": False, "plots": False, "project": str(tmp_path)}


@each_model
def test_val_matches_by_exact_iou_as_stock_does(model, validation):
    for library in (ultralytics.YOLO, YOLO):
        scores = finding(library, model, [TURNED], [0.9]).val(**validation).box
        assert (scores.map50, scores.map75, scores.map) == pytest.approx((1, 0, 0.5), abs=0.01)


def test_val_suppresses_by_exact_iou(validation):
    stock, ours = (
        finding(library, "yolo11n-obb.yaml", [TURNED, SQUARE], [0.9, 0.8]).val(iou=0.75, save_txt=True, **validation)
        for library in (ultralytics.YOLO, YOLO)
    )
    assert [len(next(each.save_dir.glob("labels/*")).read_text().splitlines()) for each in (stock, ours)] == [1, 2]


@pytest.mark.slow
def test_the_confusion_matrix_and_merged_tiles_use_exact_iou(validation):
    beside = [65.0, 48, 40, 40, 0]  # with SQUARE, IoU 0.40 and ProbIoU 0.51
    farther = [87.0, 48, 40, 40, 0]  # with that one, IoU 0.29 and ProbIoU 0.40
    results = []
    for library in (ultralytics.YOLO, YOLO):
        yolo = finding(library, "yolo11n-obb.yaml", [beside, farther], [0.9, 0.8])
        metrics = yolo.val(**validation | {"plots": True, "save_json": True})
        (merged,) = metrics.save_dir.glob("predictions_merged_txt/*")
        results.append((metrics.confusion_matrix.matrix[0, 0], len(merged.read_text().splitlines())))
    assert results == [(0, 1), (0, 2)]


def test_other_tasks_stay_stock():
    ours, stock = (library("yolo11n.yaml").task_map for library in (YOLO, ultralytics.YOLO))
    assert {task for task in stock if ours[task] != stock[task]} == {"obb"}


@pytest.mark.parametrize(
    ("owner", "method", "hook"),
    [
        ("engine.trainer.BaseTrainer", "_setup_train", "resume_training"),
        ("engine.model.Model", "_smart_load", "task_map"),
        ("utils.loss.v8OBBLoss", "loss", "bbox_loss"),
        ("utils.tal.TaskAlignedAssigner", "pair_overlaps", "iou_calculation"),
        ("engine.predictor.BasePredictor", "stream_inference", "inference"),
        ("models.yolo.detect.DetectionValidator", "_process_batch", "box_iou"),
        ("models.yolo.detect.DetectionPredictor", "postprocess", "non_max_suppression"),
        ("engine.model.Model", "predict", "get_cfg"),
    ],
)
def test_a_release_without_a_hook_is_refused(owner, method, hook, monkeypatch):
    monkeypatch.setattr(f"ultralytics.{owner}.{method}", lambda *_: None)
    for name in [name for name in sys.modules if name.startswith("rotloss.integrations.ultralytics")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(ImportError, match=f"cannot work with Ultralytics .* does not use .*{hook}"):
        importlib.import_module("rotloss.integrations.ultralytics")


@pytest.mark.slow
def test_rotloss_imports_no_framework():
    frameworks = {"ultralytics", "mmrotate", "torchvision"}
    check = f"import sys, rotloss.integrations; assert not {frameworks} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", check], check=True)
