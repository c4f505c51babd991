import sys
from pathlib import Path

import pytest
from bwpdet.data.split import match_images, name_images


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["images/P3.png", "part2/P4.png"], ["P3", "P4"]),
        (["set/CAR/1.png", "set/CAR/2.png", "set/PLANE/1.png"], ["CAR/1", "CAR/2", "PLANE/1"]),
        (["a.png", "a.jpg", "b.png", "a.png.jpg"], ["a.png", "a.jpg", "b", "a.png.jpg"]),
        (["caf\udce9.png", " a\nb .png", "cafe\u0301.png", "港口 1.png"], ["caf%E9", "%20a%0Ab%20", "café", "港口 1"]),
    ],
)
def test_names(paths, names):
    assert list(name_images([Path("/data", path) for path in paths])) == names


def test_a_name_may_give_more_or_fewer_folders():
    known = {name: Path(f"/labels/{name}.txt") for name in ("P3", "CAR/1", "PLANE/1", "PLANE/2", "x.y")}
    expected = {"images/P3": "P3", "2": "PLANE/2", ".\\set\\CAR\\1.PNG": "CAR/1", "x.y": "x.y"}
    assert match_images([*expected, "SHIP/1", "P33"], known) == expected
    with pytest.raises(ValueError, match="'1' could be any of CAR/1, PLANE/1"):
        match_images(["1"], known)
    with pytest.raises(ValueError, match="'train/P3' and 'val/P3' could both be"):
        match_images(["train/P3", "val/P3"], known)


def test_folders_must_agree_with_the_images_path_where_it_is_known():
    known = {"f0": Path("/data/images/val/f0.png")}
    assert match_images(["train/f0", "val/f0"], known) == {"val/f0": "f0"}


def test_the_work_grows_as_the_number_of_images_that_share_a_stem():
    def lines_run(count):
        known, events = name_images([Path(f"/data/scene{number}/visual.tif") for number in range(count)]), []

        def trace(*_):
            events.append(None)
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        matches = match_images([f"{name}.tif" for name in known], known)
        sys.settrace(before)
        assert list(matches.values()) == list(known)
        return len(events)

    assert lines_run(400) < 11 * lines_run(40)
