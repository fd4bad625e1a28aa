// Turns failed completions and adapter events into a cause and a sentence for the user.
#pragma once

#include <cstdint>
#include <string_view>

#include "transport/verbs/library.hpp"

namespace weft::verbs {

struct Fault {
  enum class Cause : std::uint8_t {
    flushed,  // a flushed request, which says only that another fault came first
    no_answer,
    large_packets,
    port_down,
    access,
    adapter,
    resources,
  };

  Cause cause = Cause::flushed;
  std::string text;

  // `work` is "a read of 8 bytes" or the like.
  static Fault of_completion(const ibv_wc& completion, std::string_view work);
  static Fault of_event(ibv_event_type event);

  std::string encode() const { return static_cast<char>(cause) + text; }
  static Fault decode(std::string_view bytes);
};

// The likely cause and what to try, as indented lines.
std::string advice_for(Fault::Cause cause);

}  // namespace weft::verbs
