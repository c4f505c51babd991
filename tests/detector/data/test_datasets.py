import json
import os
import re
import shutil

import numpy as np
import pytest
from bwpdet.config import Config
from bwpdet.data.dataset import Dataset, choose_scenes, hold_out, read_split
from bwpdet.data.split import name_images
from bwpdet.files import find_files

DOTA = "2 2 10 2 10 6 2 6 ship 0\n"
YOLO = "1 0.1 0.2 0.5 0.2 0.5 0.6 0.1 0.6\n"
UCAS = "2 2 10 2 10 6 2 6 0 2 2 8 4\n"
SIDES = "<{0}cx>6</{0}cx><{0}cy>4</{0}cy><{0}w>8</{0}w><{0}h>4</{0}h>"
HRSC = f"<HRSC_Image><HRSC_Object>{SIDES.format('mbox_')}<mbox_ang>0</mbox_ang></HRSC_Object></HRSC_Image>"
ROBNDBOX = f"<robndbox>{SIDES.format('')}<angle>0</angle></robndbox>"
ROLABELIMG = f"<annotation><object><name>boat</name>{ROBNDBOX}</object></annotation>"
BNDBOX = "<name>boat</name><bndbox><xmin>2</xmin><ymin>2</ymin><xmax>10</xmax><ymax>6</ymax></bndbox>"
UPRIGHT = f"<annotation><object>{BNDBOX}</object></annotation>"
DIOR = "<annotation><object><robndbox><x_left_top>1</x_left_top></robndbox></object></annotation>"
FLAT = dict.fromkeys(f"images/{name}.png" for name in "abc")
LISTS = {"ImageSets/train.txt": "a\nb", "ImageSets/val.txt": "c"}
CORNERS = [[[2, 2], [10, 2], [10, 6], [2, 6]]]


def contents(split):
    for scene in split.scenes:
        if len(scene.labels):
            np.testing.assert_allclose(scene.labels.corners, CORNERS)
    return {scene.name: scene.labels.names for scene in split.scenes}


def truth(path, version=None, split=None):
    return contents(Dataset(path, version, with_images=False).held_out(split))


def chosen(data, **options):
    return [sorted(scene.name for scene in scenes) for scenes in choose_scenes(Config(**options), data)[:2]]


def yolo_files(pattern="{kind}/{split}", prefix=""):
    files = {}
    for split, names in (("train", "ab"), ("val", "c")):
        images, labels = (prefix + pattern.format(split=split, kind=kind) for kind in ("images", "labels"))
        for name in names:
            files |= {f"{images}/{name}.png": None, f"{labels}/{name}.txt": YOLO}
    return files


@pytest.fixture
def dota(tree):
    files = {"train/images/._P1.PNG": "resource fork"}
    for split, names in (("train", ["images/P1", "part2/P2"]), ("val", ["images/P3", "part2/P4"])):
        for name in names:
            stem = name[-2:]
            files |= {
                f"{split}/images/{name}.PNG": None,
                f"{split}/meta/{stem}.txt": "gsd:null",
                f"{split}/labelTxt-v1.0/labelTxt/{stem}.TXT": DOTA,
                f"{split}/labelTxt-v1.0/{split}set_reclabelTxt/{stem}.txt": DOTA * 2,
                f"{split}/labelTxt-v1.0/{split.title()}_Task2_gt/{stem}.txt": DOTA * 2,
            }
            for version, kind in (("1.5", "container-crane"), ("2.0", "helipad")):
                folder = f"{split}/labelTxt-v{version}/DOTA-v{version}_{split}"
                files |= {f"{folder}/{stem}.txt": DOTA.replace("ship 0", f"{kind} 1"), f"{folder}_hbb/{stem}.txt": ""}
    return tree(files)


