#include "check/notes.hpp"

#include "comm/pack_buffer.hpp"

namespace weft::check {
namespace {

constexpr std::size_t most_labels = 1 << 16;
// With these, a definition fits a note.
constexpr std::size_t longest_site = 640, longest_type = 200;

}  // namespace

std::string RemoteCall::describe() const {
  return fmt::format("{} of rank {} at {}", name, rank, source_line(site));
}

Labels::Label Labels::define_for(ProcessId peer, const Call& call, const Datatype& type) {
  if (!can_reach(peer)) return none;
  const Datatype& unit = unit_of(type);
  const TypeSignature signature = TypeSignature::of(unit, unit.size());
  const std::tuple key(call.site, call.name, signature.hash + signature.is_untyped, unit.size());
  if (own_.size() == most_labels && !own_.contains(key)) return none;
  const Label label = own_.try_emplace(key, static_cast<Label>(own_.size() + 1)).first->second;
  if (!defined_.emplace(peer.rank, label).second) return label;

  std::string site = site_of(call);
  if (site.size() > longest_site) site.erase(0, site.rfind('/') + 1);
  PackBuffer note;
  note.put(NoteKind::label).put(label).put_text(call.name).put_text(site);
  note.put_text(words_for(unit).substr(0, longest_type)).put(unit.size()).put(signature);
  host_.send_note(peer, std::as_bytes(std::span(note.bytes())));
  return label;
}

void Labels::on_definition(ProcessId sender, Bytes bytes) {
  PackBuffer note(std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  note.take<NoteKind>();
  const auto label = note.take<Label>();
  received_[{sender.rank, label}] = {sender.rank,      note.take_text(),  note.take_text(),
                                     note.take_text(), note.take<Size>(), note.take<TypeSignature>()};
}

const RemoteCall* Labels::find(ProcessId sender, Label label) const {
  const auto found = can_reach(sender) ? received_.find({sender.rank, label}) : received_.end();
  return found == received_.end() ? nullptr : &found->second;
}

}  // namespace weft::check
