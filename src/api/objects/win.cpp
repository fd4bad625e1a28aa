#include "api/objects/win.hpp"

#include "base/text.hpp"

namespace weft::api {
namespace {

struct OneSided final : Subsystem {
  rma::Windows windows;
};

int flavor_constant(rma::Flavor flavor) {
  switch (flavor) {
    case rma::Flavor::create: return abi.win_flavor_create;
    case rma::Flavor::allocate: return abi.win_flavor_allocate;
    case rma::Flavor::shared: return abi.win_flavor_shared;
    default: return abi.win_flavor_dynamic;
  }
}

bool is_ordering(std::string_view value) {
  const auto is_pair = [](std::string_view word) {
    return word == "rar" || word == "raw" || word == "war" || word == "waw";
  };
  const std::vector<std::string_view> words = split(value, ',');
  return value == "none" || (!words.empty() && std::all_of(words.begin(), words.end(), is_pair));
}

bool is_valid_window_hint(std::string_view key, std::string_view value) {
  if (key == "no_locks" || key == "same_size" || key == "same_disp_unit")
    return value == "true" || value == "false";
  if (key == "accumulate_ordering") return is_ordering(value);
  if (key == "accumulate_ops") return value == "same_op" || value == "same_op_no_op";
  return key == "mpi_accumulate_granularity" && parse_integer(value).value_or(-1) >= 0;
}

}  // namespace

WinObject::WinObject(State& state, CommObject& comm, rma::Flavor flavor, const rma::Part& own,
                     const Info& given)
    : NamedObject(kind),
      engine(state.subsystem<OneSided>().windows, rma::Window::communicator_from(*comm.engine), flavor, own,
             given.flag("alloc_shared_noncontig")),
      session(comm.session),
      size_(own.size),
      unit_(own.unit <= INT_MAX ? static_cast<int>(own.unit) : abi.undefined),
      flavor_(flavor_constant(flavor)),
      model_(abi.win_unified) {
  attributes = {{abi.win_base, engine.own_part().base},
                {abi.win_size, &size_},
                {abi.win_disp_unit, &unit_},
                {abi.win_create_flavor, &flavor_},
                {abi.win_model, &model_}};

  hints.set("no_locks", "false");
  hints.set("accumulate_ordering", "rar,raw,war,waw");
  hints.set("accumulate_ops", "same_op_no_op");
  hints.set("mpi_accumulate_granularity", "0");
  hints.set("same_size", "false");
  hints.set("same_disp_unit", "false");
  hints.set("mpi_memory_alloc_kinds", memory_kinds);
  if (flavor == rma::Flavor::shared || flavor == rma::Flavor::allocate) {
    const bool has_gaps = given.flag("alloc_shared_noncontig") || flavor == rma::Flavor::allocate;
    hints.set("alloc_shared_noncontig", has_gaps ? "true" : "false");
  }
  apply_hints(given);
}

void WinObject::apply_hints(const Info& given) {
  for (const Info::Item& item : given.items())
    if (is_valid_window_hint(item.first, item.second)) hints.set(item.first, item.second);
}

}  // namespace weft::api
