import math
import os
import sys

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import rasterio
import rasterio.shutil
from bwpdet.imagery.raster import Raster
from bwpdet.imagery.read import ZoomedWindows, read_image, strips, usual_stretch, zoom_image
from bwpdet.imagery.stretch import Rendering, measure_stretch

BOAT = np.full((64, 96, 3), (40, 80, 100), np.uint8)
BOAT[26:38, 28:68] = 200, 160, 120
INFRARED = BOAT[..., :1] // 4 - 10  # 0 on water
NOISE = np.random.default_rng(0).integers(0, 256, (150, 211, 3), np.uint8)
RGB = ["red", "green", "blue"]
DEEP = BOAT.astype(np.uint16)


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (np.dstack([BOAT, INFRARED]), {"colours": [*RGB, "alpha"]}),
        (np.dstack([BOAT, INFRARED]), {"name": "scene.png"}),
        (np.dstack([DEEP, INFRARED]) * 8, {"colours": [*RGB, "alpha"]}),
        (np.dstack([INFRARED, BOAT[..., ::-1], INFRARED]), {"colours": ["gray", *RGB[::-1], "undefined"]}),
        (np.dstack([DEEP * 8, *[INFRARED] * 10]), {}),
        (BOAT, {"interleave": "band"}),
        (DEEP * 257, {"interleave": "band"}),
        (DEEP * 257, {"name": "scene.png"}),
        (DEEP * 8, {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}),
        (DEEP * 16, {"nbits": 12}),
        (DEEP * 64, {"name": "scene.jp2", "quality": 100, "reversible": True}),
        (DEEP, {}),
        (BOAT.astype(np.int16) * 8, {}),
        (BOAT.astype(np.int32) * 2**16, {}),
        (BOAT / np.float32(255), {}),
        (BOAT / 255 / 1024, {}),
    ],
)
def test_any_bands_and_depth_give_the_colours(raster, samples, options):
    path = raster(samples, **options)
    np.testing.assert_array_equal(read_image(path), BOAT)
    assert Raster(path).shape[:2] == (64, 96)


@pytest.mark.parametrize("count", [1, 2])
def test_fewer_than_three_bands_show_the_first(raster, count):
    np.testing.assert_array_equal(read_image(raster(BOAT[..., :count] / 255)), BOAT[..., [0, 0, 0]])


@pytest.mark.parametrize("name", ["scene.tif", "scene.bmp"])
def test_bands_can_be_chosen(raster, name):
    path = raster(BOAT, name)
    np.testing.assert_array_equal(read_image(path, [3, 1, 2]), BOAT[..., [2, 0, 1]])
    np.testing.assert_array_equal(read_image(path, [2]), BOAT[..., [1, 1, 1]])
    with pytest.raises(ValueError, match=r"band 4, and .*scene.* has only 3"):
        read_image(path, [4, 3, 2])


@pytest.mark.parametrize(
    ("dtype", "fill", "declared"),
    [
        ("uint16", 60000, True),
        ("int16", -9999, True),
        ("int16", -9999, False),
        ("float32", math.nan, False),
    ]
    + [("float32", fill, declared) for fill, declared in ((3.4e38, True), (-3.4e38, False))],
)
def test_no_data_is_black_and_does_not_move_the_stretch(raster, dtype, fill, declared):
    samples = np.pad(DEEP.astype(dtype) * 8, [(0, 200), (0, 0), (0, 0)], constant_values=fill)
    image = read_image(raster(samples, nodata=fill if declared else None))
    np.testing.assert_array_equal(image, np.pad(BOAT, [(0, 200), (0, 0), (0, 0)]))


def test_nor_does_a_white_border(raster):
    image = read_image(raster(np.pad(DEEP * 8, [(0, 200), (0, 0), (0, 0)], constant_values=65535)))
    np.testing.assert_array_equal(image[:64], BOAT)


def test_decibels_and_empty_scenes(raster):
    decibels = read_image(raster(np.linspace(-25, -5, 10_000).reshape(100, 100, 1)))
    np.testing.assert_allclose(decibels[::25, 0, 0], [0, 64, 128, 192], atol=1)
    for value in (0, math.nan):
        assert not read_image(raster(np.full((4, 4, 1), value, np.float32))).any()


def test_a_few_glints_do_not_darken_a_scene():
    assert measure_stretch(np.append(np.arange(1200).repeat(5), [60_000] * 3)) == (0, 2048)


def test_a_lone_ship_stands_out_from_a_dark_sea():
    assert measure_stretch(np.append(np.arange(80, 120).repeat(250), [900] * 3)) == (0, 512)


@pytest.mark.parametrize("share", [0.003, 0.015])
@pytest.mark.parametrize("edge", [2048, 9000], ids=["soft", "sharp"])
def test_a_cloud_does_not_darken_the_ground(edge, share):
    ground = np.random.default_rng(0).gamma(6, 100, 100_000).clip(max=2000)
    cloud = np.linspace(edge, 9000, round(share * len(ground)))
    assert measure_stretch(np.append(ground, cloud)) == measure_stretch(ground) == (0, 2048)


