"""The route from a kernel's name to a launch: NVRTC, the cache and the loader, on a stand-in for the driver."""

import ctypes
import functools
import locale
import os
import re
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from cases import pairs, with_gradients
from torch.testing import assert_close

import rotloss
from rotloss import _backends
from rotloss._cuda import compilation, devices, fallback, nvrtc
from rotloss._cuda.nvrtc import CannotLoad, CompiledKernel
from rotloss._extension import C

CATALOGUE = {name: (position, header, sizes) for position, (header, name, sizes) in enumerate(C.cuda.catalogue())}
SMALL = "cuda/kernels/sums.cuh", "rotloss::cuda::total_kernel<float>"

needs_nvrtc = pytest.mark.skipif(not rotloss.backends().cuda_version, reason="this torch has no NVRTC")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def needs_stand_in(test):
    """The quick tests leave these out, since the stand-in takes a minute to build."""
    return pytest.mark.cuda_on_cpu(needs_linux(test))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    return compilation.cache_folder()


@pytest.fixture
def simulated():
    from cuda_on_cpu import simulated

    yield simulated
    settings = simulated.driver().settings
    settings.load_error, settings.capturing = 0, False


def really_compiled(target):
    return functools.partial(compilation.compiled_kernel, nvrtc.of_torch(), target)


@needs_nvrtc
@needs_stand_in
@pytest.mark.slow
@pytest.mark.parametrize("which", [0, -1], ids=["oldest", "newest"])
@pytest.mark.parametrize("name", sorted(CATALOGUE))
def test_every_kernel_compiles_and_loads(simulated, name, which):
    """The stand-in finds the symbol in the cubin, and compares the sizes of the parameters with its own."""
    gpus = simulated.simulated_devices(really_compiled(f"sm_{nvrtc.of_torch().architectures[which]}"))
    gpus[0].load(CATALOGUE[name][0])


@needs_stand_in
def test_the_launchers_pass_what_the_kernels_take(simulated):
    assert len(CATALOGUE) == len(C.cuda.catalogue()) > 200
    for name, (_, _, sizes) in CATALOGUE.items():
        assert simulated.driver().parameter_sizes(name) == sizes, name


@needs_nvrtc
@needs_stand_in
def test_a_loss_step_through_real_cubins(simulated, simulator, cache):
    pred, target = pairs(300)
    _backends.CPU.devices = simulated.simulated_devices(really_compiled("sm_80"))
    pred.requires_grad_()
    rotloss.gwd_loss(pred, target).backward()
    assert_close(pred.grad, with_gradients(rotloss.reference.gwd_loss, pred.detach(), target)[1])
    assert len(list(cache.iterdir())) == 3  # the loss, its sum and the scaling of its gradient


@needs_nvrtc
@needs_stand_in
def test_the_stand_in_notices_a_cubin_that_does_not_match(simulated):
    right = really_compiled("sm_80")(*SMALL)
    other = really_compiled("sm_80")(SMALL[0], SMALL[1].replace("float", "double"))
    with pytest.raises(CannotLoad, match="the cubin lacks this symbol"):
        simulated.simulated_devices(lambda *_: right._replace(image=other.image))[0].try_loading()
    renamed = other.image.replace(other.symbol.encode(), right.symbol.encode())
    with pytest.raises(CannotLoad, match="other sizes"):
        simulated.simulated_devices(lambda *_: right._replace(image=renamed))[0].try_loading()


@needs_nvrtc
def test_the_version_is_known_without_a_gpu():
    assert rotloss.backends().cuda_version.split(".")[0] == torch.version.cuda.split(".")[0]


@needs_nvrtc
def test_a_gpu_that_nvrtc_does_not_know_gets_ptx():
    compiler = nvrtc.of_torch()
    assert compiler.target_for(86) == "sm_86"
    assert compiler.target_for(990) == f"compute_{compiler.architectures[-1]}"
    kernel = really_compiled(compiler.target_for(990))(*SMALL)
    assert f".entry {kernel.symbol}(".encode() in kernel.image and kernel.image.endswith(b"\0")
    with pytest.raises(CannotLoad, match=r"and later, and this GPU has 2\.0"):
        compiler.target_for(20)


@needs_nvrtc
def test_a_failed_compilation_gives_nvrtcs_words():
    with pytest.raises(CannotLoad, match=r'(?s)does not compile nothing for sm_80: .*"nothing" is undefined'):
        really_compiled("sm_80")(SMALL[0], "nothing")


