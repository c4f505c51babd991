import json

import bwpdet
import numpy as np
import pytest
import torch
from bwpdet.imagery.read import pad_image, zoom_image
from bwpdet.predict.export import TileDetector
from tiny_runs import export, picture, stored

SHAPES = [(104, 104), (91, 104), (50, 37)]


def assert_same_objects(found, expected):
    """Scaled pixels may be rounded the other way, and nearly tied objects then change places."""
    assert len(found[0]) == len(expected.boxes) > 2
    order = torch.cdist(expected.boxes, torch.tensor(found[0])).argmin(dim=1)
    for own, wanted, tolerance in zip(found, expected, (0.1, 0.01, 0), strict=True):
        np.testing.assert_allclose(own[order], wanted, atol=tolerance)


@pytest.mark.parametrize(("tile", "scales"), [(104, [0.5, 1.0]), (128, [1.0]), (40, [1.0]), (208, [2.0])])
def test_the_scaling_is_opencvs(tmp_path, tile, scales):
    torch.save(stored(1, size=64, tile=tile, scales=scales), tmp_path / "last.pt")
    model = TileDetector(bwpdet.load(tmp_path, device="cpu"))
    assert model.side == tile / max(scales)
    for height, width in [(model.side, model.side), (33, 35), (38, 21)]:
        image = picture("a", 128)[:height, :width]
        for zoom in model.zooms:
            scaled = model.fit_to_tile(torch.tensor(image).float().permute(2, 0, 1), zoom)
            np.testing.assert_allclose(scaled, pad_image(zoom_image(image, zoom), 64), atol=1)


@pytest.mark.slow
@pytest.mark.parametrize(("merge", "scales"), [("fuse", [0.5, 1.0]), ("nms", [1.0])])
def test_onnxruntime_gives_the_detectors_own_boxes(tmp_path, merge, scales):
    onnxruntime = pytest.importorskip("onnxruntime")
    torch.save(stored(1, size=64, tile=104, scales=scales), tmp_path / "last.pt")
    options = ["--checkpoint", tmp_path, "--out", tmp_path / "a.onnx", "--merge", merge, "--score", "0.3"]
    export(options)
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    assert (json.loads(metadata["classes"]), metadata["tile"]) == (["ship"], "104")
    detector = bwpdet.load(tmp_path, merge=merge, score=0.3, device="cpu")
    for height, width in SHAPES:
        image = picture("a", 104)[:height, :width].copy()
        assert_same_objects(session.run(["boxes", "scores", "classes"], {"image": image}), detector(image))
    with pytest.raises(Exception, match="index"):
        session.run(None, {"image": picture("a", 112)})
    with pytest.raises(SystemExit, match="will not be overwritten"):
        export(options)
