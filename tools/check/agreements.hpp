// Compares what two ranks give to one collective call. One of them tells the other in a note, and the other
// compares it with what it expects, as soon as it has both.
#pragma once

#include <map>

#include "check/notes.hpp"

namespace weft::check {

class Agreements {
 public:
  // Identifies a collective call on all its ranks.
  struct Step {
    Communicator& comm;
    std::uint64_t sequence;
    Call call;
  };

  // What two ranks must have in common. Only the size and the datatype of `data` count.
  struct Terms {
    Buffer data = {};
    int root = 0;
    bool has_no_precede = false, has_no_succeed = false;  // of a fence
  };

  Agreements(const CheckerHost& host, const Reporter& reporter, Labels& labels)
      : host_(host), reporter_(reporter), labels_(labels) {}

  // Counts a collective call. Nothing on an intercommunicator or across jobs, where ranks are not compared.
  std::optional<Step> begin(Communicator& comm, const Call& call);
  void forget(ContextId freed) { sequences_.erase(freed); }

  // For terms that all ranks share: each is compared with the next, so that none talks to many.
  void share(const Step& step, const Terms& terms);
  // For one block. `edge` tells several blocks between two ranks apart.
  void send_block(const Step& step, int to, const Buffer& block, int edge = 0);
  void expect_block(const Step& step, int from, const Buffer& block, int edge = 0);

  // Returns once all that the step expects has been compared.
  void wait(const Step& step) const;
  void wait_for_all() const;

  void on_note(Bytes bytes);

 private:
  static constexpr int shared_edge = -1;

  struct Key {
    auto operator<=>(const Key&) const = default;

    ContextId context;
    std::uint64_t sequence;
    int source, edge;
  };

  struct Note {
    NoteKind kind = NoteKind::collective;
    Labels::Label label;
    Key key;
    Size bytes;
    int root;
    std::int16_t has_no_precede, has_no_succeed;
  };

  struct Expected {
    Ref<Team> comm;
    Call call;
    Terms terms;
    TypeRef type;
  };

  void send(const Step& step, int to, int edge, const Terms& terms);
  void expect(const Step& step, int from, int edge, const Terms& terms);
  void wait_for(Key key, Ref<Team> comm) const;
  void compare(const Expected& own, const Note& note) const;

  const CheckerHost& host_;
  const Reporter& reporter_;
  Labels& labels_;
  std::map<ContextId, std::uint64_t> sequences_;
  // A context id may be used again once its communicator is freed, so keys may repeat. The oldest pair up.
  std::multimap<Key, Note> early_;
  std::multimap<Key, Expected> expected_;
};

}  // namespace weft::check
