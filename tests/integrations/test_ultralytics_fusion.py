"""Fusion, views and tiles through predict, track, val, the exports and the command."""

import math
import sys

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import ultralytics
from test_ultralytics_inference import IMAGE, SQUARE, TURNED, each_model, finding, validation  # noqa: F401
from ultralytics.models.yolo.obb import OBBPredictor, OBBValidator
from ultralytics.nn.modules.head import OBB
from ultralytics.utils import ARGV, DEFAULT_CFG_PATH

import rotloss
from rotloss.integrations.ultralytics import YOLO, RotlossPredictor, RotlossValidator, _settings
from rotloss.integrations.ultralytics.__main__ import main

# ruff: noqa: F811  (the fixture is imported)
MODEL = "yolo11n-obb.yaml"
DUPLICATES = [SQUARE, [57.0, 48, 40, 40, 0]], [0.8, 0.1]  # IoU 0.63; fused, x is 49
SHIPS = torch.tensor([[x, y, 44, 18, x / 100] for x in range(50, 500, 70) for y in (60, 150, 240)])


@pytest.fixture
def log(caplog):
    ultralytics.utils.LOGGER.addHandler(caplog.handler)
    yield caplog
    ultralytics.utils.LOGGER.removeHandler(caplog.handler)


def harbour():
    """Red ships."""
    centres = torch.cartesian_prod(torch.arange(300), torch.arange(520)).flip(1) + 0.5
    return (
        (rotloss.points_in_boxes(centres, SHIPS).any(dim=1).view(300, 520, 1) * torch.tensor([0, 0, 255]))
        .byte()
        .numpy()
    )


def seeing(shapes=None):
    """A model that finds the red patches of its input."""

    def look(_, inputs, __):
        (images,) = inputs
        output = torch.zeros(len(images), 85, 50)
        for image, columns in zip(images.cpu(), output, strict=True):
            count, patches = cv2.connectedComponents((image[0] > 0.5).byte().numpy())
            for patch in range(1, min(count, 50)):  # a GPU is warmed up on noise
                points = torch.tensor(np.argwhere(patches == patch)).flip(1) + 0.5
                variances, axes = torch.linalg.eigh(points.T.cov(correction=0))
                columns[:5, patch] = torch.tensor([*points.mean(0), *(12 * variances + 1).sqrt(), 0.9])
                columns[-1, patch] = math.atan2(axes[1, 0], axes[0, 0])
        if shapes is not None:
            shapes.extend(tuple(image.shape[1:]) for image in images)
        return output.to(images.device)

    yolo = YOLO(MODEL)
    yolo.model.register_forward_hook(look)
    return yolo


def assert_ships(result):
    assert len(result.obb) == len(SHIPS)
    assert rotloss.box_iou(SHIPS, result.obb.xywhr.cpu()).amax(dim=1).min() > 0.88


@each_model
def test_boxes_are_fused_by_default_with_candidates_below_conf(model, real_device):
    yolo = finding(YOLO, model, *DUPLICATES)
    for options, x in (({}, 49), ({"merge": "nms"}, 48), ({}, 49)):
        for method in (yolo.predict, yolo.track):
            (result,) = method(IMAGE, imgsz=128, conf=0.5, device=real_device, **options)
            assert (result.obb.xywhr[:, 0].tolist(), result.obb.conf.tolist()) == (
                pytest.approx([x]),
                pytest.approx([0.8]),
            )
    yolo.overrides["merge"] = "nms"
    assert yolo(IMAGE, imgsz=128)[0].obb.xywhr[0, 0] == 48


def test_conf_classes_and_max_det_apply_to_fused_boxes():
    boxes = [[20.0 + 22 * place, 48, 20, 20, 0] for place in range(4)]
    yolo = finding(YOLO, MODEL, boxes, [0.9, 0.8, 0.7, 0.2], torch.tensor([0, 1, 2, 3]))
    for options, classes in (
        ({}, [0, 1, 2]),
        ({"max_det": 2}, [0, 1]),
        ({"classes": [2, 3]}, [2]),
        ({"classes": 1}, [1]),
    ):
        assert yolo(IMAGE, imgsz=128, **options)[0].obb.cls.tolist() == classes


def test_val_fuses_by_default_and_its_folder_says_how_it_scored(validation):
    yolo = finding(YOLO, MODEL, [[44.0, 48, 40, 40, 0], [52.0, 48, 40, 40, 0]], [0.8, 0.8])  # each has IoU 0.82
    fused, kept = yolo.val(**validation), yolo.val(merge="nms", **validation)
    assert (fused.box.map, kept.box.map) == pytest.approx((1, 0.7), abs=0.01)
    assert "exact IoU" in (note := (kept.save_dir / "rotloss.txt").read_text())
    assert "merge=nms, iou=0.5" in note


