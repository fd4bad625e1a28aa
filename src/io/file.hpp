// An open file as MPI sees it: a view, the individual and shared file pointers, and the calls on them.
#pragma once

#include "io/access.hpp"
#include "io/file_context.hpp"
#include "io/shared_pointer_server.hpp"

namespace weft::io {

struct OpenMode {
  bool reads = false, writes = false;
  bool creates = false, is_exclusive = false, deletes_on_close = false, appends = false,
       is_sequential = false;
};

enum class Pointer : std::uint8_t { none, individual, shared };

// Where an access begins.
struct AccessStart {
  Pointer pointer;
  Size offset = 0;  // used with Pointer::none
};

enum class Whence : std::uint8_t { start, current, end };

// Offsets count the view's etypes. A DeferredError parameter holds what the caller found wrong with this
// rank's arguments; the call then fails on all ranks, instead of leaving the others waiting.
class File : NonMovable {
 public:
  // Collective.
  File(Communicator&, std::string_view name, const OpenMode&, const HintList&, DeferredError);
  void close();
  void resize(Size bytes);
  void preallocate(Size bytes) { change_size(bytes, &Storage::preallocate); }
  void sync();
  void set_atomic(bool);
  void set_hints(const HintList&);
  // Without a displacement, the view begins at the shared pointer.
  void set_view(std::optional<Size> displacement, const Datatype& etype, const Datatype& filetype,
                RepresentationRef, const HintList&, DeferredError);
  void seek_shared(Size offset, Whence);
  // With Pointer::shared these are the ordered calls, which access the file in rank order.
  RequestPtr start_collective_transfer(Direction, AccessStart, const Buffer&);
  Status transfer_collectively(Direction, AccessStart, const Buffer&);

  // Not collective.
  Status transfer(Direction, AccessStart, const Buffer&);
  // Returns null if the access is done, and then sets `status`.
  RequestPtr start_transfer(Direction, AccessStart, const Buffer&, Status& status);
  void seek(Size offset, Whence whence) { position_ = seek_target(offset, whence, position()); }
  Size position() const;
  Size shared_position() { return server_.advance_pointer(0); }
  Size size();
  HintList hints();
  const FileView& view() const { return *view_; }
  bool is_atomic() const { return is_atomic_; }
  const std::string& name() const { return context_->storage.name(); }
  const Ref<const Group>& group() const { return context_->team->group; }

 private:
  struct OpenResult;

  bool is_root() const { return context_->team->rank == 0; }
  OpenResult open_on_root(const HintList&);
  void adopt_hints(const HintList&);
  void sync_caches(DeferredError, CommonArgument);
  void change_size(Size bytes, void (Storage::*change)(Size));
  void await_background();  // waits until all BackgroundAccesses to the file are done
  void require_random_access() const;
  void require_allowed(Direction) const;
  Size seek_target(Size offset, Whence, Size current);

  Size measure(Access&, AccessStart) const;
  Size take_offset(AccessStart, Size etypes);
  Size take_offset_in_rank_order(Size etypes);
  Size transfer_atomically(const Access&);

  const OpenMode mode_;
  const Ref<FileContext> context_;
  SharedPointerServer server_;
  Ref<const FileView> view_;
  Size position_ = 0;
  bool is_atomic_ = false;
};

// In collective.cpp.
// The access must be placed, or hold an error. The request's status counts bytes of the user's buffer.
RequestPtr start_collective(FileContext&, Access&);
// For an access that each rank has already done independently: only agrees on success or failure.
RequestPtr start_agreement(FileContext&, Access&, Size bytes);

}  // namespace weft::io
