// How a rank copes with the cache that its node keeps of a file, by the type of the file system.
//
// The NFS client shows why this matters. It widens a write to the whole cached page, and so overwrites what
// another node wrote there, and it serves reads and sizes from its cache for up to a minute. With O_DIRECT it
// sends exactly the bytes given, at any alignment, and asks the server for each read. File locks would also
// do, but they cost more round trips, and a mount may lack them or keep them local to the node.
//
// Each rank decides for itself, so a rank on the file server can use the file as a local one.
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
Caching choose_caching(std::uint32_t type, const struct statx& file, bool is_on_one_node);
bool is_nfs(std::uint32_t type);

}  // namespace weft::io
