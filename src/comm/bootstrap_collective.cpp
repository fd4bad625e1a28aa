#include "comm/bootstrap_collective.hpp"

#include "p2p/endpoint.hpp"

namespace weft {
namespace {

struct BootstrapTeam final : Team {
  using Team::Team;
  std::string label() const override { return description; }
  const char* description = nullptr;
};

Buffer bytes_to_send(const PackBuffer& message) {
  return Buffer::of_bytes(message.bytes().data(), std::ssize(message.bytes()));
}

}  // namespace

BootstrapCollective::BootstrapCollective(Endpoint& endpoint, GroupRef group, int own_rank, ContextId context,
                                         const char* label) {
  const auto team = make_ref<BootstrapTeam>(endpoint, std::move(group), own_rank, context);
  team->description = label;
  team_ = team;
}

void BootstrapCollective::attempt(FunctionRef<void()> work) try {
  endpoint().failures.throw_if_any(*team_, no_process, sequence_);
  work();
} catch (const Error& error) {
  endpoint().messenger.abandon(*team_, sequence_, error);
  throw;
}

void BootstrapCollective::send(int to, const PackBuffer& message) {
  attempt([&] { endpoint().messenger.send({*team_, to, sequence_}, bytes_to_send(message)); });
}

PackBuffer BootstrapCollective::receive(int from) {
  Messenger& messenger = endpoint().messenger;
  const Address source{*team_, from, sequence_};
  std::string bytes;
  attempt([&] {
    bytes.resize(messenger.probe(source).size);
    Status status;
    messenger.receive(source, Buffer::of_bytes(bytes.data(), std::ssize(bytes)), status);
  });
  return PackBuffer(std::move(bytes));
}

PackBuffer BootstrapCollective::exchange(int to, const PackBuffer& message, int from) {
  const RequestPtr sending = endpoint().messenger.start_send({*team_, to, sequence_}, bytes_to_send(message));
  PackBuffer received;
  try {
    received = receive(from);
  } catch (...) {
    // The send reads `message`, so it must end before the caller frees that.
    if (sending && !sending->is_done()) sending->cancel();
    if (sending) endpoint().progress.wait(*sending);
    throw;
  }
  if (sending) {
    endpoint().progress.wait(*sending);
    attempt([&] { sending->throw_if_failed(); });
  }
  return received;
}

PackBuffer BootstrapCollective::gather(int root, PackBuffer own) {
  assert(root >= 0 && root < size());
  const int relative = relative_rank(root);
  for (int step = 1; step < subtree_size(relative); step *= 2)
    own.append(receive(absolute_rank(relative + step, root)));
  if (relative != 0) send(absolute_rank(parent_of(relative), root), own);
  return own;
}

PackBuffer BootstrapCollective::broadcast(int root, PackBuffer message) {
  assert(root >= 0 && root < size());
  const int relative = relative_rank(root);
  if (relative != 0) message = receive(absolute_rank(parent_of(relative), root));
  for_each_child(relative, [&](int child) { send(absolute_rank(child, root), message); });
  return message;
}

PackBuffer BootstrapCollective::run_at_root(int root, FunctionRef<PackBuffer()> work) {
  return broadcast(root, rank() == root ? PackBuffer::wrap(work) : PackBuffer()).unwrap();
}

}  // namespace weft
