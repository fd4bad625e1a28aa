// The base class of communicators and sessions, to which a buffer for MPI_Bsend can be attached.
#pragma once

#include <memory>

#include "api/named_object.hpp"
#include "p2p/buffered_sends.hpp"

namespace weft::api {

// A buffer that the user has attached for buffered sends.
struct AttachedBuffer {
  void* address = nullptr;
  Size size = 0;
  std::shared_ptr<BufferedSends> sends;  // null while none is attached

  // Waits until the buffered messages have been sent.
  void flush() const {
    if (const std::shared_ptr<BufferedSends> kept = sends) kept->flush();
  }
};

struct BsendScope : NamedObject {
  using NamedObject::NamedObject;

  AttachedBuffer attached;
};

}  // namespace weft::api
