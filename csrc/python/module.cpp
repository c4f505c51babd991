// The extension: the registry of formulas, and a module for each back end.
#include "cpu/backend.h"
#include "cpu/threads.h"
#include "python/cuda.h"

namespace rotloss::python {
namespace {

// For each formula's name, the fields of Traits in rotloss/_formulas.py. An option's rule is a text of
// engine/options.h, "flag", or the words to choose from.
py::dict registry() {
  using namespace py::literals;
  py::dict formulas;
  ROTLOSS_ISA::for_each_formula([&](auto tag, const char* name) {
    using Formula = typename decltype(tag)::Type;
    py::dict rules;
    OptionsOf<Formula, double>().each([&](const char* option, auto& member, const char* rule = kAtLeastZero) {
      using Member = std::remove_reference_t<decltype(member)>;
      if constexpr (std::is_enum_v<Member>) {
        rules[option] = py::tuple(py::str(words(Member())).attr("split")(", "));
      } else {
        rules[option] = std::is_same_v<Member, bool> ? "flag" : rule;
      }
    });
    const std::size_t position = formulas.size();
    formulas[name] = py::dict("position"_a = position, "width"_a = +Formula::Shape::kWidth,
                              "pred_width"_a = +ROTLOSS_ISA::kPredWidthOf<Formula>,
                              "is_boolean"_a = bool{Formula::kBoolean}, "can_suppress"_a = bool{Formula::kSuppresses},
                              "shares_pairs"_a = bool{Formula::kShareable}, "rules"_a = rules);
  });
  return formulas;
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  module.attr("formulas") = registry();

  auto on_cpu = module.def_submodule("cpu");
  define_kernels<cpu::Backend>(on_cpu);
  on_cpu.def("instruction_sets", [] {
    py::list names;
    for (const auto& name : cpu::instruction_sets()) names.append(name);
    return names;
  });
  on_cpu.def("instruction_set", cpu::instruction_set);
  on_cpu.def("use_instruction_set", cpu::use_instruction_set);
  on_cpu.def("use_threads", cpu::use_threads);
  on_cpu.def("team_size", cpu::team_size);

  define_cuda(module.def_submodule("cuda"));
}

}  // namespace rotloss::python
