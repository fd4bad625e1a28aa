#include "launcher/output_writer.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include <cassert>
#include <cerrno>
#include <climits>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <utility>

#include "base/error.hpp"
#include "os/files.hpp"
#include "os/local_socket.hpp"

namespace weft::launcher {
namespace {

// Returns the errno, or 0. Another process that shares the descriptor may have made it non-blocking.
int write_blocking(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    pollfd writable{descriptor, POLLOUT, 0};
    if (const ssize_t written = ::write(descriptor, bytes.data(), bytes.size()); written >= 0)
      bytes.remove_prefix(written);
    else if (errno == EAGAIN)
      ::poll(&writable, 1, -1);
    else if (errno != EINTR)
      return errno;
  }
  return 0;
}

// True for /dev/null, and for a pipe that has space. A terminal or a file gives no such promise.
bool takes_without_blocking(int descriptor, Size size) {
  struct stat file {};
  pollfd writable{descriptor, POLLOUT, 0};
  if (size > PIPE_BUF || ::fstat(descriptor, &file) != 0) return false;
  return S_ISFIFO(file.st_mode) ? ::poll(&writable, 1, 0) == 1
                                : S_ISCHR(file.st_mode) && !::isatty(descriptor);
}

// A job may have more files than a process can keep open.
class OutputFiles {
 public:
  // Returns the errno, or 0.
  int append(const std::string& path, std::string_view bytes) {
    constexpr std::size_t most_open = 64;
    if (open_.size() >= most_open && !open_.contains(path)) open_.erase(open_.begin());
    os::Descriptor& file = open_[path];
    if (!file) {
      const bool is_first = begun_.insert(path).second;
      std::error_code ignored;  // open() reports the cause
      if (is_first) std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
      file = os::Descriptor(
          ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (is_first ? O_TRUNC : 0), 0666));
    }
    return file ? write_blocking(file.get(), bytes) : errno;
  }

 private:
  std::map<std::string, os::Descriptor> open_;
  std::set<std::string> begun_;
};

}  // namespace

void OutputWriter::write(int descriptor, std::string_view bytes) {
  if (bytes.empty()) return;
  if (queue_.empty() || queue_.back().descriptor != descriptor) queue_.push_back({descriptor});
  queue_.back().bytes += bytes;
  queued_bytes_ += std::ssize(bytes);
}

// A chunk counts as a byte more, so that unwritten() also shows a file that is yet to be created.
void OutputWriter::write_to_file(const std::string& path, std::string_view bytes) {
  if (queue_.empty() || queue_.back().path != path) {
    queue_.push_back({-1, path});
    ++queued_bytes_;
  }
  queue_.back().bytes += bytes;
  queued_bytes_ += std::ssize(bytes);
}

void OutputWriter::watch(Poller& poller) {
  // A short job that prints a few lines is spared the start of the thread.
  if (!batch_ && queue_.size() == 1 && takes_without_blocking(queue_[0].descriptor, queued_bytes_)) {
    if (const int error = write_blocking(queue_[0].descriptor, queue_[0].bytes); error_ == 0) error_ = error;
    queue_.clear();
    queued_bytes_ = 0;
    poller.at(0, [] {});  // the caller may be waiting for unwritten() to fall
  }
  if (batch_bytes_ == 0 && queued_bytes_ > 0) {
    assert(!queue_.empty());
    if (!batch_) start_thread();
    batch_->chunks = std::exchange(queue_, {});
    batch_bytes_ = std::exchange(queued_bytes_, 0);
    os::write_all(socket_.get(), "w");
  }
  if (batch_bytes_ == 0) return;
  poller.on_readable(socket_.get(), [this] {
    int error = 0;
    if (::read(socket_.get(), &error, sizeof error) <= 0) return;
    batch_bytes_ = 0;
    if (error_ != 0) return;
    error_ = error;
    failed_file_ = batch_->failed_file;
  });
}

// Not a std::thread, which crashes in a static program with a glibc older than 2.34.
void OutputWriter::start_thread() {
  auto batch = std::make_unique<Batch>();
  std::tie(socket_, batch->socket) = os::stream_pair();
  pthread_t thread;
  if ((errno = ::pthread_create(&thread, nullptr, run_thread, batch.get())) != 0)
    fail_system("cannot start the thread that writes the job's output");
  ::pthread_detach(thread);
  batch_ = batch.release();
}

void* OutputWriter::run_thread(void* argument) {
  const std::unique_ptr<Batch> batch(static_cast<Batch*>(argument));
  OutputFiles files;
  for (char wake_up = 0; TEMP_FAILURE_RETRY(::read(batch->socket.get(), &wake_up, 1)) == 1;) {
    int first_error = 0;
    for (const Chunk& chunk : batch->chunks) {
      const int error = chunk.descriptor < 0 ? files.append(chunk.path, chunk.bytes)
                                             : write_blocking(chunk.descriptor, chunk.bytes);
      if (first_error != 0 || error == 0) continue;
      first_error = error;
      batch->failed_file = chunk.path;
    }
    write_blocking(batch->socket.get(), {reinterpret_cast<const char*>(&first_error), sizeof first_error});
  }
  return nullptr;
}

}  // namespace weft::launcher
