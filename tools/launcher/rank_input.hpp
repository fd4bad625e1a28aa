// The pipes through which a node's ranks get the input that the front end relays.
#pragma once

#include <list>
#include <string>

#include "launcher/link.hpp"

namespace weft::launcher {

class RankInput {
 public:
  RankInput(int node, Link& uplink) : node_(node), uplink_(uplink) {}

  // Returns the end from which a rank reads.
  os::Descriptor add_reader();
  // Takes the data of a message of Kind::input, and answers it when every reader's pipe has taken the data.
  void give(std::string bytes);
  void watch(Poller& poller);

 private:
  struct Reader {
    os::Descriptor pipe;  // closed when the rank has closed its end
    std::size_t written = 0;
  };

  void write(Reader& reader);
  void answer_if_taken();

  int node_;
  Link& uplink_;
  std::list<Reader> readers_;
  std::string piece_;
};

}  // namespace weft::launcher