@pytest.mark.parametrize(
    ("version", "kind"), [(None, "ship"), ("1.0", "ship"), ("1.5", "container-crane"), ("2.0", "helipad")]
)
def test_dota_as_downloaded(dota, version, kind):
    dataset, val = Dataset(dota, version), {"P3": (kind,), "P4": (kind,)}
    assert (contents(dataset.train()), contents(dataset.val())) == ({"P1": (kind,), "P2": (kind,)}, val)
    assert f"DOTA {version or '1.0'};" in dataset.val().describe()
    assert list(name_images(find_files(dota / "val/images"))) == list(val)
    assert truth(dota, version) == truth(dota / "val", version) == val
    outer = dota / "val" / f"labelTxt-v{version or '1.0'}"
    inner = outer / ("labelTxt" if kind == "ship" else f"DOTA-v{version}_val")
    assert truth(outer) == truth(inner) == val
    assert not any(scene.labels.difficult.any() for scene in Dataset(inner, with_images=False).held_out().scenes)


def test_both_splits_are_of_one_dota_version(dota):
    shutil.rmtree(dota / "train/labelTxt-v1.0")
    _, val, version = choose_scenes(Config(), dota)
    assert (version, val[0].labels.names) == ("1.5", ("container-crane",))
    with pytest.raises(ValueError, match=r"no labels of DOTA 1\.0, only of 1\.5 and 2\.0"):
        Dataset(dota, "1.0").train()


@pytest.mark.parametrize(("folder", "version"), [("DOTA-v1.5", "1.5"), ("DOTAv2.0", "2.0"), ("DOTA-v1.5_trials", None)])
def test_a_version_in_the_datasets_own_name(tree, folder, version):
    root = tree({f"{folder}/val/labelTxt/a.txt": DOTA})
    assert Dataset(root / folder / "val", with_images=False).held_out().dota_version == version


def test_a_split_that_is_asked_for_must_be_there(tree):
    with pytest.raises(ValueError, match="has no val split"):
        truth(tree({"labelTxt/a.txt": DOTA}), split="val")


def test_a_link_to_a_folder_above_is_not_followed(tree):
    root = tree({"images/a.png": None})
    (root / "images/again").symlink_to(root)
    assert find_files(root) == [root / "images/a.png"]


def test_what_is_left_out_is_reported(tree):
    files = {"images/a.png": None, "labelTxt/a.txt": DOTA + "1 1 1 1 1 5 1 5 ship\n"}
    report = read_split(tree(files | {"images/b.png": None, "labelTxt/c.txt": DOTA})).describe()
    assert "1 zero-area boxes, not trained on: a.png" in report
    assert "1 label files with a missing image, left out: c.txt" in report
    assert "1 images with a missing label file, left out: b.png" in report


def test_ucas_aod(tree):
    files = {"CAR/P1.png": None, "CAR/P1.txt": UCAS, "飞机/P1.png": None, "飞机/P1.txt": UCAS, "Neg/P1.png": None}
    dataset = Dataset(root := tree(files))
    assert contents(dataset.train()) == truth(root) == {"CAR/P1": ("CAR",), "飞机/P1": ("飞机",), "Neg/P1": ()}
    assert name_images(find_files(root)).keys() == truth(root).keys()
    assert dataset.val() is None


def test_nwpu(tree):
    files = {"positive image set/1.jpg": None, "negative image set/1.jpg": None, "ground truth/1.txt": "(2,2),(10,6),9"}
    root = tree(files)
    assert contents(Dataset(root).train()) == truth(root) == {"1": ("bridge",), "negative image set/1": ()}