def test_a_declared_depth_is_not_the_stretch(raster):
    np.testing.assert_array_equal(read_image(raster(DEEP * 16, nbits=15)), BOAT)


@pytest.mark.parametrize(
    "names", [("Blue", "Green", "Red", "NIR"), ("B2", "B3", "B4", "B8"), ("B02", "B03", "B04", "")]
)
@pytest.mark.parametrize("samples", [BOAT, DEEP * 8])
def test_band_descriptions_choose_the_colours(raster, samples, names):
    with rasterio.open(path := raster(np.dstack([samples[..., ::-1], INFRARED])), "r+") as file:
        file.descriptions = names
    np.testing.assert_array_equal(read_image(path), BOAT)
    np.testing.assert_array_equal(Raster(path, Rendering(band_descriptions=False))[:, :], BOAT[..., ::-1])


def test_a_window_has_its_scenes_stretch(raster):
    scene = Raster(raster(np.vstack([DEEP, DEEP * 8])))
    np.testing.assert_array_equal(scene[:64, :], BOAT // 8)


def test_a_runs_stretch_holds_for_its_dark_chips_and_not_for_another_sensor(raster):
    def shown(samples, usual, stretch=None):
        return Raster(raster(samples), Rendering(None, stretch, usual))[:, :]

    paths = [raster(DEEP * gain, f"{number}.tif") for number, gain in enumerate([2] * 8 + [8] * 11 + [257])]
    usual = usual_stretch(paths, Rendering())
    np.testing.assert_array_equal(shown(DEEP * 2, usual), BOAT // 4)
    np.testing.assert_array_equal(shown(DEEP // 8, usual), BOAT // 64)
    for samples, run in [(DEEP * 257, usual), (BOAT / 255, usual), (DEEP * 8, (0, 65536)), (BOAT / 255, (-25, 0))]:
        np.testing.assert_array_equal(shown(samples, run), BOAT)
    np.testing.assert_array_equal(shown(DEEP + 1000, usual, [1000, 1256]), BOAT)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [(mode, suffix) for mode in ("1", "L", "P", "RGB", "RGBA") for suffix in ("png", "bmp", "webp")]
    + [(mode, "tif") for mode in ("1", "L", "P", "RGB", "CMYK", "YCbCr")]
    + [("LA", "png"), ("L", "jpg"), ("RGB", "jpg"), ("CMYK", "jpg")],
)
def test_8_bit_images_have_the_pixels_that_opencv_gives(tmp_path, mode, suffix):
    """GDAL rounds the conversion of a CMYK JPEG down, and OpenCV up."""
    PIL.Image.fromarray(NOISE).convert(mode).save(path := tmp_path / f"a.{suffix}")
    difference = cv2.imread(str(path))[..., ::-1] - read_image(path)
    assert difference.max() == ((mode, suffix) == ("CMYK", "jpg"))


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (NOISE, {"compress": "jpeg", "photometric": "ycbcr", "tiled": True}),
        (NOISE[..., :1], {"photometric": "miniswhite"}),
    ],
)
def test_so_have_the_tiffs_that_a_gis_writes(raster, samples, options):
    path = raster(samples, **options)
    np.testing.assert_array_equal(read_image(path), cv2.imread(str(path))[..., ::-1])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, suffix):
    exif, stored = PIL.Image.Exif(), PIL.Image.fromarray(NOISE)
    exif[274] = orientation
    stored.save(path := tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    with path.open("rb") as file:
        upright = np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(file)))
    assert Raster(path).shape[:2] == upright.shape[:2] == ((211, 150) if orientation > 4 else (150, 211))
    image, tolerance = Raster(path), 2 * (suffix == "jpg")
    for rows in (slice(10, 50), slice(30, 90), slice(120, 999), slice(0, 20)):
        np.testing.assert_allclose(image[rows, 7:99], upright[rows, 7:99], atol=tolerance)
    if suffix != "jpg":
        x, y = map(int, image.to_stored @ (7.5, 30.5))
        np.testing.assert_array_equal(NOISE[y, x], upright[30, 7])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "webp", "jp2"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.95])
def test_a_truncated_image_is_named(tmp_path, suffix, share):
    PIL.Image.fromarray(NOISE).save(path := tmp_path / f"a.{suffix}")
    os.truncate(path, int(share * path.stat().st_size))
    with pytest.raises(ValueError, match=rf"a\.{suffix} is damaged"):
        read_image(path)


def test_xmps_orientation_is_ignored(tmp_path):
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
    PIL.Image.fromarray(NOISE).save(path := tmp_path / "a.jpg", xmp=xmp)
    assert Raster(path).shape == read_image(path).shape == NOISE.shape


