// The buffered sends that count against one attached buffer.
//
// The attached buffer only sets a byte budget, and the copies are on the heap. So the buffer cannot fragment,
// and its pages are never touched.
#pragma once

#include "base/list.hpp"
#include "p2p/endpoint.hpp"

namespace weft {

class BufferedSends : NonMovable {
 public:
  static constexpr Size unlimited = INT64_MAX;  // MPI_BUFFER_AUTOMATIC

  BufferedSends(Endpoint& endpoint, Size capacity) : endpoint_(endpoint), capacity_(capacity) {}
  // Sends that are still pending continue, and delete themselves when done.
  ~BufferedSends();

  // Returns at once; throws if the message does not fit.
  void send(const Address& to, const Buffer& data);

  // Done when all that was buffered before this call has been sent.
  RequestPtr start_flush();
  void flush();

 private:
  class Copy;
  class Flush;

  void on_sent(Copy& copy);
  void complete_flushes();

  Endpoint& endpoint_;
  const Size capacity_;
  Size used_ = 0;
  std::uint64_t sends_ = 0;
  List<Copy> copies_;
  List<Flush> flushes_;
};

}  // namespace weft
