#include "comm/pack_buffer.hpp"

#include <cstdint>

#include "base/error.hpp"

namespace weft {

PackBuffer PackBuffer::wrap(FunctionRef<PackBuffer()> work) {
  try {
    return PackBuffer().put(ErrorClass::success).append(work());
  } catch (const std::exception&) {
    const Error error = current_error();
    return PackBuffer().put(error.error_class()).put_text(error.message());
  }
}

PackBuffer PackBuffer::unwrap() {
  const auto outcome = take<ErrorClass>();
  if (outcome != ErrorClass::success) throw Error(outcome, take_text());
  return std::move(*this);
}

PackBuffer& PackBuffer::put_text(std::string_view text) {
  put<std::uint64_t>(text.size());
  bytes_ += text;
  return *this;
}

PackBuffer& PackBuffer::put_group(const Group& group) {
  put<std::uint64_t>(group.runs().size());
  for (const Group::Run& run : group.runs()) put(run);
  return *this;
}

PackBuffer& PackBuffer::append(const PackBuffer& other) {
  bytes_ += other.bytes();
  return *this;
}

std::string PackBuffer::take_text() { return std::string(take_bytes(take<std::uint64_t>())); }

GroupRef PackBuffer::take_group() {
  auto group = make_ref<Group>();
  for (auto runs = take<std::uint64_t>(); runs > 0; --runs) group->append(take<Group::Run>());
  return group;
}

std::string_view PackBuffer::take_bytes(std::size_t count) {
  if (count > bytes().size())
    fail(ErrorClass::other, "the processes disagree on what they are doing: are all in the same call?");
  const std::string_view front = bytes().substr(0, count);
  taken_ += count;
  return front;
}

}  // namespace weft
