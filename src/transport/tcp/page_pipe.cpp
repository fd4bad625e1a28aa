#include "transport/tcp/page_pipe.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/uio.h>

#include <cassert>
#include <cerrno>
#include <csignal>

namespace weft::tcp {
namespace {

constexpr int pipe_size = 256 * KiB;

// splice() has no MSG_NOSIGNAL, so a dead peer would kill the program with SIGPIPE.
Size splice_quietly(int pipe, int socket, Size size, unsigned flags) {
  sigset_t broken_pipe, before;
  ::sigemptyset(&broken_pipe);
  ::sigaddset(&broken_pipe, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  const Size count = ::splice(pipe, nullptr, socket, nullptr, size, SPLICE_F_NONBLOCK | flags);
  const int error = errno;
  const timespec no_wait{};
  if (count < 0 ? error == EPIPE : count < size) ::sigtimedwait(&broken_pipe, nullptr, &no_wait);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = error;
  return count;
}

}  // namespace

bool PagePipe::claim() {
  if (is_claimed_.exchange(true, std::memory_order_acquire)) return false;
  if (in_ || open()) return true;
  release();
  return false;
}

void PagePipe::release() {
  if (std::exchange(held_, 0) > 0) in_ = {}, out_ = {};
  is_claimed_.store(false, std::memory_order_release);
}

bool PagePipe::open() {
  int ends[2];
  if (::pipe2(ends, O_NONBLOCK | O_CLOEXEC) != 0) return false;
  os::Descriptor out(ends[0]), in(ends[1]);
  if (::fcntl(in.get(), F_SETPIPE_SZ, pipe_size) < 0) return false;
  in_ = std::move(in);
  out_ = std::move(out);
  return true;
}

std::optional<Size> PagePipe::send(int socket, Bytes bytes) {
  assert(is_claimed_ && held_ <= std::ssize(bytes));
  if (held_ == 0) {
    const iovec pages{const_cast<std::byte*>(bytes.data()), bytes.size()};
    const Size taken = ::vmsplice(in_.get(), &pages, 1, SPLICE_F_NONBLOCK);
    if (taken <= 0) return std::nullopt;
    held_ = taken;
  }
  // Without SPLICE_F_MORE, each pipeful would end in a short segment.
  const Size count = splice_quietly(out_.get(), socket, held_, held_ < std::ssize(bytes) ? SPLICE_F_MORE : 0);
  if (count > 0) held_ -= count;
  return count;
}

}  // namespace weft::tcp
