// What a generated wrapper does: it names its buffer arguments, has them replaced by mirrors, makes the call,
// and passes the result through the function that says when the operation completes.
#pragma once

#include "choice.hpp"
#include "operation.hpp"

namespace mirror {

class Call {
 public:
  Call() = default;
  Call(const Call&) = delete;
  ~Call();

  // `pointer` is the address of the wrapper's parameter.
  void add(Use use, const void* const* pointer, Footprint footprint);
  // May also replace the datatype.
  void add(Use use, const void* const* pointer, MPI_Count count, MPI_Datatype& type);
  void add_partitions(Use use, const void* const* pointer, int partitions, MPI_Count count,
                      MPI_Datatype type);
  void replace_buffers();

  int blocking(int result);
  int nonblocking(int result, const MPI_Request* request);
  int persistent(int result, const MPI_Request* request);
  int one_sided(int result, MPI_Win win, int target, const MPI_Request* request = nullptr);
  int split_begin(int result, MPI_File file);

 private:
  struct Argument {
    Use use;
    const void** pointer;
    Footprint footprint;
  };

  bool mirror_members(Use use, MPI_Datatype& type);

  std::vector<Argument> arguments_;
  std::optional<Operation::Partitions> partitions_;
  std::vector<MPI_Datatype> own_types_;
  const OperationPtr operation_ = std::make_shared<Operation>();
};

// For the calls that end a split collective.
int split_end(int result, MPI_File file);

}  // namespace mirror
