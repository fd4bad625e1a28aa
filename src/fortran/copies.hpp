// Contiguous copies of array sections. A nonblocking or persistent call attaches its copies to its request.
#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "fortran/shape.hpp"

namespace weft::fortran {

struct SectionCopy {
  Shape shape;
  std::unique_ptr<std::byte[]> bytes;
  bool is_written;  // true for a buffer that the call writes to

  void fill() const { shape.gather(bytes.get()); }
  void write_back() const {
    if (is_written) shape.scatter(bytes.get());
  }
};

// Nearly always false, and then a call skips everything else in this file.
extern std::atomic<bool> any_request_has_copies;

struct RequestCopies;
using CopiesByRequest = std::map<int, std::shared_ptr<RequestCopies>>;

// The copies of one call. It allocates in add(), because attach_to() comes after the operation has started,
// and must not fail.
class PendingCopies {
 public:
  bool empty() const { return entry_.empty(); }
  // Returns the copy's bytes.
  void* add(SectionCopy copy);
  void attach_to(int request, bool is_persistent);
  // Does nothing after attach_to().
  void write_back() const;

 private:
  CopiesByRequest entry_;  // at most one
};

void drop_copies(int request, const RequestCopies* only = nullptr);

// Called for each new request: an earlier request with the same handle may have been completed from C,
// leaving its copies here.
inline void forget_copies(int code, const int* request) {
  if (any_request_has_copies.load(std::memory_order_relaxed) && code == MPI_SUCCESS) drop_copies(*request);
}

// What a call does with the requests given to it.
enum class RequestAction { examined, started, freed };

// Wraps a call that takes requests. Fills the copies of those that start, and writes back the copies of those
// that complete.
class CopySync {
 public:
  CopySync(int* requests, int count, RequestAction what) {
    if (any_request_has_copies.load(std::memory_order_relaxed)) [[unlikely]]
      begin(requests, count, what);
  }
  CopySync(const CopySync&) = delete;
  ~CopySync() {
    if (watched_) [[unlikely]]
      end();
  }

 private:
  struct Watched;

  void begin(int* requests, int count, RequestAction what);
  void end();

  std::vector<Watched>* watched_ = nullptr;  // a plain pointer keeps the inline code short
};

}  // namespace weft::fortran
