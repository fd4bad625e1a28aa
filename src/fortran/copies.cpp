#include "fortran/copies.hpp"

#include "fortran/refusal.hpp"

namespace weft::fortran {

struct RequestCopies {
  std::vector<SectionCopy> copies;
  std::atomic<bool> is_active;
};

namespace {

struct CopyRegistry {
  std::mutex mutex;
  CopiesByRequest by_request;
  CopiesByRequest freed_sends;  // the program has freed these requests, and the C library has not
  std::multimap<int, std::shared_ptr<RequestCopies>> sent_in_finalize;  // never released
  std::atomic<bool> has_finalize_callback = false;
};

CopyRegistry& registry = *new CopyRegistry;

bool has_ended(int request) {
  int flag = 0;
  return PMPI_Request_get_status(widen<MPI_Request>(request), &flag, MPI_STATUS_IGNORE) != MPI_SUCCESS ||
         flag;
}

// MPI_Finalize would report these as never completed. Once they are freed, it completes their sends.
int free_kept_requests(MPI_Comm, int, void*, void*) {
  const std::lock_guard lock(registry.mutex);
  for (const auto& entry : registry.freed_sends) {
    auto request = widen<MPI_Request>(entry.first);
    PMPI_Request_free(&request);
  }
  registry.sent_in_finalize.merge(registry.freed_sends);
  return MPI_SUCCESS;
}

void add_finalize_callback() {
  int is_initialized = 0, is_finalized = 0, key = MPI_KEYVAL_INVALID;
  PMPI_Initialized(&is_initialized);
  PMPI_Finalized(&is_finalized);
  if (!is_initialized || is_finalized || registry.has_finalize_callback.exchange(true)) return;
  if (PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_kept_requests, &key, nullptr) == MPI_SUCCESS)
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

// A send's copy must live until its request completes. So the request is kept, and MPI_Request_free gets a
// completed generalized request instead.
void keep_freed_send(int& request, const std::shared_ptr<RequestCopies>& entry) {
  for (const SectionCopy& copy : entry->copies)
    if (copy.is_written)
      throw Refusal{MPI_ERR_REQUEST,
                    "the request receives into a copy of an array section, so it must be completed"};
  {
    const std::lock_guard lock(registry.mutex);
    registry.freed_sends.emplace(request, entry);
  }
  add_finalize_callback();
  MPI_Request substitute = MPI_REQUEST_NULL;
  if (PMPI_Grequest_start(nullptr, nullptr, nullptr, nullptr, &substitute) == MPI_SUCCESS)
    PMPI_Grequest_complete(substitute);
  request = narrow(substitute);
}

void release_ended_sends() {
  CopiesByRequest sends;
  std::unique_lock lock(registry.mutex);
  sends.swap(registry.freed_sends);
  lock.unlock();
  std::erase_if(sends, [](const auto& entry) {
    auto request = widen<MPI_Request>(entry.first);
    return has_ended(entry.first) && PMPI_Request_free(&request) == MPI_SUCCESS;
  });
  lock.lock();
  registry.freed_sends.merge(sends);
}

}  // namespace

std::atomic<bool> any_request_has_copies;

void* PendingCopies::add(SectionCopy copy) {
  release_ended_sends();
  if (empty()) entry_.emplace(0, std::make_shared<RequestCopies>());
  return entry_.begin()->second->copies.emplace_back(std::move(copy)).bytes.get();
}

void PendingCopies::attach_to(int request, bool is_persistent) {
  auto node = entry_.extract(entry_.begin());
  node.key() = request;
  node.mapped()->is_active = !is_persistent;
  const std::lock_guard lock(registry.mutex);
  registry.by_request.erase(request);
  registry.by_request.insert(std::move(node));
  any_request_has_copies = true;
}

void PendingCopies::write_back() const {
  for (const auto& entry : entry_)
    for (const SectionCopy& copy : entry.second->copies) copy.write_back();
}

// With `only`, does nothing if the handle now belongs to another thread's new request.
void drop_copies(int request, const RequestCopies* only) {
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.by_request.find(request);
  if (found != registry.by_request.end() && (!only || found->second.get() == only))
    registry.by_request.erase(found);
  any_request_has_copies = !registry.by_request.empty();
}

struct CopySync::Watched {
  int* pointer;
  int request;
  std::shared_ptr<RequestCopies> entry;
};

void CopySync::begin(int* requests, int count, RequestAction what) {
  auto watched = std::make_unique<std::vector<Watched>>();
  {
    const std::lock_guard lock(registry.mutex);
    for (int i = 0; i < count; ++i)
      if (const auto found = registry.by_request.find(requests[i]); found != registry.by_request.end())
        watched->push_back({requests + i, requests[i], found->second});
  }
  for (const auto& [pointer, request, entry] : *watched) {
    if (what == RequestAction::started && !entry->is_active.exchange(true))
      for (const SectionCopy& copy : entry->copies) copy.fill();
    if (what == RequestAction::freed && entry->is_active && !has_ended(request))
      keep_freed_send(*pointer, entry);
  }
  watched_ = watched.release();
}

void CopySync::end() {
  for (const auto& [pointer, request, entry] : *watched_) {
    const bool is_gone = *pointer != request;
    if ((is_gone || (entry->is_active && has_ended(request))) && entry->is_active.exchange(false))
      for (const SectionCopy& copy : entry->copies) copy.write_back();
    if (is_gone) drop_copies(request, entry.get());
  }
  delete watched_;
}

}  // namespace weft::fortran
