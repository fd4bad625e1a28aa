#include "fortran/copies.hpp"

#include <mutex>

#include "fortran/refusal.hpp"

namespace weft::fortran {

struct RequestCopies {
  std::vector<Copy> copies;
  std::atomic<bool> is_active;
};

namespace {

using Use = RequestCopies;

struct Uses {
  std::mutex mutex;
  CopiesByRequest by_request;
  CopiesByRequest freed_sends;  // the program has freed these requests, and the C library has not
};

Uses& uses() {
  static Uses& all = *new Uses;
  return all;
}

bool has_ended(int request) {
  int flag = 0;
  return PMPI_Request_get_status(widen<MPI_Request>(request), &flag, MPI_STATUS_IGNORE) != MPI_SUCCESS ||
         flag;
}

// With `only`, not if another thread's new request has the handle by now.
void remove_use(int request, const Use* only) {
  const std::lock_guard lock(uses().mutex);
  const auto found = uses().by_request.find(request);
  if (found != uses().by_request.end() && (!only || found->second.get() == only))
    uses().by_request.erase(found);
  any_request_has_copies = !uses().by_request.empty();
}

void empty_copies(Use& use) {
  if (!use.is_active.exchange(false)) return;
  for (const Copy& copy : use.copies) copy.empty();
}

// Only a request can tell when its copy may go. So the request is kept, and the C call gets another to free.
void keep_freed_send(int& request, const std::shared_ptr<Use>& use) {
  for (const Copy& copy : use->copies)
    if (copy.is_written)
      throw Refusal{MPI_ERR_REQUEST,
                    "the request receives into a copy of an array section, so it must be completed"};
  {
    const std::lock_guard lock(uses().mutex);
    uses().freed_sends.emplace(request, use);
  }
  MPI_Request substitute = MPI_REQUEST_NULL;
  if (PMPI_Grequest_start(nullptr, nullptr, nullptr, nullptr, &substitute) == MPI_SUCCESS)
    PMPI_Grequest_complete(substitute);
  request = narrow(substitute);
}

void release_ended_sends() {
  CopiesByRequest sends;
  std::unique_lock lock(uses().mutex);
  sends.swap(uses().freed_sends);
  lock.unlock();
  std::erase_if(sends, [](const auto& entry) {
    auto request = widen<MPI_Request>(entry.first);
    return has_ended(entry.first) && PMPI_Request_free(&request) == MPI_SUCCESS;
  });
  lock.lock();
  uses().freed_sends.merge(sends);
}

}  // namespace

std::atomic<bool> any_request_has_copies;

void* PendingCopies::add(Copy copy) {
  release_ended_sends();
  if (empty()) entry_.emplace(0, std::make_shared<Use>());
  return entry_.begin()->second->copies.emplace_back(std::move(copy)).bytes.get();
}

void PendingCopies::give_to(int request, bool is_persistent) {
  auto node = entry_.extract(entry_.begin());
  node.key() = request;
  node.mapped()->is_active = !is_persistent;
  const std::lock_guard lock(uses().mutex);
  uses().by_request.erase(request);
  uses().by_request.insert(std::move(node));
  any_request_has_copies = true;
}

void PendingCopies::write_back() const {
  for (const auto& entry : entry_)
    for (const Copy& copy : entry.second->copies) copy.empty();
}

void drop_copies(int request) { remove_use(request, nullptr); }

struct CopyWatch::Watched {
  int* place;
  int request;
  std::shared_ptr<Use> use;
};

void CopyWatch::begin(int* requests, int count, Requests what) {
  auto watched = std::make_unique<std::vector<Watched>>();
  {
    const std::lock_guard lock(uses().mutex);
    for (int i = 0; i < count; ++i)
      if (const auto found = uses().by_request.find(requests[i]); found != uses().by_request.end())
        watched->push_back({requests + i, requests[i], found->second});
  }
  for (const auto& [place, request, use] : *watched) {
    if (what == Requests::started && !use->is_active.exchange(true))
      for (const Copy& copy : use->copies) copy.fill();
    if (what == Requests::abandoned && use->is_active && !has_ended(request)) keep_freed_send(*place, use);
  }
  watched_ = watched.release();
}

void CopyWatch::end() {
  for (const auto& [place, request, use] : *watched_) {
    const bool is_gone = *place != request;
    if (is_gone || (use->is_active && has_ended(request))) empty_copies(*use);
    if (is_gone) remove_use(request, use.get());
  }
  delete watched_;
}

}  // namespace weft::fortran
