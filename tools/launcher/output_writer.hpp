// Writes the job's output from a thread of its own.
//
// A write to a file blocks for minutes while NFS or Lustre fails over, and poll() does not warn of that.
// The front end's loop must go on meanwhile, or the other hosts would miss its heartbeats and end the job.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/types.hpp"
#include "launcher/poller.hpp"
#include "os/descriptor.hpp"

namespace weft::launcher {

class OutputWriter : NonMovable {
 public:
  // Never blocks. The bytes of all calls are written in order.
  void write(int descriptor, std::string_view bytes);
  // The same for a file. The first call for a path makes it empty, and creates it and its folders if need be.
  void write_to_file(const std::string& path, std::string_view bytes);
  void watch(Poller& poller);

  Size unwritten() const { return queued_bytes_ + batch_bytes_; }
  // The errno of the first write that failed, or 0.
  int error() const { return error_; }
  // The file of that write, if it had one.
  const std::string& failed_file() const { return failed_file_; }

 private:
  struct Chunk {
    int descriptor;  // negative for a file
    std::string path;
    std::string bytes;
  };
  // The loop hands a batch to the thread by sending a byte, and the thread hands it back by sending an errno.
  struct Batch {
    std::vector<Chunk> chunks;
    std::string failed_file;
    os::Descriptor socket;  // the thread's end
  };

  void start_thread();
  static void* run_thread(void* batch);

  std::vector<Chunk> queue_;
  Batch* batch_ = nullptr;  // owned by the thread, which may still be blocked when this object has gone
  os::Descriptor socket_;
  Size queued_bytes_ = 0, batch_bytes_ = 0;
  int error_ = 0;
  std::string failed_file_;
};

}  // namespace weft::launcher
