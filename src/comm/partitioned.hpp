// Partitioned communication (MPI_Psend_init and MPI_Precv_init).
//
// A send and a receive are matched once, by a set-up message that MPI_Psend_init sends. That message names a
// private context id, in which each send partition is an ordinary message whose tag is the partition's
// number. The receiver may divide the same bytes into other partitions.
#pragma once

#include "comm/communicator.hpp"
#include "datatype/buffer.hpp"

namespace weft {

class Partitioned : public Counted {
 public:
  // `first` describes the first partition; the others follow it in memory.
  static Ref<Partitioned> sender(Communicator& comm, const Buffer& first, int partitions, int to, int tag);
  static Ref<Partitioned> receiver(Communicator& comm, const Buffer& first, int partitions, int from,
                                   int tag);
  virtual ~Partitioned() = default;

  // MPI_Start. The request of the previous start must be done.
  virtual RequestPtr start() = 0;
  // mark_ready() throws on a receiver, and has_arrived() on a sender.
  virtual void mark_ready(int partition);
  virtual bool has_arrived(int partition) const;
};

}  // namespace weft
