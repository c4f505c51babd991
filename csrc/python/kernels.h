// A back end's launchers as Python functions. Each fills in a job of engine/jobs.h, whose fields its arguments are
// named after. They check no tensor: rotloss/_native.py, their one caller, allocates the results to fit.
#pragma once

#include <pybind11/pybind11.h>

#include "cpu/findings.h"
#include "engine/registry.h"
#include "python/tensors.h"

namespace rotloss::python {

// What the binding needs to know of a formula.
struct Traits {
  int width, pred_width;
  bool boolean, zero_apart;
  Index cost;
};

// Gives a job its formula and options, from a Formula of rotloss/_formulas.py.
template <class AnyJob>
Traits read_formula(AnyJob& job, py::handle formula) {
  const py::tuple options = py::getattr(formula, constants().options);
  job.formula = static_cast<int>(integer(py::getattr(py::getattr(formula, constants().traits), constants().position)));
  Traits traits = {};
  ROTLOSS_ISA::with_formula(job.formula, [&](auto tag) {
    using Formula = typename decltype(tag)::Type;
    std::size_t count = 0;
    OptionsOf<Formula, double>().each([&](auto&&...) { ++count; });
    if (count != options.size() || count > kMaxOptions) return;
    for (std::size_t i = 0; i < count; ++i) job.options[i] = item(options, i).cast<double>();
    traits = {Formula::Shape::kWidth, ROTLOSS_ISA::kPredWidthOf<Formula>, Formula::kBoolean, Formula::kZeroApart,
              Formula::cost(unpack<Formula, double>(job.options))};
  });
  if (!traits.width) throw py::value_error("there is no such formula, or it has another number of options");
  return traits;
}

// Starts a job on pairs of boxes. `shape` has up to three sizes, which are the last of the job's.
inline Traits start_job(Job& job, py::handle formula, const py::tuple& shape, Tensor pred) {
  const Traits traits = read_formula(job, formula);
  const int missing = 3 - static_cast<int>(shape.size());
  for (int i = 0; i < 3; ++i) job.shape[i] = i < missing ? 1 : integer(item(shape, i - missing));
  job.cost = traits.cost, job.is_double = holds_doubles(pred), job.scale = 1;
  return traits;
}

inline View view_of_values(Tensor value, const Job& job, const Traits& traits) {
  return contiguous_view(value, traits.boolean ? Storage::boolean : Storage::native, job.shape, 1);
}

// Lets other Python threads run meanwhile. An interrupted job has left Python's exception set.
template <class Work>
auto unlocked(Work work) {
  try {
    const py::gil_scoped_release release;
    return work();
  } catch (const Interrupted&) {
    throw py::error_already_set();
  }
}

// The launchers of one back end, with Python's types.
template <class Backend>
struct Launchers {
  using Executor = typename Backend::Executor;

  // A `pred_axis` of 0 pairs the boxes row by row, and their gradients are stored as the boxes are. Otherwise the job
  // is a matrix, and they are native. A `scale` of None leaves the values unreduced.
  static void evaluate(py::handle formula, const py::tuple& shape, int pred_axis, Tensor pred, Tensor target,
                       Tensor weight, Tensor upstream, py::handle scale, Tensor value, Tensor grad_pred,
                       Tensor grad_target, Tensor workspace, Executor executor) {
    Job job = {};
    const Traits traits = start_job(job, formula, shape, pred);
    const int rank = static_cast<int>(shape.size()), width = traits.width;
    job.pred_axis = pred_axis;
    job.pred = view_of_boxes(pred, job.shape, rank, traits.pred_width);
    job.target = view_of_boxes(target, job.shape, rank, width);
    job.weight = strided_view(weight, job.shape, rank, width);
    job.upstream = strided_view(upstream, job.shape, rank, 1);
    job.value = view_of_values(value, job, traits);
    job.grad_pred = contiguous_view(grad_pred, pred_axis ? Storage::native : job.pred.storage, job.shape, width);
    job.grad_target = contiguous_view(grad_target, pred_axis ? Storage::native : job.target.storage, job.shape, width);
    if (!scale.is_none()) job.reduce = job.value.data != nullptr, job.scale = scale.cast<double>();
    if (!workspace.is_none()) job.workspace = {data_of(workspace), integer(call_method(workspace, constants().numel))};
    unlocked([&] { pred_axis ? Backend::pairs(job, executor) : Backend::rows(job, executor); });
  }

  // The (n, m) values of n boxes against m others.
  static void matrix_of_lists(py::handle formula, const py::tuple& shape, Tensor pred, Tensor target, Tensor value,
                              Executor executor) {
    Job job = {};
    const Traits traits = start_job(job, formula, shape, pred);
    job.pred_axis = 1;
    job.pred = view_along(pred, 1, job.shape, traits.pred_width);
    job.target = view_along(target, 2, job.shape, traits.width);
    job.weight = job.upstream = job.grad_pred = job.grad_target = strided_view(py::none(), job.shape, 2, 1);
    job.value = view_of_values(value, job, traits);
    unlocked([&] { Backend::pairs(job, executor); });
  }

