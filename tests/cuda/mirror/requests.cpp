#include "requests.hpp"

#include "table.hpp"

namespace mirror {
namespace {

Table<MPI_Request, Operation> by_request;
// Nothing tells when these complete, so they keep their memory.
Table<Operation*, Operation> freed_while_active;
// The one handle that the library gives to all operations that are complete at once.
MPI_Request shared_request = MPI_REQUEST_NULL;

// The operations of an array of requests, as it is before a call that may complete them. Each function takes
// that call's result and outputs, and returns the result.
class Pending {
 public:
  Pending(int count, const MPI_Request* requests) : requests_(requests) {
    for (int i = 0; requests && i < count; ++i)
      before_.emplace_back(requests[i], by_request.find(requests[i]));
  }

  int all(int result, const int* flag = nullptr) const {
    const bool is_done = !flag || *flag || (result != MPI_SUCCESS && before_.size() == 1);
    for (int i = 0; is_done && i < std::ssize(before_); ++i) complete(i);
    return result;
  }
  int any(int result, const int* index) const {
    if (index) complete(*index);
    return result;
  }
  int some(int result, const int* count, const int* indices) const {
    for (int i = 0; count && indices && i < std::min<MPI_Count>(*count, std::ssize(before_)); ++i)
      complete(indices[i]);
    return result;
  }

 private:
  void complete(int index) const {
    if (index < 0 || index >= std::ssize(before_)) return;
    const auto& [handle, operation] = before_[index];
    if (!operation) return;
    operation->complete();
    if (requests_[index] == MPI_REQUEST_NULL) by_request.erase(handle, operation);
  }

  const MPI_Request* const requests_;
  std::vector<std::pair<MPI_Request, OperationPtr>> before_;
};

void start_all(int count, const MPI_Request* requests) {
  for (int i = 0; requests && i < count; ++i)
    if (const OperationPtr operation = by_request.find(requests[i])) operation->start();
}

void mark_ready(MPI_Request request, int partition) {
  if (const OperationPtr operation = by_request.find(request)) operation->mark_ready(partition);
}

}  // namespace

void find_shared_request() {
  MPI_Request requests[2];
  for (MPI_Request& request : requests)
    PMPI_Isend(nullptr, 0, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_SELF, &request);
  if (requests[0] == requests[1]) shared_request = requests[0];
  PMPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

void complete_with(MPI_Request request, const OperationPtr& operation) {
  request == shared_request ? operation->complete() : by_request.set(request, operation);
}

}  // namespace mirror

using namespace mirror;

int MPI_Wait(MPI_Request* request, MPI_Status* status) {
  const Pending pending(1, request);
  return pending.all(PMPI_Wait(request, status));
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status statuses[]) {
  const Pending pending(count, requests);
  return pending.all(PMPI_Waitall(count, requests, statuses));
}

int MPI_Waitany(int count, MPI_Request requests[], int* index, MPI_Status* status) {
  const Pending pending(count, requests);
  return pending.any(PMPI_Waitany(count, requests, index, status), index);
}

int MPI_Waitsome(int count, MPI_Request requests[], int* done, int indices[], MPI_Status statuses[]) {
  const Pending pending(count, requests);
  return pending.some(PMPI_Waitsome(count, requests, done, indices, statuses), done, indices);
}

int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status) {
  const Pending pending(1, request);
  return pending.all(PMPI_Test(request, flag, status), flag);
}

int MPI_Testall(int count, MPI_Request requests[], int* flag, MPI_Status statuses[]) {
  const Pending pending(count, requests);
  return pending.all(PMPI_Testall(count, requests, flag, statuses), flag);
}

int MPI_Testany(int count, MPI_Request requests[], int* index, int* flag, MPI_Status* status) {
  const Pending pending(count, requests);
  return pending.any(PMPI_Testany(count, requests, index, flag, status), index);
}

int MPI_Testsome(int count, MPI_Request requests[], int* done, int indices[], MPI_Status statuses[]) {
  const Pending pending(count, requests);
  return pending.some(PMPI_Testsome(count, requests, done, indices, statuses), done, indices);
}

int MPI_Request_get_status(MPI_Request request, int* flag, MPI_Status* status) {
  const Pending pending(1, &request);
  return pending.all(PMPI_Request_get_status(request, flag, status), flag);
}

int MPI_Request_get_status_all(int count, const MPI_Request requests[], int* flag, MPI_Status statuses[]) {
  const Pending pending(count, requests);
  return pending.all(PMPI_Request_get_status_all(count, requests, flag, statuses), flag);
}

int MPI_Request_get_status_any(int count, const MPI_Request requests[], int* index, int* flag,
                               MPI_Status* status) {
  const Pending pending(count, requests);
  return pending.any(PMPI_Request_get_status_any(count, requests, index, flag, status), index);
}

int MPI_Request_get_status_some(int count, const MPI_Request requests[], int* done, int indices[],
                                MPI_Status statuses[]) {
  const Pending pending(count, requests);
  return pending.some(PMPI_Request_get_status_some(count, requests, done, indices, statuses), done, indices);
}

int MPI_Request_free(MPI_Request* request) {
  if (const OperationPtr operation = request ? by_request.find(*request) : nullptr) {
    if (operation->is_active()) freed_while_active.set(operation.get(), operation);
    by_request.erase(*request, operation);
  }
  return PMPI_Request_free(request);
}

int MPI_Start(MPI_Request* request) {
  start_all(1, request);
  return PMPI_Start(request);
}

int MPI_Startall(int count, MPI_Request requests[]) {
  start_all(count, requests);
  return PMPI_Startall(count, requests);
}

int MPI_Pready(int partition, MPI_Request request) {
  mark_ready(request, partition);
  return PMPI_Pready(partition, request);
}

int MPI_Pready_range(int low, int high, MPI_Request request) {
  for (MPI_Count partition = low; partition <= high; ++partition)
    mark_ready(request, static_cast<int>(partition));
  return PMPI_Pready_range(low, high, request);
}

int MPI_Pready_list(int length, const int partitions[], MPI_Request request) {
  for (int i = 0; partitions && i < length; ++i) mark_ready(request, partitions[i]);
  return PMPI_Pready_list(length, partitions, request);
}

int MPI_Parrived(MPI_Request request, int partition, int* flag) {
  const int result = PMPI_Parrived(request, partition, flag);
  if (const OperationPtr operation = by_request.find(request); operation && result == MPI_SUCCESS && *flag)
    operation->mark_arrived(partition);
  return result;
}