@pytest.mark.parametrize(
    ("options", "seen"),
    [
        ({"imgsz": 384, "augment": True}, 2 * [(224, 384)] + 2 * [(384, 224)]),
        ({"imgsz": 384, "views": 2, "merge": "nms"}, 2 * [(224, 384)]),
        ({"imgsz": 256, "tile": True}, 6 * [(256, 256)]),
        ({"imgsz": 192, "tile": [256, 256], "augment": True}, 24 * [(192, 192)]),
    ],
)
def test_views_and_tiles(real_device, log, options, seen):
    shapes = []
    yolo = seeing(shapes)
    yolo.predict(IMAGE, imgsz=32, device=real_device)
    shapes.clear()
    for result in yolo.predict([harbour(), harbour()], device=real_device, **options):
        assert_ships(result)
    assert shapes == 2 * seen
    assert "augment" not in log.text


@pytest.mark.slow
@pytest.mark.parametrize("tracker", ["tracktrack.yaml", "ultralytics-tracker.yaml"])
def test_tiles_of_a_tracked_video(tracker):
    yolo = seeing()
    for _ in range(3):
        (frame,) = yolo.track(harbour(), imgsz=256, tile=256, views=2, persist=True, tracker=tracker)
    assert_ships(frame)
    assert len(set(frame.obb.id.tolist())) == len(SHIPS)


def test_a_tiled_scene_is_not_cut_off():
    grid = [[x, y, 6.0, 6, 0] for x in range(8, 128, 8) for y in range(8, 128, 8)]
    yolo, scene = finding(YOLO, MODEL, grid, [0.9] * 225), np.zeros((128, 640, 3), np.uint8)
    options = {"imgsz": 128, "tile": 128, "tile_overlap": 0}
    assert [len(yolo(scene, **options, **limit)[0].obb) for limit in ({}, {"max_det": 300})] == [1125, 300]


@pytest.mark.parametrize("options", [{"imgsz": 384, "augment": True}, {"imgsz": 192, "tile": 200, "tile_overlap": 0.3}])
def test_val_with_views_and_tiles(validation, tmp_path, real_device, log, options):
    (image,), (labels,) = tmp_path.glob("DOTA/images/*"), tmp_path.glob("DOTA/labels/*")
    cv2.imwrite(str(image), harbour())
    corners = rotloss.box_convert(SHIPS, "rotloss", "corners") / torch.tensor([520, 300])
    labels.write_text("".join(f"0 {' '.join(map(str, row))}\n" for row in corners.flatten(1).tolist()))
    shapes = []
    assert seeing(shapes).val(**validation | options | {"rect": True, "device": real_device}).box.map > 0.9
    assert len(shapes) >= 4
    assert "augment" not in log.text


def test_the_head_without_nms_is_turned_too():
    (result,) = YOLO("yolo26n-obb.yaml").predict(IMAGE, imgsz=64, conf=0.0, nms=False, augment=True, max_det=400)
    assert 0 < len(result.obb) <= 400


def test_a_tracker_gets_the_features_of_each_fused_box(tmp_path):
    settings = ultralytics.utils.YAML.load(DEFAULT_CFG_PATH.parent / "trackers/botsort.yaml") | {"with_reid": True}
    ultralytics.utils.YAML.save(tmp_path / "reid.yaml", settings)
    yolo, shapes = finding(YOLO, MODEL, *DUPLICATES), []
    yolo.add_callback("on_predict_postprocess_end", lambda predictor: shapes.append(predictor.results[0].feats.shape))
    yolo.track(IMAGE, imgsz=128, tracker=str(tmp_path / "reid.yaml"))
    assert shapes == [(1, 64)]
    yolo = seeing()
    for _ in range(3):  # several views have no features, so it tracks by motion
        (frame,) = yolo.track(harbour(), imgsz=384, views=2, persist=True, tracker=str(tmp_path / "reid.yaml"))
    assert len(set(frame.obb.id.tolist())) == len(SHIPS)


@pytest.mark.parametrize("options", [{"merge": "wbf"}, {"views": 3}, {"tile": [64, 32]}])
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=f"{list(options)[-1]} must be"):
        YOLO(MODEL).predict(IMAGE, imgsz=64, **options)


def test_the_stock_threshold_needs_asking_for_and_gets_one_warning(validation, log):
    _settings._warn_of_stock_threshold.cache_clear()
    assert RotlossPredictor().args.iou == RotlossPredictor(DEFAULT_CFG_PATH).args.iou == 0.5
    assert RotlossValidator(args={"project": validation["project"]}).args.iou == 0.5
    assert "iou=0.7" not in log.text
    yolo = finding(YOLO, MODEL, *DUPLICATES)
    assert [len(yolo(IMAGE, imgsz=128, conf=0.05, iou=0.7)[0].obb) for _ in range(2)] == [2, 2]
    yolo.val(iou=0.7, **validation)
    assert log.text.count("iou=0.7 is Ultralytics' threshold") == 1


def test_a_stock_predictor_or_validator_is_refused():
    with pytest.raises(ValueError, match="derived from RotlossPredictor"):
        YOLO(MODEL).predict(IMAGE, predictor=OBBPredictor)
    with pytest.raises(ValueError, match="derived from RotlossValidator"):
        YOLO(MODEL).val(OBBValidator)


