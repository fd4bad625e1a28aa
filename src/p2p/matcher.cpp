#include "p2p/matcher.hpp"

#include <cstring>

namespace weft {
namespace {

// A hash look-up costs about as much as walking past this many entries.
constexpr int max_scan = 8;

}  // namespace

void PostedQueue::remove(PostedReceive& receive) {
  if (receive.index_order == 0) return receive.unlink();
  index_.remove(receive);
  indexed_wildcards_ -= receive.pattern.has_wildcard();
  receive.index_order = 0;
}

// The index keeps no order, so its entries are radix-sorted, which needs no memory.
void PostedQueue::suspend_all() noexcept {
  List<MatchEntry, MatchEntry> indexed, later;
  if (!index_.empty())
    index_.for_each([&](MatchEntry& entry) {
      index_.remove(entry);
      indexed.push_back(entry);
    });
  for (std::int64_t bit = 1; bit <= last_order_; bit *= 2) {
    for_each_removable(indexed, [&](MatchEntry& entry) {
      if ((static_cast<PostedReceive&>(entry).index_order & bit) == 0) return;
      entry.unlink();
      later.push_back(entry);
    });
    while (!later.empty()) indexed.push_back(later.pop_front());
  }
  for (auto* list : {&listed_, &indexed})
    while (!list->empty()) {
      auto& youngest = static_cast<PostedReceive&>(list->back());
      youngest.unlink();
      youngest.index_order = 0;
      suspended.push_front(youngest);
    }
  last_order_ = indexed_wildcards_ = 0;
}

void PostedQueue::move_to(List<MatchEntry, MatchEntry>& list, FunctionRef<bool(PostedReceive&)> is_wanted) {
  const auto move = [&](MatchEntry& entry) {
    if (!is_wanted(static_cast<PostedReceive&>(entry))) return;
    remove(static_cast<PostedReceive&>(entry));
    list.push_back(entry);
  };
  index_.for_each(move);
  for_each_removable(listed_, move);
}

[[gnu::noinline]] PostedReceive* PostedQueue::find_or_suspend(Pattern message) noexcept {
  PostedReceive* found = search(message);
  if (!found || !found->is_reserved) return found;
  suspend_all();
  return nullptr;
}

PostedReceive* PostedQueue::search(const Pattern& message) noexcept {
  if (PostedReceive* indexed = find_indexed(message)) return indexed;
  int scanned = 0;
  for (MatchEntry& entry : listed_) {
    if (entry.pattern.accepts(message)) return &static_cast<PostedReceive&>(entry);
    if (++scanned != max_scan || !index_.prepare()) continue;
    while (!listed_.empty()) {
      auto& receive = static_cast<PostedReceive&>(listed_.pop_front());
      receive.index_order = ++last_order_;
      indexed_wildcards_ += receive.pattern.has_wildcard();
      index_.insert(receive);
    }
    return find_indexed(message);
  }
  return nullptr;
}

PostedReceive* PostedQueue::find_indexed(const Pattern& message) const {
  if (indexed_wildcards_ == 0) return static_cast<PostedReceive*>(index_.find(message));
  PostedReceive* oldest = nullptr;
  for (const Pattern& pattern : message.acceptors()) {
    auto* receive = static_cast<PostedReceive*>(index_.find(pattern));
    if (receive && (!oldest || receive->index_order < oldest->index_order)) oldest = receive;
  }
  return oldest;
}

std::vector<PostedReceive*> PostedQueue::all() const {
  std::vector<PostedReceive*> receives;
  const auto add = [&](MatchEntry& entry) {
    if (auto& receive = static_cast<PostedReceive&>(entry); !receive.is_reserved)
      receives.push_back(&receive);
  };
  index_.for_each(add);
  for (const auto* list : {&listed_, &suspended}) for_each_removable(*list, add);
  return receives;
}

MessagePtr Message::make(Pool& pool, Peer* from, const Pattern& pattern, std::uint32_t signature,
                         Bytes payload, bool is_kept) {
  const std::size_t copied = is_kept ? 0 : payload.size();
  MessagePtr message(::new (pool.allocate(sizeof(Message) + copied)) Message);
  message->sender = from;
  message->signature = signature;
  message->pattern = pattern;
  message->size = static_cast<Size>(payload.size());
  message->payload_ = is_kept ? payload : bytes_at(message.get() + 1, message->size);
  if (copied > 0) std::memcpy(static_cast<void*>(message.get() + 1), payload.data(), copied);
  return message;
}

UnexpectedQueue::~UnexpectedQueue() {
  for (Message* message : all()) take(*message);
}

MessagePtr UnexpectedQueue::take(Message& message) {
  if (message.aliases_) {
    for (Message::Alias& alias : *message.aliases_) index_.remove(alias);
    message.aliases_.reset();
  } else {
    message.unlink();
  }
  return MessagePtr(&message);
}

Message* UnexpectedQueue::search(const Pattern& receive) {
  if (Message* indexed = find_indexed(receive)) return indexed;
  int scanned = 0;
  for (MatchEntry& entry : listed_) {
    if (receive.accepts(entry.pattern)) return &static_cast<Message&>(entry);
    if (++scanned != max_scan || !index_.prepare()) continue;
    while (!listed_.empty()) index(static_cast<Message&>(listed_.front()));
    return find_indexed(receive);
  }
  return nullptr;
}

Message* UnexpectedQueue::find_indexed(const Pattern& receive) const {
  MatchEntry* alias = index_.find(receive);
  return alias ? static_cast<Message::Alias*>(alias)->message : nullptr;
}

void UnexpectedQueue::index(Message& message) {
  const auto patterns = message.pattern.acceptors();
  message.aliases_ = std::make_unique<std::array<Message::Alias, 4>>();
  message.unlink();  // only now, so that a failed allocation leaves the message listed
  for (std::size_t i = 0; i < patterns.size(); ++i) {
    Message::Alias& alias = (*message.aliases_)[i];
    alias.pattern = patterns[i];
    alias.message = &message;
    index_.insert(alias);
  }
}

std::vector<Message*> UnexpectedQueue::all() const {
  std::vector<Message*> messages;
  index_.for_each([&](MatchEntry& entry) {
    Message* message = static_cast<Message::Alias&>(entry).message;
    if (&entry == &message->aliases_->front()) messages.push_back(message);
  });
  for (MatchEntry& entry : listed_) messages.push_back(&static_cast<Message&>(entry));
  return messages;
}

}  // namespace weft