@needs_nvrtc
@needs_linux
def test_a_compiler_that_changes_the_locale_leaves_pythons_encoding(monkeypatch):
    """NVRTC 11.8 does so."""
    library, libc = nvrtc.of_torch()._library, ctypes.CDLL(None)
    libc.newlocale.restype, compile_program = ctypes.c_void_p, library.nvrtcCompileProgram
    before, during = locale.getencoding(), []

    def compile_in_the_c_locale(*arguments):
        libc.uselocale(ctypes.c_void_p(libc.newlocale(1 << locale.LC_CTYPE, b"C", None)))
        during.append(locale.getencoding())
        return compile_program(*arguments)

    monkeypatch.setattr(library, "nvrtcCompileProgram", compile_in_the_c_locale)
    really_compiled("sm_80")(*SMALL)
    assert (during, locale.getencoding()) == (["ANSI_X3.4-1968"], before)


@pytest.mark.parametrize(
    ("system", "cuda", "path"),
    [
        ("linux", "11", "nvidia/cuda_nvrtc/lib/libnvrtc.so.11.2"),
        ("linux", "13", "nvidia/cu13/lib/libnvrtc.so.13"),
        ("win32", "11", "torch/lib/nvrtc64_112_0.dll"),
        ("win32", "12", "nvidia/cuda_nvrtc/bin/nvrtc64_120_0.dll"),
        ("win32", "13", "nvidia/cu13/bin/x86_64/nvrtc64_130_0.dll"),
    ],
)
def test_nvrtc_is_found_where_the_wheels_put_it(tmp_path, monkeypatch, system, cuda, path):
    library = tmp_path / path
    library.parent.mkdir(parents=True)
    monkeypatch.setattr(torch, "__file__", str(tmp_path / "torch/__init__.py"))
    monkeypatch.setattr(nvrtc, "sys", SimpleNamespace(platform=system))
    assert nvrtc._find_library(cuda) == library.name
    library.touch()
    assert nvrtc._find_library(cuda) == library


class CountingCompiler:
    version = "1.0"

    def __init__(self):
        self.calls = 0

    def compile(self, source, headers, name, target, options):
        self.calls += 1
        return CompiledKernel(name, f"code\n\0for {target}".encode() * 5000)

    def get(self, target="sm_80", name="kernel"):
        kernel = compilation.compiled_kernel(self, target, "header", name)
        assert kernel == (name, f"code\n\0for {target}".encode() * 5000)
        return self.calls


def test_the_cache_is_by_name_target_compiler_options_and_source(monkeypatch):
    compiler = CountingCompiler()
    assert [compiler.get(), compiler.get(), compiler.get(name="other"), compiler.get("sm_90")] == [1, 1, 2, 3]
    compiler.version = "1.1"
    assert compiler.get() == 4
    monkeypatch.setattr(compilation, "OPTIONS", ())
    assert compiler.get() == 5
    monkeypatch.setitem(compilation.headers(), "math/real.h", "")
    assert [compiler.get(), compiler.get()] == [6, 6]


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:20], lambda x: x[:-1], lambda x: x[:99] + b"?" + x[100:]]
)
def test_a_damaged_entry_is_compiled_again_and_mended(cache, damage):
    compiler = CountingCompiler()
    compiler.get()
    (entry,) = cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiler.get(), compiler.get()] == [2, 2]


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # root may write to a read-only folder, but nobody below a file
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "file"))
    compiler = CountingCompiler()
    assert [compiler.get(), compiler.get()] == [1, 2]


def test_racing_ranks_leave_one_whole_entry_each(cache):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: CountingCompiler().get(name=f"kernel{i // 8}"), range(160)))
    compiler = CountingCompiler()
    assert [compiler.get(name=f"kernel{i}") for i in range(20)] == [0] * 20
    assert len(list(cache.iterdir())) == 20


@needs_stand_in
def test_each_gpu_loads_a_kernel_once(simulated):
    asked = []
    gpus = simulated.simulated_devices(lambda header, name: asked.append(name) or CompiledKernel(name, b""))
    for index in (0, 1, 0, 1):
        gpus[index].try_loading()
    assert asked == [SMALL[1]] * 2


@needs_stand_in
@pytest.mark.parametrize(
    ("gpu", "before", "after"), [(0, None, 1000), (1, None, None), (0, 1001, 1001), (1, 1000, 1000)]
)
def test_a_new_threads_current_gpu_stays_the_same(simulated, simulator, gpu, before, after):
    """The stand-in's contexts are 1000 and up. To a thread without one, GPU 0 is current."""
    library, found = ctypes.CDLL(simulated.driver().__file__), ctypes.c_void_p()
    gpus = _backends.CPU.devices
    gpus[-1] = gpus[gpu]
    pred, target = pairs(300)

    def work():
        if before:
            library.cuCtxPushCurrent_v2(ctypes.c_void_p(before))
        results = rotloss.jiou_loss(pred, target), rotloss.nms(pred, pred[:, 0], 0.3)
        library.cuCtxGetCurrent(ctypes.byref(found))
        return results

    with ThreadPoolExecutor(1) as pool:
        results = pool.submit(work).result()
    assert found.value == after
    assert_close(results, (rotloss.reference.jiou_loss(pred, target), rotloss.reference.nms(pred, pred[:, 0], 0.3)))


