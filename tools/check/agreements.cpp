#include "check/agreements.hpp"

#include <climits>

namespace weft::check {
namespace {

std::string_view without_large_suffix(std::string_view call) {
  return call.ends_with("_c") ? call.substr(0, call.size() - 2) : call;
}

}  // namespace

std::optional<Agreements::Step> Agreements::begin(Communicator& comm, const Call& call) {
  if (comm.is_inter() || !comm.group->is_within(comm.endpoint.identity.self.job)) return std::nullopt;
  return Step{comm, sequences_[comm.context]++, call};
}

void Agreements::share(const Step& step, const Terms& terms) {
  const int rank = step.comm.rank, size = step.comm.size();
  if (size == 1) return;
  send(step, (rank + 1) % size, shared_edge, terms);
  expect(step, (rank + size - 1) % size, shared_edge, terms);
}

void Agreements::send_block(const Step& step, int to, const Buffer& block, int edge) {
  send(step, to, edge, {block});
}

void Agreements::expect_block(const Step& step, int from, const Buffer& block, int edge) {
  expect(step, from, edge, {block});
}

void Agreements::send(const Step& step, int to, int edge, const Terms& terms) {
  const ProcessId peer = step.comm.group->at(to);
  const Note note{.label = labels_.define_for(peer, step.call, *terms.data.type),
                  .key = {step.comm.context, step.sequence, step.comm.rank, edge},
                  .bytes = terms.data.size(),
                  .root = terms.root,
                  .has_no_precede = terms.has_no_precede,
                  .has_no_succeed = terms.has_no_succeed};
  host_.send_note(peer, bytes_of(note));
}

void Agreements::expect(const Step& step, int from, int edge, const Terms& terms) {
  const Key key{step.comm.context, step.sequence, from, edge};
  Expected own{Ref<Team>(&step.comm), step.call, terms, TypeRef(terms.data.type)};
  const auto found = early_.lower_bound(key);
  if (found == early_.end() || found->first != key) return void(expected_.emplace(key, std::move(own)));
  compare(own, found->second);
  early_.erase(found);
}

void Agreements::on_note(Bytes bytes) {
  const auto note = read_note<Note>(bytes);
  const auto found = expected_.lower_bound(note.key);
  if (found == expected_.end() || found->first != note.key) return void(early_.emplace(note.key, note));
  compare(found->second, note);
  expected_.erase(found);
}

void Agreements::wait_for(Key key, Ref<Team> comm) const {
  const auto has_come = [&] { return !expected_.contains(key); };
  host_.wait_for(static_cast<Communicator&>(*comm), key.source, has_come);
}

void Agreements::wait(const Step& step) const {
  Key key{step.comm.context, step.sequence, INT_MIN, 0};
  for (auto next = expected_.upper_bound(key);
       next != expected_.end() && next->first.context == key.context && next->first.sequence == key.sequence;
       next = expected_.upper_bound(key))
    wait_for(key = next->first, next->second.comm);
}

void Agreements::wait_for_all() const {
  Key key{};
  for (auto next = expected_.begin(); next != expected_.end(); next = expected_.upper_bound(key))
    wait_for(key = next->first, next->second.comm);
}

void Agreements::compare(const Expected& own, const Note& note) const {
  const RemoteCall* other = labels_.find(own.comm->group->at(note.key.source), note.label);
  if (!other) return;
  const auto report = [&](Fault fault, const std::string& here, const std::string& there) {
    if (reporter_.looks_for(fault))
      reporter_.report(fault, own.call, fmt::format("{}, but the {} {}", here, other->describe(), there));
  };
  if (without_large_suffix(other->name) != without_large_suffix(own.call.name))
    return report(Fault::collectives,
                  fmt::format("this is the next collective call on {}", own.comm->label()),
                  "is the next there");
  if (note.root != own.terms.root)
    return report(Fault::collectives, fmt::format("the root is {}", own.terms.root),
                  fmt::format("has root {}", note.root));
  const auto compare_assertion = [&](const char* name, bool here, bool there) {
    if (here != there)
      report(Fault::assertions,
             fmt::format("all ranks or none must assert {}. This one does{}", name, here ? "" : " not"),
             there ? "does" : "does not");
  };
  compare_assertion("MPI_MODE_NOPRECEDE", own.terms.has_no_precede, note.has_no_precede);
  compare_assertion("MPI_MODE_NOSUCCEED", own.terms.has_no_succeed, note.has_no_succeed);

  const Buffer& data = own.terms.data;
  const std::optional<Fault> fault =
      note.bytes != data.size()
          ? Fault::types
          : other->signature(note.bytes).differs_from(TypeSignature::of(*data.type, data.size()));
  if (!fault || !reporter_.looks_for(*fault)) return;
  const bool is_shared = note.key.edge == shared_edge;
  report(
      *fault,
      fmt::format("this rank {} {}", is_shared ? "gives" : "expects", amount_words(data.size(), *data.type)),
      fmt::format("{} {}", is_shared ? "gives" : "sends", other->amount(note.bytes)));
}

}  // namespace weft::check
