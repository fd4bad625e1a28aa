// MPI_Publish_name and MPI_Lookup_name. Names are files in a folder of the user's, so they need no server,
// and a shared home folder makes them visible to all of the user's jobs on a cluster.
//
// A name is published in up to three scopes, and looked up in this order: the family (a job together with
// the jobs that it spawns), the batch allocation, and the user. Each scope has a file of its own.
#pragma once

#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "os/descriptor.hpp"

namespace weft {

class Endpoint;

class NameService {
 public:
  NameService(Endpoint& endpoint, std::string family) : endpoint_(endpoint), family_(std::move(family)) {}

  const std::string& family() const { return family_; }
  // Does nothing but warn if the family has published this service already, with a port that is not closed.
  // Replaces other jobs' entries in the wider scopes.
  void publish(std::string_view service, std::string_view port);
  // Removes the family's entry whatever its port, or else another job's entry with this port.
  void unpublish(std::string_view service, std::string_view port);
  std::string look_up(std::string_view service) const;
  // Removes the entries that this process has published.
  void unpublish_all();

 private:
  struct PublishedEntry {
    std::string path;
    std::string port;
    os::Descriptor lock;  // held while the publisher lives
  };

  std::string folder() const;
  // One for each scope, in the order of lookup.
  std::vector<std::string> paths_of(std::string_view service) const;

  Endpoint& endpoint_;
  const std::string family_;
  std::list<PublishedEntry> published_;
};

}  // namespace weft
