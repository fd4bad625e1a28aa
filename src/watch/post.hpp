// Questions and answers between the watchers of a job's ranks, over the links that its messages take.
//
// A rank answers whenever its program is inside MPI, so one that computes or is stopped stays silent.
// Since links keep order, an answer also shows that all which was sent before the question has arrived.
#pragma once

#include <functional>
#include <map>

#include "comm/pack_buffer.hpp"
#include "p2p/endpoint.hpp"

namespace weft::watch {

enum class Topic : std::uint8_t {
  echo,       // an empty answer
  testimony,  // see testimony.hpp
  flush,      // answers once its messages to some ranks have arrived
  own_part,   // of a survey
  relay,      // surveys a range of ranks
};

class Post final : Service, Task {
 public:
  struct Asker {
    Peer* peer;
    Ticket ticket;
  };
  using Handler = std::function<void(PackBuffer& answer)>;
  using Desk = std::function<void(Topic topic, PackBuffer& question, Asker asker)>;

  // `desk` answers each question, then or later. Like the handlers it runs between polls.
  Post(Endpoint& endpoint, Desk desk);
  ~Post();

  // False if the rank may not be asked; `handler` then never runs.
  bool ask(int rank, Topic topic, const PackBuffer& question, Handler handler);
  void answer(Asker asker, const PackBuffer& answer);
  // Runs `then` once all that has been sent to those ranks has arrived, or at once with false.
  void flush(FunctionRef<bool(int rank)> is_wanted, const std::function<void(bool)>& then);

  // True if a question to the rank has been open for longer than `patience`.
  bool is_overdue(int rank, os::Nanoseconds patience) const;
  bool has_open_questions() const { return !open_.empty(); }

  // Ranks may now exit without a word, and a first message to one that has would look like a failure.
  void avoid_strangers() { avoids_strangers_ = true; }
  void stop_asking() { is_asking_ = false; }
  // Nothing is asked after that, nor once a rank of the job has been lost.
  bool is_asking() const { return is_asking_ && !has_lost_a_rank(); }
  bool has_lost_a_rank() const;

 private:
  enum class Role : std::uint32_t { question, answer };
  struct Letter {
    Peer* from;
    Ticket ticket;
    Role role;
    std::string bytes;
  };
  struct OpenQuestion {
    int rank;
    os::Nanoseconds asked_at;
    Handler handler;
  };

  Peer* reach(int rank);
  void send(Peer& to, Ticket ticket, Role role, std::string_view bytes);
  void on_message(Peer& from, const Header& header, Bytes payload) override;
  void run() override;

  Endpoint& endpoint_;
  const Desk desk_;
  std::uint64_t last_ticket_ = 0;
  std::map<Ticket, OpenQuestion> open_;
  std::map<ProcessId, std::string> unfinished_;  // the first pieces of a long letter
  std::vector<Letter> arrived_;
  bool is_asking_ = true;
  bool avoids_strangers_ = false;
};

}  // namespace weft::watch
