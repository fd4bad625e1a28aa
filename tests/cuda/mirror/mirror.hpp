// GPU memory that stands for some ranges of host memory, at the same distances from each other.
//
// The mirror remembers what it last copied in either direction, and copies back only the bytes that have
// changed since. So buffers may interleave, and a write into a datatype's gap reaches the program. Each range
// has a guard on both sides, where a write ends the test.
#pragma once

#include <map>
#include <memory>

#include "gpu.hpp"

namespace mirror {

class Mirror {
 public:
  // Ranges can be added anywhere in `room`.
  Mirror(Range room, bool is_writable);

  // What to add to a host address.
  Address shift() const { return shift_; }
  bool has_room_for(Range range) const { return room_.contains(range); }
  bool is_writable() const { return is_writable_; }

  // Copies the range in. It overlaps no other.
  void add(Range range);
  // Copies back and forgets the range that starts there.
  void remove(Address start);

  void copy_in(Range part = everything);
  // Writes only what the host has changed, since other ranks may be writing the rest.
  void copy_in_changes();
  void copy_back(Range part = everything);

 private:
  static constexpr std::size_t guard = 64;

  struct Piece {
    Range data;
    Range guarded;                   // a guard ends where the next piece's data starts
    std::unique_ptr<char[]> shadow;  // as last copied, with whole guards

    char* shadow_at(Address address) const { return shadow.get() + (address - data.start + guard); }
  };

  void take_changes(const Piece& piece, Range range, const char* now) const;

  const Range room_;
  const bool is_writable_;
  const Allocation allocation_;
  const Address shift_;
  std::map<Address, Piece> pieces_;
};

}  // namespace mirror
