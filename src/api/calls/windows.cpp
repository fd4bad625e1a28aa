// Making windows, and synchronising on them.

#include "api/body.hpp"
#include "api/objects/win.hpp"

namespace weft::api::calls {
namespace {

void check_window_size(Size size) {
  if (size < 0) reject_negative("size", size, ErrorClass::size);
}

Ref<WinObject> make_window(State& state, CommObject& comm, rma::Flavor flavor, const rma::Part& own,
                           const Info& hints) {
  if (comm.engine->is_inter()) fail(ErrorClass::comm, "a window cannot be made on an intercommunicator");
  check_window_size(own.size);
  if (own.unit <= 0) fail(ErrorClass::disp, "disp_unit is {}, but must be positive", own.unit);
  return make_ref<WinObject>(state, comm, flavor, own, hints);
}

// Rejects assertions that are not `allowed`. Returns false if `given` includes MPI_MODE_NOCHECK.
bool check_assertions(int given, int allowed) {
  if ((given & ~allowed) != 0)
    fail(ErrorClass::assert_, "assert is {:#x}, of which this call does not take {:#x}", given,
         given & ~allowed);
  return (given & abi.mode_nocheck) == 0;
}

}  // namespace

void win_create(State& state, void* base, Size size, Size unit, const Info& hints, CommObject& comm,
                Out<WinObject> win) {
  if (!base && size > 0) fail(ErrorClass::arg, "base is null, but size is {}", size);
  win = make_window(
      state, comm, rma::Flavor::create,
      {base, size, unit, located(state, base, std::max<Size>(size, 0), Datatype::byte()).device}, hints);
}

void win_allocate(State& state, rma::Flavor flavor, Size size, Size unit, const Info& hints, CommObject& comm,
                  void*& base, Out<WinObject> win) {
  const Ref<WinObject> made = make_window(state, comm, flavor, {nullptr, size, unit}, hints);
  base = made->engine.own_part().base;
  win = made;
}

void win_create_dynamic(State& state, const Info& hints, CommObject& comm, Out<WinObject> win) {
  win = make_window(state, comm, rma::Flavor::dynamic, {}, hints);
}

void win_attach(State& state, WinObject& win, void* base, Size size) {
  check_window_size(size);
  win.engine.attach(located(state, base, size, Datatype::byte()));
}

void win_detach(State&, WinObject& win, const void* base) { win.engine.detach(base); }

void win_shared_query(State&, WinObject& win, int rank, const OutSize& size, const OutSize& unit,
                      void*& base) {
  const rma::Part part = win.engine.shared_part(rank);
  size = part.size;
  unit = part.unit;
  base = part.base;
}

// Attributes are deleted before the window closes, because their delete callbacks may still use it.
void win_free(State& state, const InOut<WinObject>& win) {
  if (is_forked_child()) return;
  if (!state.endpoint().failures.of(win->engine.communicator())) win->engine.epochs().check_all_closed();
  delete_attributes(state, *win);
  win->engine.close();
  win.free();
}

void win_get_group(State&, WinObject& win, Out<GroupObject> group) {
  group = make_ref<GroupObject>(win.engine.communicator().group, win.session);
}

void win_set_info(State&, WinObject& win, const Info& hints) { win.apply_hints(hints); }

void win_get_info(State&, WinObject& win, Out<InfoObject> used) { used = make_ref<InfoObject>(win.hints); }

void win_fence(State&, int assertions, WinObject& win) {
  // MPI_MODE_NOCHECK means nothing here, but other libraries take it and programs pass it.
  check_assertions(assertions, abi.mode_nostore | abi.mode_noput | abi.mode_noprecede | abi.mode_nosucceed |
                                   abi.mode_nocheck);
  win.engine.epochs().fence((assertions & abi.mode_nosucceed) != 0);
}

void win_post(State&, GroupObject& origins, int assertions, WinObject& win) {
  const bool is_checked = check_assertions(assertions, abi.mode_nocheck | abi.mode_nostore | abi.mode_noput);
  win.engine.epochs().post(*origins.engine, is_checked);
}

void win_start(State&, GroupObject& targets, int assertions, WinObject& win) {
  win.engine.epochs().start(*targets.engine, check_assertions(assertions, abi.mode_nocheck));
}

void win_complete(State&, WinObject& win) { win.engine.epochs().complete(); }
void win_wait(State&, WinObject& win) { win.engine.epochs().wait(); }
void win_test(State&, WinObject& win, int& flag) { flag = win.engine.epochs().test(); }

void win_lock(State&, int lock_type, int rank, int assertions, WinObject& win) {
  const auto type = choose<rma::LockType>(
      {lock_type, "lock_type"}, ErrorClass::locktype,
      {{abi.lock_shared, rma::LockType::shared}, {abi.lock_exclusive, rma::LockType::exclusive}});
  const bool is_checked = check_assertions(assertions, abi.mode_nocheck);
  if (rank != no_process) win.engine.epochs().lock(rank, type, is_checked);
}

void win_unlock(State&, int rank, WinObject& win) {
  if (rank != no_process) win.engine.epochs().unlock(rank);
}

void win_lock_all(State&, int assertions, WinObject& win) {
  win.engine.epochs().lock_all(check_assertions(assertions, abi.mode_nocheck));
}

void win_unlock_all(State&, WinObject& win) { win.engine.epochs().unlock_all(); }

void win_flush_all(State&, rma::Epochs::Reach reach, WinObject& win) { win.engine.epochs().flush_all(reach); }
void win_sync(State&, WinObject& win) { win.engine.epochs().sync(); }

}  // namespace weft::api::calls
