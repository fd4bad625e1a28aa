// One rank's part in one read or write: the user's buffer, the data as the file stores it, and its region.
#pragma once

#include "io/agreement.hpp"
#include "io/storage.hpp"
#include "io/view.hpp"

namespace weft::io {

enum class Direction : std::uint8_t { read, write };

class Access : public Counted {
 public:
  Access(Direction way, const Buffer& buffer, const FileView& through)
      : direction(way), view(&through), user_(buffer), type_(buffer.type) {}

  bool is_write() const { return direction == Direction::write; }

  // Called in this order. `measure` returns the number of etypes. `finish` converts what was read, and
  // returns how many bytes of the user's buffer correspond to the `stored_bytes` that were transferred.
  Size measure();
  void place_at(Size offset);
  Size finish(Size stored_bytes);

  // Returns the bytes transferred, which are fewer for a read at the end of the file.
  Size transfer_independently(Storage&) const;

  const Direction direction;
  const Ref<const FileView> view;
  FileRegion region;  // empty until place_at
  Buffer data;        // the user's buffer, or its copy in the file's representation
  DeferredError deferred;

 private:
  const Buffer user_;
  const TypeRef type_;
  Representation::Amount amount_;
  std::vector<std::byte> converted_;
};

}  // namespace weft::io
