#include "launcher/plan.hpp"

#include <cassert>

#include "base/checked.hpp"
#include "launcher/wire.hpp"

namespace weft::launcher {
namespace {

// `Coder` is an Encoder or a Decoder, so each list of fields is written once.
template <class Coder, class SomePlan>
void code_plan(Coder& code, SomePlan& plan) {
  for (auto* text : {&plan.secret, &plan.folder, &plan.bind_to, &plan.spread_over, &plan.launcher, &plan.ssh,
                     &plan.own_cpus})
    code(*text);
  for (auto* number : {&plan.job, &plan.cpus_per_rank, &plan.reports_bindings, &plan.keeps_library,
                       &plan.relays_input, &plan.ssh_fanout, &plan.launch_timeout, &plan.node_timeout,
                       &plan.background_timeout, &plan.waits_for_debugger})
    code(*number);
  code(plan.environment);
  code(plan.hosts);
}

template <class Coder, class SomeProgram>
void code_program(Coder& code, SomeProgram& program) {
  code(program.ranks);
  code(program.arguments);
  code(program.environment);
  code(program.folder);
  code(program.search_path);
}

}  // namespace

int Plan::program_of(int rank) const {
  assert(rank >= 0 && rank < placement.rank_count());
  int index = 0;
  for (; rank >= programs[index].ranks; ++index) rank -= programs[index].ranks;
  return index;
}

std::string Plan::describe(int rank) const {
  return fmt::format("rank {} on {}", rank, hosts[placement.node_of(rank)]);
}

std::string encode_plan(const Plan& plan) {
  std::string bytes;
  Encoder encode(bytes);
  code_plan(encode, plan);
  encode(plan.placement.text());
  for (const Program& program : plan.programs) code_program(encode, program);
  return bytes;
}

Plan decode_plan(std::string_view bytes) {
  Plan plan;
  Decoder decode(bytes);
  code_plan(decode, plan);
  std::string placement_text;
  decode(placement_text);
  Size ranks = 0;
  bool valid = plan.ssh_fanout > 0 && plan.cpus_per_rank > 0;
  while (!decode.at_end()) {
    Program& program = plan.programs.emplace_back();
    code_program(decode, program);
    valid = valid && program.ranks > 0 && !program.arguments.empty();
    ranks += program.ranks;
  }
  const auto placement = valid ? Placement::parse(narrow<int>(ranks), placement_text) : std::nullopt;
  if (!placement || placement->node_count() != std::ssize(plan.hosts))
    fail(ErrorClass::other, "the description of the job is garbled");
  plan.placement = *placement;
  return plan;
}

}  // namespace weft::launcher
