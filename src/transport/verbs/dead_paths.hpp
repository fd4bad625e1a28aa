// Remembers the pairs of ports between which connecting has timed out, so that other links do not wait for
// the same. A pair that has never worked, and has failed with several hosts, is held back for all hosts.
#pragma once

#include <algorithm>
#include <map>

#include "os/scheduler.hpp"
#include "transport/verbs/faults.hpp"

namespace weft::verbs {

class DeadPaths {
 public:
  // Why the path should not be tried now, or null. `ports` names the two ports.
  const Fault* find(const std::string& ports, const std::string& host, os::Nanoseconds now) {
    Record& record = records_[ports];
    const auto found = record.by_host.find(host);
    const Pause& pause =
        found != record.by_host.end() && now < found->second.end ? found->second : record.all_hosts;
    return now < pause.end ? &pause.fault : nullptr;
  }

  void on_failure(const std::string& ports, const std::string& host, const Fault& why, os::Nanoseconds now) {
    Record& record = records_[ports];
    Pause& pause = record.by_host[host];
    pause.begin(why, now);
    if (record.has_worked || record.by_host.size() < 3) return;
    record.all_hosts.begin(why, now);
    // Hosts that have failed wait longer, so that an untried host gets the next attempt.
    for (auto& [name, failed] : record.by_host)
      failed.end = std::max(failed.end, record.all_hosts.end + record.all_hosts.length);
  }

  void on_success(const std::string& ports, const std::string& host) {
    Record& record = records_[ports];
    record.has_worked = true;
    record.all_hosts = {};
    record.by_host.erase(host);
  }

 private:
  struct Pause {
    // Attempts that overlapped count as one.
    void begin(const Fault& why, os::Nanoseconds now) {
      if (now < end) return;
      length = std::clamp(2 * length, 4 * os::second, 256 * os::second);
      end = now + length;
      fault = why;
    }

    os::Nanoseconds length = 0, end = 0;
    Fault fault;
  };
  struct Record {
    bool has_worked = false;
    Pause all_hosts;
    std::map<std::string, Pause> by_host;
  };

  std::map<std::string, Record> records_;
};

}  // namespace weft::verbs
