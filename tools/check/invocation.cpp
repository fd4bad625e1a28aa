#include "check/invocation.hpp"

#include <algorithm>
#include <cassert>

#include "base/text.hpp"

namespace weft::check {
namespace {

using Direction = Parameter::Direction;

bool needs_checks(const Parameter& parameter) {
  const std::string_view kind = parameter.kind;
  const bool is_handle =
      kind == "comm" || kind == "group" || kind == "datatype" || kind == "op" || kind == "file";
  return kind == "data" || kind.starts_with("request") || kind == "win" || kind == "lazy_out_comm" ||
         (is_handle && parameter.direction != Direction::in);
}

}  // namespace

Row::Row(std::string_view call, std::string_view text) : is_large(call.ends_with("_c")) {
  const std::vector<std::string_view> fields = split(text, ',');
  body = fields.front();
  is_persistent = body.ends_with("_init");
  int position = 0;
  for (const std::string_view field : std::span(fields).subspan(1)) {
    const std::vector<std::string_view> words = split(field, ':');
    Parameter parameter{words[0], words.size() > 1 ? words[1] : "", Direction::in, position};
    if (const std::size_t space = parameter.kind.find(' '); space != std::string_view::npos) {
      parameter.direction = parameter.kind.starts_with("out") ? Direction::out : Direction::inout;
      parameter.kind.remove_prefix(space + 1);
    }
    position += static_cast<int>(words.size()) - 1;

    const bool is_form = parameter.kind.ends_with("_form");
    is_collective |= is_form;
    is_persistent |= parameter.kind == "persistent_form";
    if ((is_form && words.size() > 1) || words[0] == "out request") request_position = position - 1;
    is_query = is_query && !is_form && !needs_checks(parameter);
    parameters.push_back(parameter);
  }
}

const Parameter* Row::find(std::string_view kind) const {
  for (const Parameter& parameter : parameters)
    if (parameter.kind == kind) return &parameter;
  return nullptr;
}

const Parameter* Row::find(std::string_view kind, Direction direction) const {
  for (const Parameter& parameter : parameters)
    if (parameter.direction == direction && parameter.kind == kind) return &parameter;
  return nullptr;
}

Invocation::Invocation(const CheckerHost& host, const Row& its_row, const Call& made,
                       std::span<const Word> words)
    : row(its_row), call(made), host_(host) {
  assert(words.size() <= words_.size());
  std::copy(words.begin(), words.end(), words_.begin());
}

Handle Invocation::new_request() const {
  return host_.handle_at(HandleKind::request, reinterpret_cast<void*>(words_[row.request_position]), 0);
}

Buffer Invocation::buffer(const void* base, Size count, Handle type) const {
  const std::optional<Buffer> decoded = host_.buffer(base, count, type);
  if (!decoded) throw InvalidArgument();
  return *decoded;
}

api::Object& Invocation::object(HandleKind kind, const Parameter& parameter) const {
  const bool is_pointer = parameter.direction != Direction::in;
  if (is_pointer && !pointer(parameter)) throw InvalidArgument();
  api::Object* found =
      host_.object(kind, is_pointer ? host_.handle_at(kind, pointer(parameter), 0) : word(parameter));
  if (!found) throw InvalidArgument();
  return *found;
}

void Invocation::uses(const Buffer& memory, std::string_view name, bool is_written) {
  if (memory.size() > 0) buffers.emplace_back(host_.locate(memory), name, is_written);
}

}  // namespace weft::check
