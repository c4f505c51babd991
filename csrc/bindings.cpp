// The extension module. It knows nothing of torch, so one binary serves every release of it: tensors arrive as
// addresses, which rotloss/_native.py has checked. `place` is a thread count on the CPU and a stream under CUDA.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "cpu/backend.h"
#include "cuda/backend.h"

namespace py = pybind11;

namespace rotloss {
namespace {

using Address = std::uintptr_t;

#ifdef ROTLOSS_CUDA_VERSION
constexpr bool kHasCuda = true;
#else
constexpr bool kHasCuda = false;
#endif

template <class T>
T* at(Address address) {
  return reinterpret_cast<T*>(address);
}

template <bool Cuda, class Job, class... Workspace>
void run(const Job& job, Address place, Workspace... workspace) {
  const py::gil_scoped_release release;
  if constexpr (Cuda) {
    cuda::run(job, workspace..., at<void>(place));
  } else {
    cpu::run(job, static_cast<int>(place));
  }
}

template <bool Cuda, class T>
void loss(int id, const py::tuple& options, Index rows, Address pred, Address target, Address weight,
          int weight_columns, bool reduce, double scale, Address value, Address grad_pred, Address grad_target,
          Address workspace, Address place) {
  LossJob<T> job = {static_cast<LossId>(id), {},     rows,  at<T>(pred),  at<T>(target),    at<T>(weight),
                    weight_columns,          reduce, scale, at<T>(value), at<T>(grad_pred), at<T>(grad_target)};
  for (std::size_t i = 0; i < options.size() && i < kMaxOptions; ++i) job.options[i] = options[i].cast<T>();
  run<Cuda>(job, place, at<T>(workspace));
}

template <bool Cuda, class T>
void polar(Index rows, Index samples, Address boxes, Address directions, Address upstream, Address out, Address place) {
  run<Cuda>(PolarJob<T>{rows, samples, at<T>(boxes), at<T>(directions), at<T>(upstream), at<T>(out)}, place);
}

template <bool Cuda, class T>
void pairwise(int pass, bool over_a, Index batches, Index n, Index m, Address a, Address b, Address upstream,
              Index batch_stride, Index a_stride, Index b_stride, Address out, Address place) {
  run<Cuda>(PairwiseJob<T>{static_cast<Pass>(pass), over_a, batches, n, m, at<T>(a), at<T>(b), at<T>(upstream),
                           batch_stride, a_stride, b_stride, at<T>(out)},
            place);
}

template <class T>
void scale_rows(Index rows, Address boxes, Address factors, int threads) {
  const py::gil_scoped_release release;
  cpu::scale_rows(at<T>(boxes), at<T>(factors), rows, threads);
}

template <class T>
Index cpu_nms(Index rows, Address boxes, Address labels, T threshold, Address scores, Address keep, int threads) {
  const py::gil_scoped_release release;
  return cpu::run(NmsJob<T>{rows, at<T>(boxes), at<Index>(labels), threshold}, at<double>(scores), at<Index>(keep),
                  threads);
}

template <class T>
void cuda_nms(Index rows, Address boxes, Address labels, T threshold, Address alive, Address workspace,
              Address stream) {
  run<true>(NmsJob<T>{rows, at<T>(boxes), at<Index>(labels), threshold}, stream, at<bool>(alive),
            at<std::uint32_t>(workspace));
}

template <bool Cuda, class T>
void define_kernels(py::module_ parent, const char* name) {
  if constexpr (kHasCuda || !Cuda) {
    auto module = parent.def_submodule(name);
    module.def("loss", loss<Cuda, T>);
    module.def("polar", polar<Cuda, T>);
    module.def("pairwise", pairwise<Cuda, T>);
    if constexpr (Cuda) {
      module.def("nms", cuda_nms<T>);
    } else {
      module.def("nms", cpu_nms<T>);
      module.def("scale_rows", scale_rows<T>);
    }
  }
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  py::dict losses;
#define ROTLOSS_ENTRY(name, ...) losses[#name] = static_cast<int>(LossId::name);
  ROTLOSS_LOSSES(ROTLOSS_ENTRY)
  module.attr("losses") = losses;

  define_kernels<false, float>(module, "cpu32");
  define_kernels<false, double>(module, "cpu64");
  module.def("instruction_sets", cpu::instruction_sets);
  module.def("instruction_set", cpu::instruction_set);
  module.def("use_instruction_set", cpu::use_instruction_set);

  define_kernels<true, float>(module, "cuda32");
  define_kernels<true, double>(module, "cuda64");
#ifdef ROTLOSS_CUDA_VERSION
  module.attr("cuda_version") = ROTLOSS_CUDA_VERSION;
  module.attr("cuda_loss_workspace") = cuda::kLossWorkspace;
  module.attr("cuda_nms_workspace") = cuda::kNmsWorkspaceWords;
  module.def("cuda_problem", cuda::problem);
#else
  module.attr("cuda_version") = py::none();
#endif
}

}  // namespace rotloss
