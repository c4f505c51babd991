// The simulator's settings, for the tests.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "simulator.h"

PYBIND11_MODULE(cuda_on_cpu_driver, module) {
  pybind11::class_<sim::Settings>(module, "Settings", pybind11::module_local())
      .def_readwrite("backwards", &sim::Settings::backwards)
      .def_readwrite("check_races", &sim::Settings::check_races)
      .def_readwrite("most_blocks", &sim::Settings::most_blocks)
      .def_readwrite("load_error", &sim::Settings::load_error)
      .def_readwrite("capturing", &sim::Settings::capturing)
      .def_readwrite("stream", &sim::Settings::stream)
      .def_readwrite("launches", &sim::Settings::launches);
  module.attr("settings") = pybind11::cast(&sim::settings, pybind11::return_value_policy::reference);
  module.def("parameter_sizes", [](const std::string& name) { return sim::host_kernel(name).parameter_sizes; });
}
