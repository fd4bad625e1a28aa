// An open file as MPI sees it: a view, two file pointers, and the ways to read and write.
#pragma once

#include <optional>
#include <string_view>

#include "io/access.hpp"
#include "io/crew.hpp"
#include "io/keeper.hpp"

namespace weft::io {

struct Mode {
  bool reads = false, writes = false;
  bool creates = false, is_exclusive = false, deletes_on_close = false, appends = false,
       is_sequential = false;
};

enum class Pointer : std::uint8_t { none, own, shared };

// Where an access begins.
struct Place {
  Pointer pointer;
  Size offset = 0;  // if there is no pointer
};

enum class Whence : std::uint8_t { start, current, end };

// Offsets count the view's etypes. Where a collective call takes an Outcome, that holds what the caller found
// wrong with this rank's arguments, so that the other ranks are not left waiting.
class File : Pinned {
 public:
  // Collective.
  File(Communicator&, std::string_view name, const Mode&, const HintList&, Outcome);
  void close();
  void resize(Size bytes);
  void preallocate(Size bytes);
  void sync();
  void set_atomic(bool);
  void set_hints(const HintList&);
  // Without a displacement, the view begins at the shared pointer.
  void set_view(std::optional<Size> displacement, const Datatype& etype, const Datatype& filetype,
                RepresentationRef, const HintList&, Outcome);
  void seek_shared(Size offset, Whence);
  // With the shared pointer, the ranks take turns in their order.
  RequestPtr start_together(Direction, Place, const Buffer&);
  Status transfer_together(Direction, Place, const Buffer&);

  // Not collective.
  Status transfer(Direction, Place, const Buffer&);
  void seek(Size offset, Whence);
  Size position() const;
  Size shared_position() { return keeper_.advance_pointer(0); }
  Size size();
  HintList hints();
  const View& view() const { return *view_; }
  bool is_atomic() const { return is_atomic_; }
  const std::string& name() const { return crew_->storage.name(); }
  const Ref<const Group>& group() const { return crew_->team->group; }

 private:
  struct Opening;

  bool is_first() const { return crew_->team->rank == 0; }
  Opening open_first(const HintList&);
  void adopt_hints(const HintList&);
  void sync_caches(Outcome, Common);
  void change_size(Size bytes, void (Storage::*change)(Size));
  void require_random_access() const;
  void require_allowed(Direction) const;
  Size sought(Size offset, Whence, Size current);

  Size measure(Access&, Place) const;
  Size claim_place(Place, Size etypes);
  Size claim_in_order(Size etypes);
  Size transfer_atomically(const Access&);

  const Mode mode_;
  const Ref<Crew> crew_;
  Keeper keeper_;
  Ref<const View> view_;
  Size position_ = 0;
  bool is_atomic_ = false;
};

}  // namespace weft::io
