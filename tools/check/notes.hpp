// Notes are the messages between the checkers of two ranks. They bypass matching and flow control.
//
// A *label* is a number that stands for a call site together with a datatype. Its sender defines it to each
// peer once, in a note that precedes its first use. So a rank that finds a fault has the other rank's side of
// it at hand, although a message carries only 32 bits for the checker.
#pragma once

#include <cstring>
#include <map>
#include <set>
#include <tuple>

#include "check/type_signature.hpp"

namespace weft::check {

// The first field of each note.
enum class NoteKind : std::uint32_t { label, collective, access };

template <class Note>
Note read_note(Bytes bytes) {
  if (bytes.size() < sizeof(Note)) reject_message("a note for the checker that is too short");
  Note note;
  std::memcpy(static_cast<void*>(&note), bytes.data(), sizeof note);
  return note;
}

// What a label stands for.
struct RemoteCall {
  TypeSignature signature(Size bytes) const { return unit.repeated(unit_size ? bytes / unit_size : 0); }
  std::string amount(Size bytes) const { return amount_words(bytes, unit_words, unit_size); }
  // "MPI_Send of rank 0 at heat.c:20 (exchange)"
  std::string describe() const;

  int rank;  // in MPI_COMM_WORLD
  std::string name;
  std::string site;
  std::string unit_words;
  Size unit_size;
  TypeSignature unit;
};

class Labels {
 public:
  using Label = std::uint32_t;
  static constexpr Label none = 0;

  explicit Labels(const CheckerHost& host) : host_(host) {}

  // Another job need not run the checker, so it gets no notes.
  bool can_reach(ProcessId process) const { return process.job == host_.state.process().identity().self.job; }
  // Returns `none` if the peer cannot be reached, or if a program with ever new datatypes has used up all
  // labels.
  Label define_for(ProcessId peer, const Call& call, const Datatype& type);
  void on_definition(ProcessId sender, Bytes note);
  // Null for `none`.
  const RemoteCall* find(ProcessId sender, Label label) const;

 private:
  const CheckerHost& host_;
  std::map<std::tuple<const void*, const char*, std::uint64_t, Size>, Label> own_;
  std::set<std::pair<int, Label>> defined_;
  std::map<std::pair<int, Label>, RemoteCall> received_;
};

}  // namespace weft::check
