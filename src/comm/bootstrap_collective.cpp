#include "comm/bootstrap_collective.hpp"

#include <string>
#include <utility>

#include "p2p/endpoint.hpp"

namespace weft {
namespace {

class BootstrapTeam final : public Team {
 public:
  using Team::Team;
  std::string label() const override { return description; }

  const char* description = nullptr;
};

Buffer buffer_of(const PackBuffer& packed) {
  return Buffer::of_bytes(packed.bytes().data(), static_cast<Size>(packed.bytes().size()));
}

}  // namespace

BootstrapCollective::BootstrapCollective(Endpoint& endpoint, GroupRef group, int own_rank, ContextId context,
                                         const char* label) {
  const auto team = make_ref<BootstrapTeam>(endpoint, std::move(group), own_rank, context);
  team->description = label;
  team_ = team;
}

void BootstrapCollective::send(int to, const PackBuffer& packed) {
  endpoint().messenger.send({*team_, to, 0}, buffer_of(packed));
}

PackBuffer BootstrapCollective::receive(int from) {
  Messenger& messenger = endpoint().messenger;
  const Address source{*team_, from, 0};
  const Size size = messenger.probe(source).size;
  std::string bytes(size, '\0');
  Status status;
  messenger.receive(source, Buffer::of_bytes(bytes.data(), size), status);
  return PackBuffer(std::move(bytes));
}

PackBuffer BootstrapCollective::exchange(int to, const PackBuffer& packed, int from) {
  const RequestPtr sending = endpoint().messenger.start_send({*team_, to, 0}, buffer_of(packed));
  PackBuffer received = receive(from);
  if (sending) {
    endpoint().progress.wait(*sending);
    sending->throw_if_failed();
  }
  return received;
}

PackBuffer BootstrapCollective::gather(int root, PackBuffer own) {
  const int place = place_under(root);
  for (int step = 1; step < subtree_size(place); step *= 2) own.append(receive(rank_at(place + step, root)));
  if (place != 0) send(rank_at(parent_of(place), root), own);
  return own;
}

PackBuffer BootstrapCollective::broadcast(int root, PackBuffer packed) {
  const int place = place_under(root);
  if (place != 0) packed = receive(rank_at(parent_of(place), root));
  for_each_child(place, [&](int child) { send(rank_at(child, root), packed); });
  return packed;
}

PackBuffer BootstrapCollective::announce(int root, FunctionRef<PackBuffer()> work) {
  return broadcast(root, rank() == root ? PackBuffer::wrap(work) : PackBuffer()).unwrap();
}

}  // namespace weft
