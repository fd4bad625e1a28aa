// The numbers and layouts here are those of Lustre's <linux/lustre/lustre_user.h>, which few machines have.
#include "io/lustre.hpp"

#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

namespace weft::io {
namespace {

constexpr unsigned long set_stripe = _IOW('f', 154, long), get_stripe = _IOW('f', 155, long);
constexpr std::uint32_t plain_magic = 0x0BD10BD0, pool_magic = 0x0BD30BD0, composite_magic = 0x0BD60BD0;
constexpr std::uint32_t raid0 = 0x1, on_metadata_target = 0x100;
constexpr std::uint32_t stale = 0x1, extension = 0x40, parity = 0x80;
constexpr Size stripe_alignment = 64 * KiB, most_stripes = 2000;
// The client is not told the buffer's size. A layout is an extended attribute, so it is at most this long.
constexpr Size longest_layout = 64 * KiB;

// lov_user_md_v1. A layout with a pool begins alike.
struct PlainLayout {
  std::uint32_t magic = 0, pattern = 0;
  std::uint64_t object[2] = {};
  std::uint32_t stripe_size = 0;
  std::uint16_t stripe_count = 0, first_target = 0;
};

// lov_comp_md_v1, which its components follow.
struct CompositeLayout {
  std::uint32_t magic, size, generation;
  std::uint16_t flags, component_count;
  std::uint64_t unused[2];
};

// lov_comp_md_entry_v1. Its PlainLayout is `offset` bytes after the start of the CompositeLayout.
struct Component {
  std::uint32_t id, flags;
  std::uint64_t start, end;
  std::uint32_t offset, size;
  std::uint64_t unused[2];
};
static_assert(sizeof(PlainLayout) == 32 && sizeof(CompositeLayout) == 32 && sizeof(Component) == 48);

// All zeros if it does not lie within `reply`.
template <class Part>
Part part_at(Bytes reply, std::size_t offset) {
  return offset + sizeof(Part) <= reply.size() ? load_unaligned<Part>(&reply[offset]) : Part{};
}

PlainLayout furthest_component(Bytes reply) {
  const auto header = part_at<CompositeLayout>(reply, 0);
  Component best{};
  for (std::size_t index = 0; index < header.component_count; ++index) {
    const auto next = part_at<Component>(reply, sizeof header + index * sizeof best);
    if (!(next.flags & (stale | extension | parity)) && next.end > best.end) best = next;
  }
  return part_at<PlainLayout>(reply, best.offset);
}

}  // namespace

int set_lustre_striping(int descriptor, Striping wanted) {
  PlainLayout layout{.magic = plain_magic,
                     .pattern = raid0,
                     .stripe_size = static_cast<std::uint32_t>(round_up(wanted.size, stripe_alignment)),
                     .stripe_count = static_cast<std::uint16_t>(std::min(wanted.count, most_stripes)),
                     .first_target = UINT16_MAX};  // the server chooses
  return ::ioctl(descriptor, set_stripe, &layout);
}

int get_lustre_striping(int descriptor, Striping& found) {
  std::vector<std::byte> reply(longest_layout);
  const auto ask = [&](std::uint32_t magic) {
    const PlainLayout request{.magic = magic, .stripe_count = most_stripes};
    std::memcpy(reply.data(), &request, sizeof request);
    return ::ioctl(descriptor, get_stripe, reply.data());
  };
  // Asked for a plain layout, the client picks a component by the file's present size. So that is only the
  // second choice, for a client that knows no composite layouts.
  if (ask(composite_magic) < 0 && (errno == EINTR || ask(plain_magic) < 0)) return -1;
  auto layout = part_at<PlainLayout>(reply, 0);
  if (layout.magic == composite_magic) layout = furthest_component(reply);
  // A component that has no objects yet may hold a code for "all targets" in place of its count.
  if ((layout.magic == plain_magic || layout.magic == pool_magic) && !(layout.pattern & on_metadata_target) &&
      layout.stripe_size > 0)
    found = {layout.stripe_size, layout.stripe_count <= most_stripes ? layout.stripe_count : 0};
  return 0;
}

}  // namespace weft::io
