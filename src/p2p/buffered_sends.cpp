#include "p2p/buffered_sends.hpp"

namespace weft {

class BufferedSends::Copy final : public Hook<>, public Request::Listener {
 public:
  Copy(BufferedSends& buffer, const Address& to, const Buffer& data)
      : owner(&buffer),
        number(++buffer.sends_),
        bytes(new std::byte[data.size()]),
        request(to, Buffer::of_bytes(bytes.get(), data.size()), SendMode::standard,
                {.is_nonblocking = true}) {
    data.copy_out(0, bytes.get(), data.size());
    request.notify(*this);
  }

  void on_done(Request&) override {
    if (owner) owner->on_sent(*this);
    delete this;
  }

  BufferedSends* owner;
  const std::uint64_t number;
  const std::unique_ptr<std::byte[]> bytes;
  SendRequest request;
};

class BufferedSends::Flush final : public Request, public Hook<> {
 public:
  explicit Flush(const BufferedSends& buffer) : last(buffer.sends_), owner_(buffer) {}
  ~Flush() override {
    if (is_linked()) unlink();
  }

  void describe(WaitRecord& record) const override {
    if (is_done()) return;
    for (const Copy& copy : owner_.copies_)
      if (copy.number <= last) copy.request.describe(record);
  }

  const std::uint64_t last;

 private:
  const BufferedSends& owner_;
};

BufferedSends::~BufferedSends() {
  while (!copies_.empty()) copies_.pop_front().owner = nullptr;
  complete_flushes();
}

void BufferedSends::send(const Address& to, const Buffer& data) {
  if (to.rank == no_process) return;
  const auto fits = [&] { return data.size() <= capacity_ - used_; };
  while (!fits() && !copies_.empty() && endpoint_.progress.poll()) continue;
  if (!fits())
    fail(
        ErrorClass::buffer,
        "a buffered message of {} bytes does not fit: the attached buffer has {} bytes, and earlier messages "
        "hold {} of them; attach a larger buffer or MPI_BUFFER_AUTOMATIC",
        data.size(), capacity_, used_);

  auto* copy = new Copy(*this, to, data);
  used_ += data.size();
  copies_.push_back(*copy);
  try {
    endpoint_.messenger.start(copy->request);
  } catch (...) {
    copy->on_done(copy->request);
    throw;
  }
  if (!copies_.empty()) endpoint_.progress_thread.expect_work();
}

RequestPtr BufferedSends::start_flush() {
  std::unique_ptr<Flush> flush(new (endpoint_.pool) Flush(*this));
  flushes_.push_back(*flush);
  complete_flushes();
  return flush;
}

void BufferedSends::flush() { endpoint_.progress.wait(*start_flush()); }

void BufferedSends::on_sent(Copy& copy) {
  used_ -= copy.request.buffer.size();
  copy.unlink();
  complete_flushes();
}

void BufferedSends::complete_flushes() {
  while (!flushes_.empty() && (copies_.empty() || copies_.front().number > flushes_.front().last))
    flushes_.pop_front().complete();
}

}  // namespace weft