  // Multiplies the rows of a contiguous gradient by `upstream`, in place.
  static void scale(py::handle formula, const py::tuple& shape, Tensor gradient, Tensor upstream, Executor executor) {
    Job job = {};
    const Traits traits = start_job(job, formula, shape, gradient);
    job.pred = job.target = job.grad_pred = contiguous_view(gradient, storage_of(gradient), job.shape, traits.width);
    job.upstream = strided_view(upstream, job.shape, static_cast<int>(shape.size()), 1);
    unlocked([&] { Backend::scale(job, executor); });
  }

  static void polar(Index rows, Index samples, Tensor boxes, Tensor directions, Tensor upstream, Tensor out,
                    Executor executor) {
    PolarJob job = {};
    job.is_double = holds_doubles(boxes), job.rows = rows, job.samples = samples;
    job.boxes = data_of(boxes), job.directions = data_of(directions), job.upstream = data_of(upstream);
    job.out = data_of(out);
    unlocked([&] { Backend::polar(job, executor); });
  }

  static Index nms(py::handle formula, Index rows, Tensor boxes, Tensor scores, double threshold, Tensor labels,
                   Tensor order, Tensor keep, Tensor workspace, Tensor fused, Tensor clusters, Tensor fused_scores,
                   Tensor views, Index view_count, Executor executor) {
    NmsJob job = {};
    read_formula(job, formula);
    job.is_double = holds_doubles(boxes), job.scores_are_double = holds_doubles(scores);
    job.rows = rows, job.threshold = threshold;
    job.boxes = data_of(boxes), job.scores = data_of(scores), job.labels = data_of<Index>(labels);
    job.order = data_of<Index>(order), job.keep = data_of<Index>(keep), job.workspace = data_of(workspace);
    job.fused = data_of(fused), job.clusters = data_of<Index>(clusters), job.fused_scores = data_of(fused_scores);
    job.views = data_of<Index>(views), job.view_count = view_count;
    return unlocked([&] { return Backend::nms(job, executor); });
  }

  // What both steps of a sparse job share, from a SparseJob of rotloss/_native.py.
  static SparseJob read_sparse_job(py::handle given, const py::capsule& findings) {
    SparseJob job = {};
    if (!read_formula(job, given.attr("formula")).zero_apart) {
      throw py::value_error("only a formula that is 0 for boxes apart has a sparse form");
    }
    job.is_double = holds_doubles(given.attr("first"));
    job.batches = integer(given.attr("batches")), job.n = integer(given.attr("n")), job.m = integer(given.attr("m"));
    job.first = data_of(given.attr("first")), job.second = data_of(given.attr("second"));
    job.only_best = py::cast<bool>(given.attr("only_best")), job.limit = integer(given.attr("limit"));
    job.workspace = data_of(given.attr("workspace"));
    job.findings = findings.get_pointer<Findings>();
    return job;
  }

  static py::capsule count_pairs(py::handle given, Tensor counts, Executor executor) {
    const py::capsule findings(new Findings, [](void* notes) { delete static_cast<Findings*>(notes); });
    SparseJob job = read_sparse_job(given, findings);
    job.counts = data_of<Index>(counts);
    unlocked([&] { Backend::count_pairs(job, executor); });
    return findings;
  }

  static void list_pairs(py::handle given, const py::capsule& findings, Tensor ends, Tensor rows, Tensor columns,
                         Tensor values, Executor executor) {
    SparseJob job = read_sparse_job(given, findings);
    job.ends = data_of<Index>(ends), job.rows = data_of<Index>(rows), job.columns = data_of<Index>(columns);
    job.values = data_of(values);
    unlocked([&] { Backend::list_pairs(job, executor); });
  }
};

template <class Backend>
void define_kernels(py::module_ module) {
  using namespace py::literals;
  using Of = Launchers<Backend>;
  constants();  // made here, where no other thread can be waiting for them
  module.def("evaluate", Of::evaluate, "formula"_a, "shape"_a, "pred_axis"_a, "pred"_a, "target"_a, "weight"_a,
             "upstream"_a, "scale"_a, "value"_a, "grad_pred"_a, "grad_target"_a, "workspace"_a, "executor"_a);
  module.def("matrix_of_lists", Of::matrix_of_lists, "formula"_a, "shape"_a, "pred"_a, "target"_a, "value"_a,
             "executor"_a);
  module.def("scale", Of::scale, "formula"_a, "shape"_a, "gradient"_a, "upstream"_a, "executor"_a);
  module.def("polar", Of::polar, "rows"_a, "samples"_a, "boxes"_a, "directions"_a, "upstream"_a, "out"_a, "executor"_a);
  module.def("nms", Of::nms, "formula"_a, "rows"_a, "boxes"_a, "scores"_a, "threshold"_a, "labels"_a, "order"_a,
             "keep"_a, "workspace"_a, "fused"_a, "clusters"_a, "fused_scores"_a, "views"_a, "view_count"_a,
             "executor"_a);
  module.def("column_chunks", Backend::column_chunks, "batches"_a, "n"_a, "m"_a);
  module.def("count_pairs", Of::count_pairs, "job"_a, "counts"_a, "executor"_a);
  module.def("list_pairs", Of::list_pairs, "job"_a, "findings"_a, "ends"_a, "rows"_a, "columns"_a, "values"_a,
             "executor"_a);
}

}  // namespace rotloss::python

// Each extension includes this header once.
bool rotloss::user_interrupted() {
  const pybind11::gil_scoped_acquire lock;
  return PyErr_CheckSignals() != 0;
}
