// Opens the transports that this job needs, and picks one for each peer. A "fabric" is any transport
// other than shm.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "comm/address_book.hpp"
#include "comm/pack_buffer.hpp"
#include "p2p/endpoint.hpp"
#include "transport/context.hpp"

namespace weft {

class BootstrapCollective;

class Network final : public Router, public TransportContext, public AddressBook, StallObserver, NonMovable {
 public:
  Network(Settings settings, Bootstrap& bootstrap, os::Scheduler& scheduler);
  ~Network();

  // Collective over the job.
  void open(Endpoint& endpoint, std::unique_ptr<Transport> only_transport);
  // Waits until all that was sent will arrive even if the process exits, then calls report().
  void close();
  // Collective, and also a barrier. Another MPI's launcher answers no look-up after Bootstrap::finalize, so
  // under one every rank keeps all ranks' addresses for a later session.
  void exchange_addresses(BootstrapCollective& job);
  // For a session that begins after close().
  void reopen();
  // For WEFT_REPORT: prints this rank's traffic on each transport and rail, once. Rank 0 adds the version.
  void report();

  // As in AddressBook, for spawn, connect and accept.
  std::string endpoint_address() override;
  void add_process(ProcessId process, std::string_view endpoint_address) override;

  std::span<const std::unique_ptr<Transport>> transports() const { return transports_; }

  Route route_to(ProcessId process) override;

  const Settings& settings() const override { return settings_; }
  const Identity& identity() const override { return bootstrap_.identity(); }
  os::Scheduler& scheduler() override { return scheduler_; }
  std::optional<std::string> secret_of(JobId job) override;
  std::optional<std::string> address_of(ProcessId process, std::string_view transport) override;
  void abort_job(std::string_view part) override;

 private:
  void open_shared_memory();
  void open_fabric(std::string_view name);
  bool drop_translated_settings(std::string_view fabric, const Error& error);
  void add(std::unique_ptr<Transport> transport);
  std::vector<Transport*> fabrics() const;
  PackBuffer fabric_addresses() const;
  void add_addresses(ProcessId process, PackBuffer fabric_addresses);
  void forget_past_jobs();
  void end_job_if_peer_is_lost();
  void on_stall(const Call& call, const Waitable& what, os::Nanoseconds idle) override;
  void on_unreturnable_error(const char* part) override { abort_job(part); }

  Settings settings_;  // the process's, less the translated ones that this host cannot honour
  Bootstrap& bootstrap_;
  os::Scheduler& scheduler_;
  Endpoint* endpoint_ = nullptr;
  std::unique_ptr<NodeMemory> node_memory_;
  std::vector<std::unique_ptr<Transport>> transports_;  // in order of preference
  std::unique_ptr<Transport> loopback_;
  bool has_fabrics_ = false;
  bool has_reported_ = false;
  bool is_closing_ = false;
  std::string open_failures_;  // why allowed transports could not be opened
  std::string dropped_note_;   // names the translated settings that were dropped
  std::map<JobId, std::string> secrets_;
  std::vector<JobId> other_jobs_;  // in the order in which this process met them
  PackBuffer exchanged_;           // each rank's fabric_addresses() as one field, until reopen() needs them
  bool asks_launcher_ = true;      // for the addresses of this job's ranks
  std::map<std::pair<ProcessId, std::string>, std::string> addresses_;  // by process and transport
};

}  // namespace weft
