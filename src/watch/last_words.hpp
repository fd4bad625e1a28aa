// Has a rank that crashes say so itself, for launchers that end the job before another rank can.
//
// Little is safe in a signal's handler, and the heap may be the very thing that is broken. So the handler
// only starts `weft obituary`, which reads the rank's page, and then lets the signal take its course.
#pragma once

#include <spawn.h>

#include <string>

#include "watch/record/page.hpp"

namespace weft::watch {

// At most one in a process. Signals that the program handles itself are left to it.
class LastWords : Pinned {
 public:
  LastWords(const Pages& pages, int local_index, int status_file);
  ~LastWords();

 private:
  static void on_crash(int signal);
  void speak(int signal) const;

  const Pages& pages_;
  const int index_;
  const std::string tool_, index_text_;
  posix_spawn_file_actions_t actions_{};
};

}  // namespace weft::watch
