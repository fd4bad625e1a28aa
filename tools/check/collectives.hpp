// Collective calls: which of their buffers count on this rank, and what the ranks must agree on.
#pragma once

#include "check/agreements.hpp"

namespace weft::check {

class Collective {
 public:
  // Reads the arguments, and fills in the call's buffers.
  Collective(const CheckerHost& host, Invocation& call);

  // Compares the arguments with those of other ranks. A blocking call waits for the result and for all ranks,
  // as the standard allows any collective to.
  void compare(Agreements& agreements, const Reporter& reporter) const;

 private:
  // The blocks of the send or the receive argument. None if it does not count on this rank, or is in place.
  struct Blocks {
    Buffer operator[](int index) const {
      return listed.empty() ? first.elements(index * stride, first.count) : listed[index];
    }

    int count = 0;
    Buffer first = {};
    Size stride = 0;  // in elements; 0 if all peers get the same block
    std::vector<Buffer> listed = {};
  };

  void read_broadcast();
  void read_reduction();
  void read_exchange();
  void read_neighborhood();
  Blocks read_blocks(const Parameter& data, int count, bool is_one_for_all) const;
  void use(const Blocks& blocks, const Parameter& data);
  void compare_own_block(const Reporter& reporter, const Buffer& sent, const Buffer& received) const;
  void compare_neighbors(Agreements& agreements, const Agreements::Step& step) const;
  void compare_pairs(Agreements& agreements, const Agreements::Step& step) const;

  const CheckerHost& host_;
  Invocation& call_;
  const std::string_view body_;
  Communicator& comm_;
  const bool has_root_;
  const int root_;
  const bool is_root_;
  const bool is_member_;  // sends to the root or receives from it
  Blocks send_, receive_;
  Buffer shared_;           // has the same signature on all ranks
  bool has_pairs_ = false;  // the signature may differ for each pair of ranks
};

}  // namespace weft::check
