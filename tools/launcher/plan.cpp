#include "launcher/plan.hpp"

#include <cassert>

#include "base/checked.hpp"
#include "launcher/wire.hpp"

namespace weft::launcher {
namespace {

// `Coder` is an Encoder or a Decoder, so each list of fields is written once.
template <class Coder, class SomeBinding>
void code_binding(Coder& code, SomeBinding& binding) {
  for (auto* text : {&binding.to, &binding.spread_over, &binding.request, &binding.list_level, &binding.unit,
                     &binding.within, &binding.excluded, &binding.restriction})
    code(*text);
  for (auto* number : {&binding.width, &binding.spread_width, &binding.is_round_robin, &binding.is_implied,
                       &binding.may_overload, &binding.lists_are_by_rank, &binding.lists_repeat})
    code(*number);
  code(binding.lists);
}

template <class Coder, class SomePlan>
void code_plan(Coder& code, SomePlan& plan) {
  for (auto* text :
       {&plan.secret, &plan.folder, &plan.launcher, &plan.ssh, &plan.own_cpus, &plan.tcp_excluded_by})
    code(*text);
  for (auto* number :
       {&plan.job, &plan.universe_size, &plan.reports_bindings, &plan.gpus_per_rank, &plan.keeps_library,
        &plan.relays_input, &plan.merges_errors, &plan.indexes_argv, &plan.may_run_at_home, &plan.on_failure,
        &plan.ssh_fanout, &plan.launch_timeout, &plan.node_timeout, &plan.background_timeout,
        &plan.waits_for_debugger, &plan.tolerates_faults})
    code(*number);
  for (auto* texts :
       {&plan.environment, &plan.hosts, &plan.preloaded_files, &plan.translations, &plan.ssh_options})
    code(*texts);
  for (auto* numbers : {&plan.first_slots, &plan.input_ranks, &plan.ssh_ports}) code(*numbers);
  code_binding(code, plan.binding);
}

template <class Coder, class SomeProgram>
void code_program(Coder& code, SomeProgram& program) {
  code(program.ranks);
  code(program.arguments);
  code(program.environment);
  code(program.withheld);
  code(program.folder);
  code(program.search_path);
  code(program.preloaded);
}

}  // namespace

int Plan::program_of(int rank) const {
  assert(rank >= 0 && rank < placement.rank_count());
  int index = 0;
  for (; rank >= programs[index].ranks; ++index) rank -= programs[index].ranks;
  return index;
}

bool Plan::reads_input(int rank) const {
  for (std::size_t range = 0; range + 1 < input_ranks.size(); range += 2)
    if (rank >= input_ranks[range] && rank <= input_ranks[range + 1]) return true;
  return false;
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
  const auto is_by_node = [&](const std::vector<int>& list) {
    return list.empty() || list.size() == plan.hosts.size();
  };
  bool valid = plan.ssh_fanout > 0 && plan.binding.width > 0 && plan.binding.spread_width > 0 &&
               is_by_node(plan.first_slots) && is_by_node(plan.ssh_ports);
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