@pytest.mark.parametrize(
    ("description", "pattern", "folder"),
    [
        ("train: ../train/images\nval: ../val/images\ntest: gone\nnames: [a, no]", "{split}/{kind}", "val"),
        ("path: gone\ntrain: images/train\nval: [images/val]\nnames: {0: a, 1: no}", "{kind}/{split}", "images/val"),
        ("train: train.txt\nval: images/val\ntest:\nnames: [a, no]", "{kind}/{split}", "images/val"),
        ("path: .\ntrain: cvat.txt\nvalidation: images\\val\nnames: [a, no]", "{kind}/{split}", "images/val"),
        ("train: train\nval: val\ntest: null\nnc: 2\nnames: [a, no]", "{split}/{kind}", "val/images"),
        ("names: [a, no]", "{kind}/{split}", "images/val"),
    ],
    ids=["roboflow", "moved", "list", "cvat", "a split's own folder", "names alone"],
)
def test_yolo(tree, description, pattern, folder):
    files = {"data.yaml": description, "train.txt": "./images/train/a.b.jpg\n./images/train/empty.jpg\n"}
    files |= {"cvat.txt": files["train.txt"].replace("./", "data/"), "a model.yaml": "nc: 80"}
    for split in ("train", "val"):
        images, labels = (pattern.format(split=split, kind=kind) for kind in ("images", "labels"))
        files |= {f"{images}/a.b.jpg": None, f"{labels}/a.b.txt": YOLO, f"{images}/empty.jpg": None}
    root, expected = tree(files), {"a.b": ("no",), "empty": ()}
    for dataset in (Dataset(root), Dataset(root / "data.yaml")):
        for name, split in (("train", dataset.train()), ("val", dataset.val())):
            assert contents(split) == expected
            assert name in split.scenes[0].image.relative_to(root).parts
    assert truth(root) == truth(root / folder) == truth(root / folder.replace("images", "labels")) == expected


@pytest.mark.parametrize("path", ["../datasets/boats", "{root}/datasets/boats", "datasets/boats", "boats"])
def test_path_comes_before_the_yamls_own_folder(tree, monkeypatch, path):
    root = tree(
        yolo_files(prefix="datasets/boats/") | {f"cfg/images/{split}/x.png": None for split in ("train", "val")}
    )
    (root / "cfg/boats.yml").write_text(
        f"path: {path.format(root=root)}\ntrain: images/train\nval: images/val\nnc: 2", encoding="utf-8"
    )
    monkeypatch.chdir(root)
    assert contents(Dataset(root / "cfg/boats.yml").val()) == {"c": ("class_1",)}


def test_label_studio(tree):
    files = {"images/a.png": None, "labels/a.txt": YOLO, "classes.txt": "car\r\nfishing boat\r\n", "notes.json": "{}"}
    above = {"dota8.yaml": "names: [plane, ship]", "export/deploy.yaml": "a: 1\n---\nb: 2"}
    root = tree({f"export/{name}": text for name, text in files.items()} | above)
    assert contents(Dataset(root / "export").train()) == {"a": ("fishing boat",)}


def test_repeated_objects_are_counted_and_dropped(tree):
    split = read_split(tree({"images/a.png": None, "labels/a.txt": YOLO * 3, "data.yaml": "names: [a, b]"}))
    assert contents(split) == {"a": ("b",)}
    assert "2 repeated objects, left out: a.png" in split.describe()


def test_sizes_come_from_headers(tree):
    root = tree(yolo_files() | {"data.yaml": "names: [a, b]"})
    image = root / "images/val/c.png"
    image.write_bytes(image.read_bytes()[:50])
    assert truth(root) == {"c": ("b",)}


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("train: D:/boats/images/train\nval: D:/boats/images/val", "declares train: D:/boats/images/train"),
        ("train: images/train\nval: images/valid", "declares val: images/valid"),
        ("train: [images/train, images/more]\nval: images/val", "more is not there"),
        ("train: images/train\nval: gone.txt", r"none of the images that .*gone\.txt lists"),
        ("val: images/val\ntest: images/train", "only val and test images, which are never trained on"),
        ("train: images/train\nnc: 3", "names: has 2 classes, and nc: says 3"),
        ("train: images/train\nnc: 99999999999", "nc: must be a whole number"),
        ("train: {a: b}", "train: must hold plain"),
    ],
)
def test_a_wrong_description_stops_the_run(tree, description, message):
    root = tree(yolo_files() | {"data.yaml": f"{description}\nnames: [a, b]", "gone.txt": "./images/val/z.png"})
    with pytest.raises(ValueError, match=message):
        chosen(root)


