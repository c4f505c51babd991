// The CUDA back end as a Python module. rotloss/_cuda opens the driver for it, and compiles its kernels.
#pragma once

#include <pybind11/pybind11.h>

#include "cuda/backend.h"
#include "cuda/sources.h"
#include "python/kernels.h"

// Python gives an executor as (Device, the stream's handle).
template <>
struct pybind11::detail::type_caster<rotloss::cuda::Executor> {
  PYBIND11_TYPE_CASTER(rotloss::cuda::Executor, const_name("tuple[Device, int]"));

  bool load(handle executor, bool) {
    const auto [device, stream] = executor.cast<std::pair<rotloss::cuda::Device*, std::uintptr_t>>();
    value = {device, reinterpret_cast<void*>(stream)};
    return true;
  }
};

namespace rotloss::python {

// `find_symbol(name)` gives an address in the driver, and `compile(header, name)` a kernel's symbol and image.
inline cuda::Device* open_device(const py::function& find_symbol, int ordinal, const py::function& compile) {
  const auto address = [&](const char* name) { return reinterpret_cast<void*>(integer(find_symbol(name))); };
  return new cuda::Device(address, ordinal, [compile](const cuda::CatalogueEntry& kernel) {
    const py::gil_scoped_acquire lock;
    const auto [symbol, image] = compile(kernel.header, kernel.name).cast<std::pair<std::string, std::string>>();
    return cuda::CompiledKernel{symbol, image};
  });
}

inline void define_cuda(py::module_ module) {
  py::register_local_exception<cuda::CannotLoad>(module, "CannotLoad", PyExc_RuntimeError);
  py::class_<cuda::Device>(module, "Device", py::module_local())
      .def(py::init(&open_device))
      .def("try_loading", [](cuda::Device& device) { unlocked([&] { cuda::try_loading(device); }); })
      .def("load", [](cuda::Device& device, std::size_t position) {
        unlocked([&] { device.load(*cuda::catalogue().at(position)); });
      });
  define_kernels<cuda::Backend>(module);
  module.def("nms_workspace", cuda::nms_workspace, py::arg("position"), py::arg("is_double"), py::arg("rows"),
             py::arg("fuses"));

  module.def("sources", [] {
    py::dict sources;
    for (const auto& source : cuda::device_sources()) sources[source.name] = source.text;
    return sources;
  });
  // (header, name, the sizes of its parameters) for every kernel that a launcher can ask for.
  module.def("catalogue", [] {
    py::list kernels;
    for (const auto* kernel : cuda::catalogue()) {
      py::list sizes;
      for (const std::size_t size : kernel->parameter_sizes) sizes.append(size);
      kernels.append(py::make_tuple(kernel->header, kernel->name, sizes));
    }
    return kernels;
  });
}

}  // namespace rotloss::python
