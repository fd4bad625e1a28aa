// The link to one peer, over as many lanes as the two have ports in common.
//
// Messages are numbered, and take one lane until it fails. Those that it leaves in doubt are sent again
// on another, or over TCP; the receiver drops what it has seen and holds back what comes early.
#pragma once

#include <deque>
#include <map>

#include "transport/verbs/transfers.hpp"

namespace weft::verbs {

class VerbsLink final : public Link, public Hook<Fabric>, Partner {
 public:
  VerbsLink(Fabric& fabric, ProcessId process, Address published, const std::vector<Path>& paths);

  Sent try_send(const Header& header, Bytes payload) override;
  std::byte* reserve(Size size) override;
  void commit(const Header& header, Size size) override;
  bool read(MutableBytes into, std::uint64_t remote, const RemoteKey& key, Completion& done) override;
  bool write(Bytes from, std::uint64_t remote, const RemoteKey& key, Completion& done) override;

  void on_signal(const Signal& signal, Bytes payload);
  void on_control_lost(const Error& why);
  void on_tick();
  // Does what has become possible. False if something is left for later.
  bool advance();

  // True once all that was sent has arrived, or never will.
  bool settle();
  // Tells the peer that this process may exit, or that it has come back for a session.
  void set_closed(bool is_closed);

 private:
  enum class Way : std::uint8_t { unused, rails, tcp, none };

  void on_frame(Bytes frame) override;
  void stir() override;
  void resend(std::vector<FrameCopy> frames) override;
  void on_lane_failed() override;
  void ask_if_alive() override;

  void start();
  [[gnu::noinline]] Sent send_slowly(const Header& header, Bytes payload);
  bool has_room_for(Size frame_size);
  std::byte* place_frame(Size frame_size);
  void send_frame(Size frame_size);
  bool send_again();
  bool transfer(bool is_write, MutableBytes local, std::uint64_t remote, const RemoteKey& key,
                Completion& done);
  void deliver(Bytes frame);

  // In healing.cpp.
  void check_for_exit();
  void announce_healing(const Lane& working);
  void on_all_lanes_dead();
  std::string list_faults() const;
  Error explain_failure() const;

  Fabric& fabric_;
  std::deque<Lane> lanes_;
  Transfers transfers_{fabric_, lanes_};
  Way way_ = Way::unused;
  Lane* carrier_ = nullptr;          // of messages
  QueuePair* quick_pair_ = nullptr;  // the carrier's, while nothing is in doubt
  Slot* reserved_ = nullptr;
  FrameCopy staged_;  // where a frame is written if no lane takes it
  bool owes_room_ = false;
  Size wanted_size_ = 0;  // of the frame that found no room

  std::uint32_t next_sent_ = 0, next_expected_ = 0;
  std::deque<FrameCopy> in_doubt_;
  std::map<std::uint32_t, FrameCopy> early_;

  int ticks_without_rails_ = -1;  // counts while the last question to the peer is open
  bool peer_has_answered_ = false;
  bool said_goodbye_ = false;
};

}  // namespace weft::verbs