@pytest.mark.parametrize(
    "files",
    [
        yolo_files() | {"data.yaml": "train: images\nval: images/val\nnc: 2"},
        yolo_files() | {"classes.txt": "a\nb"},
        yolo_files("{split}/{kind}") | {"classes.txt": "a\nb"},
        {name.replace("labels", "labelTxt"): text and DOTA for name, text in yolo_files().items()},
        {name.replace(".txt", ".xml"): text and ROLABELIMG for name, text in yolo_files("scenes/{split}").items()},
        FLAT | {"labelTxt/a.txt": DOTA, "labelTxt/b.txt": DOTA, "labelTxt/c.txt": DOTA} | LISTS,
        FLAT | {"DOTA-v1.5_train/a.txt": DOTA, "DOTA-v1.5_train/b.txt": DOTA, "DOTA-v1.5_val/c.txt": DOTA},
        {(f"labelTxt/{name[-5:]}" if text else name): text and DOTA for name, text in yolo_files().items()},
        yolo_files("{kind}") | {"data.yaml": "Train: images\nValid: v.txt\nnc: 2", "v.txt": "./images/c.png"},
    ],
    ids=[
        "val within train",
        "images/val",
        "val/images",
        "dota",
        "xml",
        "ImageSets",
        "labels apart",
        "images apart",
        "other keys",
    ],
)
def test_validation_images_are_never_trained_on(tree, files):
    root = tree(files)
    assert chosen(root) == [["a", "b"], ["c"]]
    assert list(truth(root)) == list(truth(root, split="val")) == ["c"]


def test_nor_are_their_copies(tree, tmp_path):
    files = {name.replace("labels", "labelTxt"): text and DOTA for name, text in yolo_files("{split}/{kind}").items()}
    root = tree(files)
    shutil.copytree(root / "val", root / "train", dirs_exist_ok=True)
    assert chosen(root) == chosen(root / "train", val_data=str(root / "val")) == [["a", "b"], ["c"]]


def test_one_folder_for_both_splits_is_divided(tree):
    train, val = chosen(tree(yolo_files() | {"data.yaml": "train: images/train\nval: images/train\nnc: 2"}))
    assert (len(val), sorted(train + val)) == (1, ["a", "b"])


def test_hrsc2016(tree):
    files = {"ImageSets/train.txt": "1\n2\n", "ImageSets/val.txt": "3", "ImageSets/test.txt": "4"}
    for folder, names in (("FullDataSet", "12345"), ("Train", "123"), ("Test", "4")):
        files[f"{folder}/sysdata.xml"] = "<HRSC_DataSet/>"
        for name in names:
            files |= {f"{folder}/AllImages/{name}.bmp": None, f"{folder}/Annotations/{name}.xml": HRSC}
    root = tree(files)
    assert chosen(root) == [["1", "2"], ["3"]]
    assert truth(root, split="test") == truth(root / "Test") == truth(root / "Test/Annotations") == {"4": ("ship",)}
    shutil.rmtree(root / "FullDataSet")
    assert chosen(root) == [["1", "2"], ["3"]]
    shutil.rmtree(root / "ImageSets")
    assert list(contents(Dataset(root).train())) == ["1", "2", "3"]


@pytest.mark.parametrize(("images", "labels"), [("JPEGImages", "Annotations"), (".", "."), ("images", "labels")])
def test_rolabelimg(tree, images, labels):
    root = tree({f"{images}/a.png": None, f"{images}/a.png.aux.xml": "<PAMDataset/>", f"{labels}/a.xml": ROLABELIMG})
    assert contents(Dataset(root).train()) == truth(root) == {"a": ("boat",)}


