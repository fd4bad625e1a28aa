#include "watch/profile/profiler.hpp"

#include <unwind.h>

namespace weft::watch {

// The key includes the stack pointer, so the slots of the stacks that it finds are on this thread's stack.
SiteId SiteTable::find(const Call& call) {
  const auto bits = [](const void* address) { return reinterpret_cast<std::uintptr_t>(address); };
  const std::uint64_t key =
      scramble(scramble(scramble(bits(call.name)) + bits(call.site)) + bits(__builtin_frame_address(0)));
  const auto is_there = [](const Frame& frame) { return !frame.slot || *frame.slot == frame.return_address; };
  for (auto [known, end] = stacks_.equal_range(key); known != end; ++known)
    if (std::ranges::all_of(known->second.first, is_there)) return known->second.second;

  const std::vector<Frame> frames = unwind(call.site);
  const auto is_loaded = [&](const Frame& frame) { return module_at(modules_, frame.return_address); };
  if (!std::ranges::all_of(frames, is_loaded)) modules_ = loaded_modules();
  const bool keeps_callers = record_.site_count < std::ssize(record_.sites) * 3 / 4;
  std::vector<std::string> words{call.name};
  for (const Frame& frame : frames)
    if (is_loaded(frame) && !is_in_binding(modules_, frame.return_address) &&
        (keeps_callers || words.size() == 1))
      words.push_back(site_of(modules_, frame.return_address));
  if (stacks_.size() == 4 * record_.sites.size()) stacks_.clear();
  return stacks_.emplace(key, std::pair(frames, add(words)))->second.second;
}

std::vector<SiteTable::Frame> SiteTable::unwind(const void* site) {
  struct Walk {
    const void* site;
    std::array<Frame, 10> frames{{{site, nullptr}}};
    std::size_t count = 0;
  } walk{site};
  const auto visit = [](_Unwind_Context* context, void* data) {
    Walk& state = *static_cast<Walk*>(data);
    const auto* address = reinterpret_cast<const void*>(_Unwind_GetIP(context));
    if (!address || (state.count == 0 && address != state.site)) return _URC_NO_REASON;
    // The callee has saved the address below its canonical frame address: on x86-64, in the first word.
    const auto* top = reinterpret_cast<const void* const*>(_Unwind_GetCFA(context));
    const auto* slot = top - 1;
    while (slot && *slot != address) slot = top - slot < 256 && slot > data ? slot - 1 : nullptr;
    state.frames[state.count++] = {address, slot};
    return state.count < state.frames.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
  };
  _Unwind_Backtrace(visit, &walk);
  return {walk.frames.begin(), walk.frames.begin() + std::max<Size>(walk.count, 1)};
}

SiteId SiteTable::add(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += word + '\0';
  if (const auto known = by_text_.find(text += '\0'); known != by_text_.end()) return known->second;
  const bool is_full = record_.site_count + 1 >= std::ssize(record_.sites) ||
                       record_.text_size + std::ssize(text) + KiB > std::ssize(record_.text);
  if (is_full && words.front() != "other calls") return add({"other calls"});
  char* const stored = &record_.text[record_.text_size];
  by_text_[{stored, text.copy(stored, text.size())}] = static_cast<SiteId>(record_.site_count);
  record_.text_size += std::ssize(text);
  return static_cast<SiteId>(record_.site_count++);
}

}  // namespace weft::watch
