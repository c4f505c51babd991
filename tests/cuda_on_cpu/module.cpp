// The CUDA back end's own Python module, with the simulator's settings beside it.
#include "python/cuda.h"
#include "simulator.h"

PYBIND11_MODULE(cuda_on_cpu_kernels, module) {
  rotloss::python::define_cuda(module);
  pybind11::class_<sim::Settings>(module, "Settings", pybind11::module_local())
      .def_readwrite("backwards", &sim::Settings::backwards)
      .def_readwrite("check_races", &sim::Settings::check_races)
      .def_readwrite("most_blocks", &sim::Settings::most_blocks)
      .def_readwrite("load_error", &sim::Settings::load_error)
      .def_readwrite("launches", &sim::Settings::launches);
  module.attr("settings") = pybind11::cast(&sim::settings, pybind11::return_value_policy::reference);
}