def test_metadata_beside_an_image_is_not_taken_for_labels(tree):
    files = {"images/a.tif": None, "images/a.xml": "<isd/>", "labels/a.txt": YOLO, "classes.txt": "a\nb"}
    assert contents(Dataset(tree(files)).train()) == {"a": ("b",)}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.png": None}, "holds no labelled images"),
        ({"images/a.png": None, "labels/a.txt": YOLO}, "data.yaml"),
        ({"images/a.png": None, "data.yaml": "names: [a]"}, "no labelled images"),
        ({"images/a.png": None, "images/a.jpg": None, "labelTxt/a.txt": DOTA}, "would both be called 'a'"),
        ({"images/a.png": None, "annotations.xml": "<annotations><image/></annotations>"}, "CVAT's XML"),
        ({"a.png": None, "a.xml": UPRIGHT}, "Pascal VOC's XML"),
        ({"a.png": None, "_annotations.coco.json": '{"categories": []}'}, "COCO's JSON"),
        ({"a.png": None, "boats.shp": ""}, r"\.shp files are not read"),
        ({"a.png": None, "all.geojson": '{"features": []}'}, "a FeatureCollection for each image"),
        ({"images/a.png": None, "labels/a.txt": "0 .5 .5 .1 .1", "classes.txt": "a"}, "horizontal boxes"),
        (yolo_files() | {"data.yaml": "names: [a, b]\nkpt_shape: [2, 2]"}, "poses"),
        ({"JPEGImages-trainval/a.png": None, "Annotations/H/a.xml": UPRIGHT, "Annotations/O/a.xml": DIOR}, "DIOR-R's"),
    ],
)
def test_unusable_layouts(tree, files, message):
    with pytest.raises(ValueError, match=message) as refusal:
        Dataset(tree(files)).train()
    assert not re.search(r"\b(remove|delete)\b", str(refusal.value))


def test_hold_out_is_a_seeded_partition():
    train, val = hold_out(range(50), 0.2, 0)
    assert len(val) == 10
    assert sorted(train + val) == list(range(50))
    assert val == hold_out(range(50), 0.2, 0)[1] != hold_out(range(50), 0.2, 1)[1]


@pytest.mark.parametrize("copy", [shutil.copy, os.link, os.symlink])
@pytest.mark.parametrize("declared", [False, True])
def test_a_copy_under_another_name_is_never_in_both_splits(tree, copy, declared):
    folders = ["train"] * 6 + ["val" if declared else "train"] * 4
    files = {f"images/{folder}/{number}.png": None for number, folder in enumerate(folders)}
    root = tree(files | {"labels/train/0.txt": YOLO, "labels/val/9.txt": YOLO, "classes.txt": "a\nb"})
    for name in files:
        copy(root / name, root / f"images/train/again {name[-5:]}")
    train, val = ({name[-1] for name in names} for names in chosen(root))
    assert (len(train), len(val), len(train | val)) == ((6, 4, 10) if declared else (8, 2, 10))


def test_without_copies_the_hold_out_is_the_plain_one(tree):
    names = list("abcdefghij")
    root = tree({f"images/{name}.png": None for name in names} | {f"labelTxt/{name}.txt": DOTA for name in names})
    assert chosen(root) == list(hold_out(names, 0.2, 0)) == [list("abcdfhij"), list("eg")]


@pytest.mark.parametrize("pattern", ["{split}/{kind}", "{kind}/{split}"])
def test_a_yaml_beside_dotas_labels(tree, pattern):
    files = {name.replace("labels", "labelTxt"): text and DOTA for name, text in yolo_files(pattern).items()}
    entries = [f"{split}: ../{pattern.format(split=split, kind='images')}" for split in ("train", "val")]
    root = tree(files | {"data.yaml": "\n".join([*entries, "names: [ship]"])})
    assert chosen(root / "data.yaml") == chosen(root) == [["a", "b"], ["c"]]
    assert truth(root / "data.yaml") == truth(root / pattern.format(split="val", kind="labelTxt")) == {"c": ("ship",)}


def test_labelimg2s_upright_box_is_read_among_rotated_ones(tree):
    root = tree({"a.png": None, "a.xml": UPRIGHT, "b.png": None, "b.xml": ROLABELIMG})
    assert contents(Dataset(root).train()) == {"a": ("boat",), "b": ("boat",)}


@pytest.mark.parametrize(("images", "labels"), [(".", "."), ("images", "images"), ("images", "labels")])
def test_x_anylabeling(tree, images, labels):
    text = json.dumps({"shapes": [{"label": "boat", "shape_type": "rotation", "points": CORNERS[0]}]})
    root = tree({f"{images}/a.png": None, f"{labels}/a.json": text, f"{images}/a.xml": "<isd/>", "classes.txt": "boat"})
    assert contents(Dataset(root).train()) == truth(root) == {"a": ("boat",)}