def answer_always(monkeypatch, boxes, scores):
    """Every OBB head, also one that is loaded or exported later, gives these candidates."""
    found = torch.tensor([[*box[:4], score, *[0] * 79, box[4]] for box, score in zip(boxes, scores, strict=True)]).T
    monkeypatch.setattr(OBB, "forward", lambda _, features: found + 0 * features[0].mean((1, 2, 3)).view(-1, 1, 1))


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    YOLO(MODEL).save("model.pt")
    return "model.pt"


def test_the_command(weights, validation, tmp_path, monkeypatch):
    answer_always(monkeypatch, *DUPLICATES)
    (image,), before = tmp_path.glob("DOTA/images/*"), list(ARGV)
    common = [
        "predict",
        f"model={weights}",
        f"source={image}",
        "imgsz=128",
        "conf=0.05",
        f"project={tmp_path}",
        "save_txt",
    ]
    try:
        for name, options, x in (("a", [f"cfg={DEFAULT_CFG_PATH}"], 49), ("b", ["merge=nms"], 48)):
            monkeypatch.setattr(sys, "argv", ["__main__.py", *options, *common, f"name={name}"])
            main()
            (row,) = np.loadtxt(tmp_path / name / f"labels/{image.stem}.txt", ndmin=2)
            assert 128 * row[1::2].mean() == pytest.approx(x, abs=0.01)
            assert (tmp_path / name / f"{image.stem}.jpg").exists()
    finally:
        ARGV[:] = before
    assert ultralytics.YOLO is not YOLO


@pytest.mark.slow
def test_benchmark_scores_an_export_by_exact_iou(weights, validation, monkeypatch):
    answer_always(monkeypatch, [TURNED], [0.9])
    table = YOLO(weights).benchmark(data=validation["data"], imgsz=128, format="onnx", simplify=False)
    assert float(table["metrics/mAP50-95(B)"][0]) == pytest.approx(0.5, abs=0.01)


@pytest.fixture
def lively(weights):
    """A real network whose boxes overlap, and depend on the image."""
    torch.manual_seed(0)
    yolo = YOLO(weights)
    yolo.model.train()
    for _ in range(40):  # its batch statistics
        yolo.model(torch.rand(4, 3, 64, 64))
    for branch in yolo.model.model[-1].cv3:
        branch[-1].bias.data[:] = -20
        branch[-1].bias.data[:2] = -1
    return yolo


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"format": "onnx", "dynamic": True, "simplify": False},
        {
            "format": "onnx",
            "batch": 2,
            "simplify": False,
            "merge": "nms",
            "iou": 0.6,
            "agnostic_nms": True,
            "conf": 0.1,
            "max_det": 3,
        },
    ],
    ids=["dynamic", "options"],
)
def test_an_export_with_nms_gives_what_predict_gives(lively, log, options):
    images = list(np.random.default_rng(0).integers(0, 255, (2, 64, 64, 3), np.uint8))
    file = lively.export(nms=True, imgsz=64, **options)
    merging = {name: options[name] for name in options.keys() - {"format", "dynamic", "simplify", "batch"}}
    expected = lively.predict(images, imgsz=64, **merging)
    for library in (YOLO, ultralytics.YOLO):
        for found, own in zip(library(file).predict(images, imgsz=64), expected, strict=True):
            assert len(own.obb) > 2
            torch.testing.assert_close(found.obb.data, own.obb.data, atol=0.02, rtol=1e-3)
    assert "ProbIoU" not in log.text
    if "dynamic" in options:
        onnx.checker.check_model(file)
        (rows,) = onnxruntime.InferenceSession(file).run(None, {"images": np.full((3, 3, 32, 96), np.nan, np.float32)})
        assert (rows.shape, rows.any()) == ((3, 1000, 7), False)  # no candidate at all


@pytest.mark.slow
def test_a_plain_export_is_fused_turned_and_tiled(lively, log):
    scene = np.random.default_rng(0).integers(0, 255, (64, 100, 3), np.uint8)
    exported = YOLO(lively.export(format="onnx", imgsz=64, simplify=False))
    found, expected = (
        each.predict(scene, imgsz=64, tile=64, augment=True, conf=0.1)[0].obb for each in (exported, lively)
    )
    assert len(expected) > 2
    torch.testing.assert_close(found.data, expected.data, atol=0.02, rtol=1e-3)
    assert "augment" not in log.text


@pytest.mark.slow
def test_exports_that_cannot_do_as_asked_say_so(weights, log):
    with pytest.raises(NotImplementedError, match="not in openvino"):
        YOLO(weights).export(format="openvino", nms=True)
    with pytest.raises(ValueError, match="opset=18"):
        YOLO(weights).export(format="onnx", nms=True, opset=12)
    stock = YOLO(ultralytics.YOLO(weights).export(format="onnx", simplify=False, nms=True, imgsz=[32, 64]))
    with pytest.raises(ValueError, match="square or a dynamic export"):
        stock.predict(IMAGE, augment=True)
    assert "holds Ultralytics' NMS by ProbIoU" in log.text
