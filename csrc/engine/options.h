// A formula's options: a struct whose `each(option)` calls option(name, member) or option(name, member, rule) for each
// member. That one list gives Python the names and the rules to check, and unpacks a job's numbers.
#pragma once

#include <type_traits>

#include "engine/jobs.h"

// An option that is one of some words.
#define ROTLOSS_CHOICE(Name, ...)  \
  enum class Name { __VA_ARGS__ }; \
  constexpr const char* words(Name) { return #__VA_ARGS__; }

namespace rotloss {

// What a number may be; rotloss/_options.py has a check for each. None arrives as 0.
constexpr const char *kAtLeastZero = "at least 0", *kAboveZero = "above 0", *kAboveZeroOrNone = "above 0 or None",
                     *kZeroOrAtLeastOne = "0 or at least 1", *kSamples = "samples";

struct NoOptions {
  template <class Visitor>
  void each(Visitor) {}
};

template <class Formula, class T>
using OptionsOf = typename Formula::template Options<T>;

template <class Formula, class T>
OptionsOf<Formula, T> unpack(const double* numbers) {
  OptionsOf<Formula, T> options;
  options.each([&](const char*, auto& member, const char* = nullptr) {
    using Member = std::remove_reference_t<decltype(member)>;
    member = static_cast<Member>(static_cast<std::conditional_t<std::is_enum_v<Member>, int, Member>>(*numbers++));
  });
  return options;
}

}  // namespace rotloss
