// The CUDA back end as a Python module.
#pragma once

#include "cuda/backend.h"
#include "python/kernels.h"

namespace rotloss::python {

inline void define_cuda(py::module_ module) {
  define_kernels<cuda::Backend>(module);
  module.def("obstacle", cuda::obstacle);
  module.def("nms_workspace", cuda::nms_workspace);
}

}  // namespace rotloss::python
