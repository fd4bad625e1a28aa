#include "check/objects.hpp"

#include <cstdlib>

namespace weft::check {
namespace {

struct Freeable {
  std::string_view kind;  // of the parameter
  HandleKind handle_kind;
  const char* noun;
};

// Infos, error handlers and sessions may outlive MPI_Finalize.
constexpr Freeable freeables[] = {
    {"comm", HandleKind::comm, "communicator"}, {"lazy_out_comm", HandleKind::comm, "communicator"},
    {"group", HandleKind::group, "group"},      {"datatype", HandleKind::datatype, "datatype"},
    {"op", HandleKind::op, "operation"},        {"win", HandleKind::win, "window"},
    {"file", HandleKind::file, "file"}};

const char* noun_for(HandleKind kind) {
  for (const Freeable& freeable : freeables)
    if (freeable.handle_kind == kind) return freeable.noun;
  return "object";
}

// True for the calls whose results the program need not free, or must not.
bool lends_result(std::string_view body) {
  return body == "comm_get_parent" || body.starts_with("type_create_f90") || body == "type_match_size" ||
         body == "type_get_value_index";
}

// glibc goes on with the remaining exit handlers, and exits with the last status that it was given.
void exit_with_failure(int status, void*) {
  if (status == 0) std::exit(1);
}

}  // namespace

void Objects::before(Invocation& call) {
  for (const Parameter& given : call.row.parameters) {
    if (given.kind == "request" && given.direction == Parameter::Direction::in)
      call.requests.push_back(call.word(given));
    const bool is_one = given.kind == "request" && given.direction == Parameter::Direction::inout;
    if (!is_one && given.kind != "requests") continue;
    const void* array = call.pointer(given, is_one ? 0 : 1);
    for (Size i = 0, count = is_one ? 1 : call.word(given); array && i < count; ++i)
      call.requests.push_back(host_.handle_at(HandleKind::request, array, i));
  }
  if (call.row.body != "startall") return;
  for (const Handle handle : call.requests) {
    const api::RequestSlot* slot = host_.state.requests.find(handle);
    const auto found = requests_.find(handle);
    if (!slot || slot->is_active() || found == requests_.end() || !found->second.held.empty()) continue;
    Request& request = found->second;
    request.held = busy_.hold(request.buffers, request.call, call.call);
    busy_.watch(request.held);
    if (request.receives) busy_.watch_until_match(request.held);
    call.sends.insert(call.sends.end(), request.sends.begin(), request.sends.end());
  }
}

// It goes by the state of each request, since another thread may have been given a freed handle meanwhile.
void Objects::release_completed(const Invocation& call) {
  const bool only_inspects = call.row.find("request", Parameter::Direction::in) ||
                             call.row.find("requests", Parameter::Direction::in);
  for (const Handle handle : call.requests) {
    const api::RequestSlot* slot = host_.state.requests.find(handle);
    if (slot && slot->is_active() && !(only_inspects && slot->is_done())) continue;
    const auto found = requests_.find(handle);
    if (found == requests_.end()) continue;
    busy_.check_unchanged(found->second.held, call.call);
    found->second.held.clear();
    if (!slot) requests_.erase(found);
  }
}

void Objects::add_new(Invocation& call, BusyBuffers::Held& held) {
  const Row& row = call.row;
  if (row.request_position >= 0 && call.new_request() != host_.state.requests.complete()) {
    Request request{call.call, std::move(held), row.find("source") != nullptr};
    if (row.is_persistent) {
      request.buffers = std::move(call.buffers);
      request.sends = std::move(call.sends);
      if (!request.sends.empty()) request.send_type = TypeRef(request.sends[0].data.type);
    }
    requests_.insert_or_assign(call.new_request(), std::move(request));
  }
  for (const Parameter& result : row.parameters) {
    if (result.direction != Parameter::Direction::out && result.kind != "lazy_out_comm") continue;
    for (const Freeable& freeable : freeables) {
      if (freeable.kind != result.kind) continue;
      const std::pair key(freeable.handle_kind,
                          host_.handle_at(freeable.handle_kind, call.pointer(result), 0));
      if (lends_result(row.body))
        others_.erase(key);
      else
        others_[key] = call.call;
    }
  }
}

Objects::Leaks Objects::find_leaks() const {
  Leaks leaks;
  if (host_.state.open_sessions > 0) return leaks;  // a session may yet free them
  const auto add = [&](Fault fault, const char* noun, const Call& call) {
    if (!reporter_.looks_for(fault)) return;
    Leak& leak = leaks[{fault, noun, call.site}];
    leak = {call, leak.count + 1};
  };
  for (const auto& [handle, request] : requests_)
    if (const api::RequestSlot* slot = host_.state.requests.find(handle))
      add(slot->is_active() ? Fault::requests : Fault::leaks, "request", request.call);
  for (const auto& [key, call] : others_)
    if (const api::Object* object = host_.object(key.first, key.second); object && !object->is_predefined())
      add(Fault::leaks, noun_for(key.first), call);
  return leaks;
}

std::string Objects::words_for(const Leaks& leaks) const {
  constexpr std::size_t most_lines = 10;
  std::string text = fmt::format("rank {}: MPI_Finalize: the program has left these behind",
                                 host_.state.process().identity().self.rank);
  std::size_t lines = 0;
  for (const auto& [key, leak] : leaks) {
    if (lines++ == most_lines)
      return text + fmt::format("\n  and more, from {} other calls", leaks.size() - most_lines);
    const Fault fault = std::get<Fault>(key);
    text +=
        fmt::format("\n  {} {}{} never {}, from {} (check: {})", leak.count, std::get<std::string_view>(key),
                    leak.count == 1 ? "" : "s", fault == Fault::requests ? "completed" : "freed",
                    describe(leak.call), name_of(fault));
  }
  return text;
}

void Objects::check_all_complete() const {
  const Leaks leaks = find_leaks();
  if (!leaks.empty() && std::get<Fault>(leaks.begin()->first) == Fault::requests)
    host_.end_job(words_for(leaks), /*add_place=*/false);
}

void Objects::report_leaks() const {
  const Leaks leaks = find_leaks();
  const Communicator& world = host_.state.process().world();
  if (host_.minimum(world, leaks.empty() ? world.size() : world.rank) != world.rank) return;
  if (world.endpoint.scheduler.is_simulated()) host_.end_job(words_for(leaks), /*add_place=*/false);
  say(words_for(leaks));
  ::on_exit(exit_with_failure, nullptr);
}

}  // namespace weft::check
