#include "node/policy.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace weft {
namespace {

constexpr Size never = NodePolicy::never;

constexpr NodePolicy::Field policy_fields[] = {
#define WEFT_TUNABLE(field, value, least, most, help) {#field, help, least, most, &NodePolicy::field},
#define WEFT_FIXED(field, value, help) {#field, help, value, value, nullptr},
#include "node/policy.def"
};

std::string_view preset_of_processor() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx")) return "generic";
  if (!__builtin_cpu_is("amd")) return "xeon";
  constexpr unsigned zen5_family = 0x1a;
  unsigned version = 0, unused = 0;
  __get_cpuid(1, &version, &unused, &unused, &unused);
  return (version >> 8 & 0xf) + (version >> 20 & 0xff) >= zen5_family ? "zen5" : "zen4";
#else
  return "generic";
#endif
}

// docs/internals/node.md has the measurements behind these values.
void apply_preset(NodePolicy& policy) {
  const Size ranks_per_core = policy.ranks_per_core;
  if (ranks_per_core > 1) {
    // Ranks that share a core share its caches, and cannot pipeline two copies.
    policy.bounce_buffers_per_peer = 2;
    policy.cached_receive_max = 1 * MiB;
    policy.single_copy_min = 1;
  }
  if (policy.preset == "xeon") policy.prefetched_write_min = 4 * KiB;
  if (policy.preset == "zen4" || policy.preset == "zen5") {
    policy.prefetched_write_min = 0;
    policy.exclusive_reads = policy.uncached_stores = 1;
    policy.eager_limit = 256 * KiB;
  }
  if (policy.preset == "zen4") {
    policy.far_latency = 65;
    policy.interleaved_read_min = 4 * KiB;
    if (ranks_per_core == 1 && !policy.memory_bound) {
      policy.cached_receive_max = 16 * MiB;
      policy.uncached_total_min = 32 * MiB;
    }
    if (ranks_per_core <= 2) policy.single_copy_min = ranks_per_core == 1 ? never : 2 * MiB;
  }
  if (policy.preset == "zen5") {
    policy.string_copy_min = 8 * KiB;
    policy.string_copy_own_lines_min = KiB + 1;
    policy.single_copy_min = ranks_per_core <= 8 ? never : 1 * MiB;
  }
  if (policy.memory_bound) {
    // Two copies side by side win only with bandwidth to spare, and each rank has little of the caches.
    policy.single_copy_min = std::min(policy.single_copy_min, 256 * KiB);
    policy.cached_receive_max = 1 * MiB;
  }
}

std::optional<Size> parse_tunable(std::string_view text) try {
  return text == "never" ? never : setting::ByteCount{0, never}.parse(text);
} catch (const setting::BadValue&) {
  return std::nullopt;
}

[[noreturn]] void reject_field_name(std::string_view name) {
  std::vector<std::string_view> names;
  for (const NodePolicy::Field& field : policy_fields)
    if (field.member) names.push_back(field.name);
  const auto nearest = nearest_word(name, names);
  fail(ErrorClass::other, "WEFT_NODE_TUNING names '{}', which cannot be tuned; {}", name,
       nearest ? fmt::format("did you mean {}?", *nearest) : "`weft info` lists the names");
}

void apply_overrides(NodePolicy& policy, const Settings& settings) {
  for (const std::string_view item : settings.node_tuning) {
    const std::size_t equals = std::min(item.find('='), item.size());
    const std::string_view name = trim(item.substr(0, equals));
    const std::string_view text = trim(item.substr(std::min(equals + 1, item.size())));
    const auto* field = std::ranges::find(policy_fields, name, &NodePolicy::Field::name);
    if (field == std::end(policy_fields) || !field->member) reject_field_name(name);
    const std::optional<Size> value = parse_tunable(text);
    if (!value || *value < field->least || *value > field->most)
      fail(ErrorClass::other, "{} in WEFT_NODE_TUNING is '{}', but must be {}", name, text,
           field->range_in_words());
    policy.*field->member = *value;
  }
}

}  // namespace

NodePolicy NodePolicy::choose(const Settings& settings, int ranks_per_core, bool memory_bound) {
  // cpuid traps in a virtual machine, and a simulation has thousands of ranks in one process.
  static const std::string_view detected = preset_of_processor();
  NodePolicy policy;
  policy.preset = detected;
  for (const std::string_view name : {"zen4", "zen5", "xeon", "generic"})
    if (name == settings.node_policy) policy.preset = name;
  policy.ranks_per_core = ranks_per_core;
  policy.memory_bound = memory_bound;
  // The overrides come first too, because the preset depends on these two.
  apply_overrides(policy, settings);
  apply_preset(policy);
  apply_overrides(policy, settings);
  return policy;
}

std::uint64_t NodePolicy::agreement_hash() const {
  std::uint64_t hash = 0;
  for (const Field& field : policy_fields)
    if (field.name.starts_with("coll_") || field.member == &NodePolicy::private_ring_memory)
      hash = scramble(hash + static_cast<std::uint64_t>(field.value_in(*this)));
  return hash | 1;
}

std::span<const NodePolicy::Field> NodePolicy::fields() { return policy_fields; }

std::string NodePolicy::Field::range_in_words() const {
  if (!member) return "fixed";
  if (most == never) return fmt::format("{} or more, or never", least);
  return fmt::format("{} {} {}", least, most == least + 1 ? "or" : "to", most);
}

}  // namespace weft
