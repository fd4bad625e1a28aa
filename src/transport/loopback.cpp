// The transport that carries a process's messages to itself.
#include <cstring>

#include "transport/transport.hpp"

namespace weft {
namespace {

class Loopback final : public Transport, public Link {
 public:
  explicit Loopback(ProcessId self) : Link(self, {.eager = 64 * KiB, .message = 64 * KiB, .direct = 1}) {}

  Sent try_send(const Header& header, Bytes payload) override {
    return reserve_and_commit(*this, header, payload) ? Sent::yes : Sent::full;
  }

  std::byte* reserve(Size size) override {
    was_full_ = static_cast<Size>(queued_.size()) > max_queued;
    if (was_full_) return nullptr;
    last_record_ = queued_.size();
    queued_.resize(last_record_ + sizeof(Record) + round_up(size, alignof(Record)));
    return queued_.data() + last_record_ + sizeof(Record);
  }

  void commit(const Header& header, Size size) override {
    const Record record{header, size};
    std::memcpy(&queued_[last_record_], &record, sizeof record);
    queued_.resize(last_record_ + sizeof(Record) + round_up(size, alignof(Record)));
  }

  bool read(MutableBytes into, std::uint64_t address, const RemoteKey&, Completion& done) override {
    std::memmove(into.data(), reinterpret_cast<const void*>(address), into.size());
    finished_.add(done);
    return true;
  }

  bool write(Bytes from, std::uint64_t address, const RemoteKey&, Completion& done) override {
    std::memmove(reinterpret_cast<void*>(address), from.data(), from.size());
    finished_.add(done);
    return true;
  }

  std::string_view name() const override { return "self"; }
  std::string address() const override { return {}; }
  Link* connect(ProcessId process) override { return process == peer ? this : nullptr; }
  std::optional<RemoteKey> expose(MutableBytes) override { return RemoteKey{}; }
  bool prepare_to_sleep(Wakeup&) override { return is_idle(); }
  bool close() override { return true; }
  std::vector<Traffic> traffic() const override { return {}; }

  bool poll(Sink& sink) override {
    if (is_idle()) return false;
    // Replies are delivered in the same poll, so that one MPI_Test completes a small transfer to oneself.
    bool has_new_space = false;
    do {
      has_new_space |= std::exchange(was_full_, false);
      deliver_queued(sink);
    } while (!queued_.empty());
    finished_.report();
    if (has_new_space) sink.on_space(*this);
    return true;
  }

 private:
  struct alignas(16) Record {
    Header header;
    Size size = 0;
  };

  static constexpr Size max_queued = 256 * KiB;

  void deliver_queued(Sink& sink) {
    delivering_.clear();
    delivering_.swap(queued_);
    for (std::size_t at = 0; at < delivering_.size();) {
      const auto record = load_unaligned<Record>(&delivering_[at]);
      sink.on_message(*this, record.header, bytes_at(delivering_.data() + at + sizeof record, record.size));
      at += sizeof record + round_up(record.size, alignof(Record));
    }
  }

  bool is_idle() const { return queued_.empty() && finished_.empty(); }

  std::vector<std::byte> queued_;
  std::vector<std::byte> delivering_;
  std::size_t last_record_ = 0;
  bool was_full_ = false;
  FinishedTransfers finished_;
};

}  // namespace

std::unique_ptr<Transport> open_loopback(ProcessId self) { return std::make_unique<Loopback>(self); }

}  // namespace weft
