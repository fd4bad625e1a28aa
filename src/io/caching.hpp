// Decides, by the type of the file system, how a rank deals with its node's cache of a file.
//
// The NFS client widens a write to the whole cached page, and so overwrites what another node wrote there. It
// also serves reads and sizes from its cache for up to a minute. With O_DIRECT it sends exactly the bytes
// given, at any alignment, and asks the server for each read. File locks would also work, but cost more round
// trips, and a mount may lack them. Each rank decides for itself, so a rank on the file server uses the file
// as a local one.
#pragma once

#include <sys/stat.h>

#include <cstdint>

namespace weft::io {

enum class Caching : std::uint8_t {
  coherent,  // the file system keeps the nodes' caches in step
  direct,    // O_DIRECT bypasses the cache
  manual,    // the rank writes back and drops its cache wherever MPI makes other ranks' writes visible
};

// `type` is from statfs. A rank that is refused O_DIRECT falls back on manual caching.
Caching choose_caching(std::uint32_t type, const struct statx& file, bool is_job_on_one_node);
bool is_nfs(std::uint32_t type);
bool is_lustre(std::uint32_t type);
// True for the local file systems whose shared mappings are the very pages that read and write use.
bool has_coherent_mappings(std::uint32_t type, const struct statx& file);

}  // namespace weft::io
