// Contiguous copies of array sections, and the requests that still use some.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "fortran/shape.hpp"

namespace weft::fortran {

struct Copy {
  Shape shape;
  std::unique_ptr<std::byte[]> bytes;
  bool is_written;  // by the call

  void fill() const { shape.gather(bytes.get()); }
  void empty() const {
    if (is_written) shape.scatter(bytes.get());
  }
};

// Nearly always false, and then a call pays for nothing else in this file.
extern std::atomic<bool> any_request_has_copies;

struct RequestCopies;
using CopiesByRequest = std::map<int, std::shared_ptr<RequestCopies>>;

// The copies of one call. It allocates in add(), because give_to() comes after the operation has started, and
// must not fail.
class PendingCopies {
 public:
  bool empty() const { return entry_.empty(); }
  // Returns the copy's bytes.
  void* add(Copy copy);
  void give_to(int request, bool is_persistent);
  // Does nothing after give_to().
  void write_back() const;

 private:
  CopiesByRequest entry_;  // at most one
};

void drop_copies(int request);

// For a new request. An earlier one with its handle may have been completed from C.
inline void forget_copies(int code, const int* request) {
  if (any_request_has_copies.load(std::memory_order_relaxed) && code == MPI_SUCCESS) drop_copies(*request);
}

// What a call does with the requests given to it.
enum class Requests { examined, started, abandoned };

// Brackets such a call. It fills the copies of requests that start, and empties those of requests that end.
class CopyWatch {
 public:
  CopyWatch(int* requests, int count, Requests what) {
    if (any_request_has_copies.load(std::memory_order_relaxed)) [[unlikely]]
      begin(requests, count, what);
  }
  CopyWatch(const CopyWatch&) = delete;
  ~CopyWatch() {
    if (watched_) [[unlikely]]
      end();
  }

 private:
  struct Watched;

  void begin(int* requests, int count, Requests what);
  void end();

  std::vector<Watched>* watched_ = nullptr;  // a plain pointer keeps the inline code short
};

}  // namespace weft::fortran
