// The command line with which ssh runs mpiexec on another host.
#pragma once

#include <unistd.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "launcher/plan.hpp"
#include "launcher/text_files.hpp"

namespace weft::launcher {

// `port` is 0 for the usual one. `arguments` are mpiexec's, as the remote shell reads them.
inline std::vector<std::string> ssh_command(const Plan& plan, const std::string& host, int port,
                                            std::string_view arguments) {
  std::vector<std::string> words{plan.ssh};
  if (::access(plan.ssh.c_str(), X_OK) != 0) {
    const auto pieces = split(plan.ssh, ' ');
    words.assign(pieces.begin(), pieces.end());
  }
  words.insert(words.end(), plan.ssh_options.begin(), plan.ssh_options.end());
  if (port != 0) words.insert(words.end(), {"-p", std::to_string(port)});
  words.insert(words.end(), {host, quoted_for_shell(plan.launcher) + ' ' + std::string(arguments)});
  return words;
}

}  // namespace weft::launcher
