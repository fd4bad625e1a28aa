// The agent's end of the DeathLog that its ranks read.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <set>

#include "base/error.hpp"
#include "bootstrap/bootstrap.hpp"
#include "os/mapping.hpp"

namespace weft::launcher {

class DeathLogFile {
 public:
  explicit DeathLogFile(int job_size) : file_(::memfd_create("weft-deaths", MFD_CLOEXEC)) {
    if (!file_ || ::ftruncate(file_.get(), DeathLog::size_for(job_size)) != 0)
      fail_system("cannot make the record of dead ranks");
    mapping_ = os::Mapping(file_.get(), 0, DeathLog::size_for(job_size));
  }

  int descriptor() const { return file_.get(); }
  DeathLog& log() const { return *reinterpret_cast<DeathLog*>(mapping_.data()); }

  // False if the log has the rank already.
  bool add(int rank) {
    if (!dead_.insert(rank).second) return false;
    log().rank_at(static_cast<int>(dead_.size()) - 1) = rank;
    log().count = static_cast<int>(dead_.size());
    return true;
  }

 private:
  const os::Descriptor file_;
  os::Mapping mapping_;
  std::set<int> dead_;
};

}  // namespace weft::launcher
