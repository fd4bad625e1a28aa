// Opening files, and their sizes, views, hints and pointers.
#include <bit>

#include "api/calls/helpers.hpp"

namespace weft::api::calls {
namespace {

// Unknown bits are ignored, as in MPICH and Open MPI.
io::OpenMode file_mode(int amode) {
  const auto has = [&](int bits) { return (amode & bits) != 0; };
  const int access = abi.mode_rdonly | abi.mode_wronly | abi.mode_rdwr;
  if (!std::has_single_bit(static_cast<unsigned>(amode & access)))
    fail(ErrorClass::amode,
         "amode must have exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR");
  if (has(abi.mode_rdonly) && has(abi.mode_create | abi.mode_excl))
    fail(ErrorClass::amode, "MPI_MODE_RDONLY cannot go with MPI_MODE_CREATE or MPI_MODE_EXCL");
  if (has(abi.mode_rdwr) && has(abi.mode_sequential))
    fail(ErrorClass::amode, "MPI_MODE_RDWR cannot go with MPI_MODE_SEQUENTIAL");
  return {.reads = !has(abi.mode_wronly),
          .writes = !has(abi.mode_rdonly),
          .creates = has(abi.mode_create),
          .is_exclusive = has(abi.mode_excl),
          .deletes_on_close = has(abi.mode_delete_on_close),
          .appends = has(abi.mode_append),
          .is_sequential = has(abi.mode_sequential)};
}

io::Whence file_whence(int whence) {
  return choose<io::Whence>({whence, "whence"}, ErrorClass::arg,
                            {{abi.seek_set, io::Whence::start},
                             {abi.seek_cur, io::Whence::current},
                             {abi.seek_end, io::Whence::end}});
}

}  // namespace

void file_open(State& state, CommObject& comm, std::string_view name, int amode, const Info& info,
               Out<FileObject> out) {
  if (comm.engine->is_inter())
    fail(ErrorClass::comm, "comm is an intercommunicator, but a file needs an intracommunicator");
  io::DeferredError deferred;
  io::OpenMode mode;
  deferred.attempt([&] { mode = file_mode(amode); });
  const auto file = make_ref<FileObject>();
  file->engine = std::make_unique<io::File>(*comm.engine, name, mode, info.items(), deferred);
  file->errhandler = state.default_file.errhandler;
  file->amode = amode;
  file->session = comm.session;
  out = file;
}

// The handle is freed even if closing fails.
void file_close(State&, InOut<FileObject> file) {
  if (is_forked_child()) return;
  io::DeferredError deferred;
  deferred.attempt([&] { file->engine->close(); });
  file.free();
  with_errhandler_of(*file, [&] { deferred.throw_if_failed(); });
}

void file_delete(State& state, std::string_view name, const Info&) {
  io::Storage::remove(state.endpoint(), name);
}

void file_set_size(State&, FileObject& file, Size size) { file.engine->resize(size); }
void file_preallocate(State&, FileObject& file, Size size) { file.engine->preallocate(size); }
void file_get_size(State&, FileObject& file, const OutSize& size) { size = file.engine->size(); }

void file_get_group(State&, FileObject& file, Out<GroupObject> out) {
  out = make_ref<GroupObject>(file.engine->group(), file.session);
}

void file_get_amode(State&, FileObject& file, int& amode) { amode = file.amode; }

void file_set_info(State&, FileObject& file, const Info& info) { file.engine->set_hints(info.items()); }

void file_get_info(State&, FileObject& file, Out<InfoObject> out) {
  Info info;
  for (const auto& [key, value] : file.engine->hints())
    if (std::ssize(value) < abi.max_info_val) info.set(key, value);
  info.set("mpi_memory_alloc_kinds", memory_kinds);
  out = make_ref<InfoObject>(std::move(info));
}

void file_set_view(State& state, FileObject& file, Size displacement, const Datatype& etype,
                   const Datatype& filetype, std::string_view datarep, const Info& info) {
  io::DeferredError deferred;
  io::RepresentationRef representation;
  deferred.attempt([&] {
    if (!filetype.is_committed())
      fail(ErrorClass::type, "filetype has not been committed with MPI_Type_commit");
    representation = find_representation(state, datarep);
  });
  const auto start = displacement == abi.displacement_current ? std::nullopt : std::optional(displacement);
  file.engine->set_view(start, etype, filetype, representation, info.items(), deferred);
  file.datarep = datarep;
}

void file_get_view(State&, FileObject& file, const OutSize& displacement, OutType etype, OutType filetype,
                   OutString datarep) {
  const io::FileView& view = file.engine->view();
  displacement = view.displacement;
  etype = view.etype;
  filetype = view.filetype;
  datarep = file.datarep;
}

void file_set_atomicity(State&, FileObject& file, bool is_atomic) { file.engine->set_atomic(is_atomic); }
void file_get_atomicity(State&, FileObject& file, int& is_atomic) { is_atomic = file.engine->is_atomic(); }
void file_sync(State&, FileObject& file) { file.engine->sync(); }

void file_seek(State&, FileObject& file, Size offset, int whence) {
  file.engine->seek(offset, file_whence(whence));
}
void file_get_position(State&, FileObject& file, const OutSize& offset) { offset = file.engine->position(); }

void file_get_byte_offset(State&, FileObject& file, Size offset, const OutSize& bytes) {
  bytes = file.engine->view().byte_offset(offset);
}

void file_seek_shared(State&, FileObject& file, Size offset, int whence) {
  file.engine->seek_shared(offset, file_whence(whence));
}

void file_get_position_shared(State&, FileObject& file, const OutSize& offset) {
  offset = file.engine->shared_position();
}

}  // namespace weft::api::calls