@needs_stand_in
def test_a_first_call_while_a_graph_is_captured(simulated):
    settings = simulated.driver().settings
    settings.capturing = True
    assert simulated.simulated_devices().can_run(0)
    settings.load_error = 900  # a driver that refuses all the same
    with pytest.raises(RuntimeError, match="Make the same call once before the capture"):
        simulated.simulated_devices().can_run(0)


def assert_one_warning(gpus, cause):
    with pytest.warns(RuntimeWarning, match=f"slower plain PyTorch on the GPU: .*{cause}") as caught:
        assert not gpus.can_run(0) and not gpus.can_run(0)
    assert len(caught) == 1 and re.search(cause, gpus.obstacle(0))


@needs_stand_in
def test_a_driver_that_refuses_the_code_warns_once(simulated):
    simulated.driver().settings.load_error = 222
    assert_one_warning(simulated.simulated_devices(), r"as the test asked \(CUDA error 222\)")


@pytest.mark.parametrize(("library", "cause"), [("nowhere", "nowhere"), (C.__file__, "cuGetErrorString")])
def test_a_missing_or_ancient_driver_warns_once(library, cause):
    assert_one_warning(devices.Devices(lambda index: devices.open_device(library, index, print)), cause)


@pytest.mark.parametrize(("cuda", "hip", "cause"), [("7.5", None, "NVRTC of torch's CUDA 7.5"), (None, "6.2", "ROCm")])
def test_a_torch_without_nvrtc_warns_once(monkeypatch, cuda, hip, cause):
    monkeypatch.setattr(nvrtc, "of_torch", nvrtc.of_torch.__wrapped__)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.version, "hip", hip)
    assert nvrtc.version_text() is None
    assert_one_warning(devices.Devices(devices.open_gpu), cause)


@needs_stand_in
@pytest.mark.parametrize("failing", ["rows_", "scale_", "pairs_", "polar_", "settle_", "add_votes_", "sparse_"])
def test_a_call_in_which_a_kernel_fails_to_load_is_finished(simulated, simulator, monkeypatch, failing):
    def compile_all_but_one(header, name):
        if failing in name:
            _backends.CPU = _backends.Backend(C.cpu)  # these tensors are on the CPU already
            raise CannotLoad("a fault in NVRTC")
        return CompiledKernel(name, b"")

    def results(lib, a, b):
        functions = lib.gwd_loss, lib.box_iou, lambda a, b: lib.polar_radii(a + b, 8)
        merged = lib.nms(a, b[:, 0], 0.3), *lib.fuse(a, b[:, 0], 0.3)
        return [with_gradients(function, a, b) for function in functions], merged, rotloss.sparse.box_iou(a, b)

    inputs = pairs(40, dtype=torch.float64)
    expected = results(rotloss.reference, *inputs)
    _backends.CPU.devices = gpus = simulated.simulated_devices(compile_all_but_one)
    monkeypatch.setattr(fallback, "GPUS", gpus)
    with pytest.warns(RuntimeWarning, match="a fault in NVRTC"):
        assert_close(results(rotloss, *inputs), expected)
    assert not gpus.can_run(-1)


@needs_stand_in
@pytest.mark.parametrize(
    ("error", "text"),
    [(2, r"error 2\)$"), (700, "any earlier kernel's"), (710, "any earlier kernel's")],
    ids=["out of memory", "an earlier bad address", "an earlier assertion"],
)
def test_an_error_that_is_not_the_kernels_is_raised_and_not_remembered(simulated, error, text):
    gpus, settings = simulated.simulated_devices(), simulated.driver().settings
    settings.load_error = error
    with pytest.raises(RuntimeError, match=text) as caught:
        gpus.can_run(0)
    assert not isinstance(caught.value, CannotLoad)
    settings.load_error = 0
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert gpus.can_run(0)


STUB = next(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")).glob("targets/*/lib/stubs/libcuda.so"), None)


@pytest.mark.skipif(not STUB, reason="needs the stub of the driver that a CUDA toolkit has")
def test_nvidias_stub_has_every_symbol():
    """All symbols are looked up first. Then the stub's cuInit says that it is a stub."""
    with pytest.raises(CannotLoad, match="CUDA error 34"):
        devices.open_device(str(STUB), 0, print)