@pytest.mark.parametrize("progressive", [0, 1])
def test_a_jpeg_with_a_lost_block_is_named_and_one_with_padding_is_read(tmp_path, progressive):
    data = cv2.imencode(".jpg", cv2.resize(NOISE[:64, :64], (512, 512)), [cv2.IMWRITE_JPEG_PROGRESSIVE, progressive])[1]
    whole, path = data.tobytes(), tmp_path / "a.jpg"
    for start in range(4096, 6 * 4096, 4096):
        path.write_bytes(whole[:start] + bytes(4096) + whole[start + 4096 :])
        with pytest.raises(ValueError, match=r"a\.jpg is damaged"):
            read_image(path)
    for padded in (whole[:-2] + bytes(16) + whole[-2:], whole[:20] + bytes(2) + whole[20:], whole + bytes(5000)):
        path.write_bytes(padded)
        np.testing.assert_array_equal(read_image(path), cv2.imdecode(data, cv2.IMREAD_COLOR)[..., ::-1])


def test_a_sparse_cog(raster, tmp_path):
    samples = np.pad(np.full((400, 400, 3), 150, np.uint8), [(0, 624), (0, 624), (0, 0)])
    rasterio.shutil.copy(raster(samples), tmp_path / "cog.tif", driver="COG", compress="JPEG", sparse_ok="TRUE")
    assert read_image(tmp_path / "cog.tif")[[100, 900], [100, 900], 0].tolist() == [150, 0]


def test_a_vrt_stacks_image_files_and_nothing_else_may_name_others(raster, tmp_path):
    bands = [
        f'<VRTRasterBand dataType="UInt16" band="{band + 1}"><SimpleSource><SourceFilename relativeToVRT="1">'
        f"{raster(DEEP[..., [band]] * 8, f'{band}.tif').name}</SourceFilename></SimpleSource></VRTRasterBand>"
        for band in range(3)
    ]
    for name in ("a.vrt", "a.tif"):
        (tmp_path / name).write_text(f'<VRTDataset rasterXSize="96" rasterYSize="64">{"".join(bands)}</VRTDataset>')
    np.testing.assert_array_equal(read_image(tmp_path / "a.vrt"), BOAT)
    with pytest.raises(ValueError, match="not an image"):
        read_image(tmp_path / "a.tif")
    (tmp_path / "1.tif").unlink()
    with pytest.raises(ValueError, match=r"names 1\.tif, which is not an image file"):
        read_image(tmp_path / "a.vrt")


def test_a_scene_may_have_billions_of_pixels(tmp_path):
    with rasterio.open(tmp_path / "a.tif", "w", None, 50_000, 60_000, 3, dtype="uint8", tiled=True, sparse_ok=True):
        pass
    assert Raster(tmp_path / "a.tif").shape[:2] == (60_000, 50_000)
    assert Raster(tmp_path / "a.tif")[-2:, -3:].tolist() == [[[0] * 3] * 3] * 2


def test_what_cannot_be_shown_is_refused(raster, tmp_path):
    one_strip = {"dtype": "uint16", "compress": "lzw", "blockysize": 20_000, "sparse_ok": True}
    with rasterio.open(tmp_path / "a.tif", "w", None, 20_000, 20_000, 3, **one_strip):
        pass
    with pytest.raises(ValueError, match="TILED=YES"):
        read_image(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="complex"):
        read_image(raster(np.ones((2, 2, 1), np.complex64)))
    with pytest.raises(ValueError, match="limit is 200000 a side"):
        read_image(raster(np.ones((1, 200_001, 1), np.uint8)))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("name", ["caf\udce9", "zip:a!b", "a#b?c=1", "a%20b", "line\nbreak"])
def test_any_file_name(raster, tmp_path, name):
    np.testing.assert_array_equal(read_image(raster(BOAT).rename(tmp_path / f"{name}.tif")), BOAT)


@pytest.mark.parametrize("zoom", [0.5, 608 / 1024, 256 / 832, 1, 608 / 256, 0.7 * 608 / 1000, math.pi / 7, math.e])
def test_windows_are_those_of_the_whole_zoomed_image(zoom):
    image = cv2.resize(NOISE, (1503, 1201) if zoom <= 1 else (703, 601), interpolation=cv2.INTER_LINEAR)
    whole, windows = zoom_image(image, zoom), ZoomedWindows(image, zoom)
    assert windows.shape == whole.shape
    height, width = whole.shape[:2]
    for y, x in ((0, 0), (37, 101), (height // 2, width // 2), (height - 64, width - 64), (height - 9, width - 9)):
        np.testing.assert_allclose(windows[y : y + 64, x : x + 64], whole[y : y + 64, x : x + 64], atol=1)
    assert cv2.absdiff(np.concatenate(list(strips(windows, 0.05))), whole).max() <= 1


def test_images_are_rgb(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.array([[[1, 2, 3]]], np.uint8))
    assert read_image(tmp_path / "a.png").tolist() == [[[3, 2, 1]]]


def test_a_single_pixel_can_be_shrunk():
    assert zoom_image(np.zeros((1, 1, 3), np.uint8), 0.3).shape == (1, 1, 3)
