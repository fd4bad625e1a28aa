// One MPI call of the program, as the checks see it: its row of the API table, and its arguments.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "api/checker.hpp"

namespace weft::check {

using api::CheckerHost;
using api::Handle;
using api::HandleKind;
using api::Word;

// One parameter of a row. It covers as many C arguments as it has names.
struct Parameter {
  enum class Direction : std::uint8_t { in, out, inout };

  std::string_view kind;  // as in spec/README.md, without the direction
  std::string_view name;  // of the first C argument
  Direction direction = Direction::in;
  int position = 0;  // of the first C argument
};

struct Row {
  // `text` must outlive the row.
  Row(std::string_view call, std::string_view text);

  // The first parameter of that kind, or null.
  const Parameter* find(std::string_view kind) const;
  const Parameter* find(std::string_view kind, Parameter::Direction direction) const;

  std::string_view body;  // the same for all forms of a call
  std::vector<Parameter> parameters;
  bool is_large;  // the _c form
  bool is_collective = false;
  bool is_persistent = false;
  bool is_query = true;       // has no buffer, request or window, and makes or frees no object
  int request_position = -1;  // of the request that the call returns
};

// Memory that a call reads or writes.
struct BufferArgument {
  BufferArgument(const Buffer& given, std::string_view called, bool writes)
      : buffer(given), type(given.type), name(called), is_written(writes) {}

  Buffer buffer;
  TypeRef type;  // the program may free it while an operation is pending
  std::string_view name;
  bool is_written;
  bool is_inner_block = false;  // of a v or w collective, and neither the first nor the last
};

// A send that the current call is going to start.
struct IntendedSend {
  const Team* team;
  int rank;
  int tag;
  Buffer data;
  Call call;
};

// Thrown at an argument that the call itself is going to reject. The checks then leave the call alone.
struct InvalidArgument {};

class Invocation : NonMovable {
 public:
  Invocation(const CheckerHost& host, const Row& its_row, const Call& made, std::span<const Word> words);

  // `part` counts the C arguments of the parameter from 0.
  Word word(const Parameter& parameter, int part = 0) const { return words_[parameter.position + part]; }
  void* pointer(const Parameter& parameter, int part = 0) const {
    return reinterpret_cast<void*>(word(parameter, part));
  }
  // The first argument of a kind that the row has.
  int number(std::string_view kind) const { return static_cast<int>(word(*row.find(kind))); }
  bool is_in_place(const Parameter& parameter, int part = 0) const {
    return api::is(pointer(parameter, part), host_.constants.in_place);
  }
  // The handle of the request that the call has returned.
  Handle new_request() const;

  // These throw InvalidArgument.
  Buffer buffer(const void* base, Size count, Handle type) const;
  // For the kinds that are an address, a count and a datatype.
  Buffer buffer(const Parameter& data) const { return buffer(pointer(data), word(data, 1), word(data, 2)); }
  template <class Object>
  Object& object(const Parameter& parameter) const {
    return static_cast<Object&>(object(Object::kind, parameter));
  }

  // Adds to `buffers`, unless the buffer is empty.
  void uses(const Buffer& memory, std::string_view name, bool is_written);

  const Row& row;
  Call call;  // its site is the program's, outside the Fortran bindings
  const std::thread::id thread = std::this_thread::get_id();
  bool is_nested = false;  // made by a callback, inside another call
  bool has_failed = false;
  std::optional<ContextId> freed;  // of the communicator or window that the call frees
  std::vector<BufferArgument> buffers;
  std::vector<IntendedSend> sends;
  std::vector<Handle> requests;  // those given to the call

 private:
  api::Object& object(HandleKind kind, const Parameter& parameter) const;

  const CheckerHost& host_;
  std::array<Word, 16> words_{};
};

}  // namespace weft::check
