// One send, receive, read or write, from its posting to its completion.
#pragma once

#include <rdma/fabric.h>

#include <cstdint>

#include "base/types.hpp"

namespace weft::ofi {

struct Operation {
  enum class Kind : std::uint8_t {
    send,
    confirmed_send,  // completes only once the peer's provider has it
    receive,
    read,
    write,
  };

  fi_context2 context{};  // for the provider; first, because a completion returns its address
  Kind kind{};
  std::byte* data = nullptr;
  std::size_t size = 0;
  void* descriptor = nullptr;  // of the registration of `data`
  fi_addr_t destination = FI_ADDR_UNSPEC;
  std::uint64_t remote_address = 0;
  std::uint64_t remote_key = 0;
  void* owner = nullptr;
};

struct Outcome {
  Operation* operation;
  std::size_t received = 0;
  int error = 0;  // a libfabric error code, positive
};

}  // namespace weft::ofi
