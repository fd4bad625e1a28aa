// Making windows, and synchronising on them.
#pragma once

#include "api/body.hpp"
#include "api/objects/win.hpp"

namespace weft::api::calls {

void win_create(State&, void* base, Size size, Size unit, const Info&, CommObject&, Out<WinObject>);
void win_allocate(State&, rma::Flavor, Size size, Size unit, const Info&, CommObject&, void*& base,
                  Out<WinObject>);
void win_create_dynamic(State&, const Info&, CommObject&, Out<WinObject>);
void win_attach(State&, WinObject&, void* base, Size size);
void win_detach(State&, WinObject&, const void* base);
void win_shared_query(State&, WinObject&, int rank, const OutSize& size, const OutSize& unit, void*& base);
void win_free(State&, const InOut<WinObject>&);
void win_get_group(State&, WinObject&, Out<GroupObject>);
void win_set_info(State&, WinObject&, const Info&);
void win_get_info(State&, WinObject&, Out<InfoObject>);

void win_fence(State&, int assertions, WinObject&);
void win_post(State&, GroupObject&, int assertions, WinObject&);
void win_start(State&, GroupObject&, int assertions, WinObject&);
void win_complete(State&, WinObject&);
void win_wait(State&, WinObject&);
void win_test(State&, WinObject&, int& flag);
void win_lock(State&, int lock_type, int rank, int assertions, WinObject&);
void win_unlock(State&, int rank, WinObject&);
void win_lock_all(State&, int assertions, WinObject&);
void win_unlock_all(State&, WinObject&);
inline void win_flush(State&, rma::Epochs::Reach reach, int rank, WinObject& win) {
  if (rank != no_process) win.engine.epochs().flush(rank, reach);
}
void win_flush_all(State&, rma::Epochs::Reach, WinObject&);
void win_sync(State&, WinObject&);

}  // namespace weft::api::calls
