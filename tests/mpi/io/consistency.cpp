// ranks: 1 3
// What must hold on every shared file system. The lab runs these across two NFS clients, with TMPDIR there.
#include <unistd.h>

#include <cstdio>
#include <string>

#include "scratch_file.hpp"

namespace {

namespace fs = std::filesystem;

bool is_last() { return test::rank == test::size - 1; }

MPI_File open_file(const std::string& name, int amode, MPI_Info hints = MPI_INFO_NULL,
                   MPI_Comm comm = MPI_COMM_WORLD) {
  MPI_File file = MPI_FILE_NULL;
  CHECK_EQ(MPI_File_open(comm, name.c_str(), amode, hints, &file), MPI_SUCCESS);
  MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
  return file;
}

void write_text(MPI_File file, MPI_Offset offset, const std::string& text) {
  MPI_File_write_at(file, offset, text.data(), static_cast<int>(text.size()), MPI_CHAR, MPI_STATUS_IGNORE);
}

// The others wait until rank 0 has done it.
template <class Work>
void on_rank_0(const Work& work) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (test::rank == 0) work();
  MPI_Barrier(MPI_COMM_WORLD);
}

// Each rank writes one letter, and all read all.
void check_is_shared(MPI_File file) {
  std::string expected;
  for (int rank = 0; rank < test::size; ++rank) expected += static_cast<char>('a' + rank);
  write_text(file, test::rank, expected.substr(test::rank, 1));
  sync_barrier_sync(file);
  CHECK(read_text(file, 0, 100) == expected);
}

}  // namespace

// Neighbours' blocks share a page.
TEST(adjacent) {
  constexpr int block = 300007;
  const std::string name = scratch_name();
  for (int round = 0; round < 4; ++round) {
    const auto block_of = [&](int rank) { return std::string(block, static_cast<char>('a' + round + rank)); };
    MPI_File file = open_file(name, MPI_MODE_CREATE | MPI_MODE_WRONLY);
    (round % 2 ? MPI_File_write_at : MPI_File_write_at_all)(file, MPI_Offset{test::rank} * block,
                                                            block_of(test::rank).data(), block, MPI_CHAR,
                                                            MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    file = open_file(name, MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    for (int rank = 0; rank < test::size; ++rank)
      CHECK(read_text(file, MPI_Offset{rank} * block, block) == block_of(rank));
    MPI_File_close(&file);
  }
}

TEST(sync_barrier_sync) {
  const ScratchFile file;
  for (int round = 0; round < 4; ++round) {
    const std::string page(4096, static_cast<char>('a' + round));
    if (is_last()) write_text(file, 0, page);
    sync_barrier_sync(file);
    CHECK(read_text(file, 0, 4096, MPI_File_read_at_all) == page);
    CHECK(read_text(file, 0, 4096) == page);
    sync_barrier_sync(file);
  }
}

TEST(renamed) {
  const std::string name = scratch_name(), moved = name + ".moved";
  MPI_File file = open_file(name, MPI_MODE_CREATE | MPI_MODE_RDWR);
  on_rank_0([&] { fs::rename(name, moved); });
  check_is_shared(file);
  MPI_File_close(&file);
  on_rank_0([&] { CHECK(fs::remove(moved) && !fs::exists(name)); });
}

TEST(odd_hints) {
  const std::string name = scratch_name();
  for (const char* value : {"16M", "TRUE", "-1", "0", "1e6", " 7 ", "99999999999999999999999G", "\xff"}) {
    MPI_Info hints;
    MPI_Info_create(&hints);
    for (const char* key : {"cb_buffer_size", "cb_nodes", "striping_unit", "striping_factor", "file_perm",
                            "collective_buffering", "romio_cb_write"})
      MPI_Info_set(hints, key, value);
    MPI_File file = open_file(name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, hints);
    MPI_File_set_info(file, hints);
    MPI_File_set_view(file, 0, MPI_CHAR, MPI_CHAR, "native", hints);
    MPI_File_write_ordered(file, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE);
    CHECK(read_text(file, test::rank, 1, MPI_File_read_at_all) == "x");
    MPI_File_close(&file);
    MPI_Info_free(&hints);
  }
}

TEST(deleted_while_open) {
  const ScratchFile file;
  on_rank_0([&] { fs::remove(file.name); });
  check_is_shared(file);
}

TEST(replaced_while_open) {
  const std::string name = scratch_name(), other = name + ".other";
  MPI_File file = open_file(name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
  on_rank_0([&] {
    std::ofstream(other) << "another";
    fs::rename(other, name);
  });
  check_is_shared(file);
  MPI_File_close(&file);
  file = open_file(name, MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
  CHECK(read_text(file, 0, 100) == "another");
  MPI_File_close(&file);
}

// A node remembers that a name did not exist, or which file it meant.
TEST(names_that_another_node_has_changed) {
  const std::string folder = scratch_name(), name = folder + "/file";
  CHECK(!fs::exists(name));
  on_rank_0([&] { fs::create_directory(folder); });
  for (const std::string text : {"first", "second", "third"}) {
    on_rank_0([&] {
      std::ofstream(name + ".new") << text;
      std::rename(name.c_str(), (name + "." + text).c_str());
      fs::rename(name + ".new", name);
    });
    MPI_File file = open_file(name, MPI_MODE_RDONLY);
    CHECK(read_text(file, 0, 100) == text);
    MPI_File_close(&file);
  }
  on_rank_0([&] { fs::remove_all(folder); });
}

TEST(a_relative_name_outlasts_a_change_of_directory) {
  const fs::path name = scratch_name(), before = fs::current_path();
  fs::current_path(name.parent_path());
  MPI_File file = open_file(name.filename(), MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
  fs::current_path("/");
  check_is_shared(file);
  MPI_File_close(&file);
  fs::current_path(before);
  on_rank_0([&] { CHECK(!fs::exists(name)); });
}

TEST(sizes_follow_another_ranks_writes) {
  const ScratchFile file;
  for (int round = 1; round <= 3; ++round) {
    // Rank 0 last saw this very size.
    MPI_File_set_size(file, 10);
    CHECK_EQ(size_of(file), 10);
    CHECK(read_text(file, 0, 9000) == std::string(10, 0));
    sync_barrier_sync(file);
    if (is_last()) write_text(file, 5000, "end");
    sync_barrier_sync(file);
  }
  MPI_Offset position = 0;
  MPI_File_seek(file, 0, MPI_SEEK_END);
  MPI_File_get_position(file, &position);
  CHECK_EQ(position, 5003);
  CHECK(read_text(file, 5000, 100, MPI_File_read_at_all) == "end");
  MPI_File_preallocate(file, 6000);
  CHECK(read_text(file, 5000, 9000) == "end" + std::string(997, 0));

  MPI_File again = open_file(file.name, MPI_MODE_WRONLY | MPI_MODE_APPEND);
  if (is_last()) MPI_File_write_shared(again, "more", 4, MPI_CHAR, MPI_STATUS_IGNORE);
  MPI_File_close(&again);
  MPI_File_sync(file);
  CHECK(read_text(file, 6000, 100) == "more");
}

TEST(separate_opens_write_neighbouring_bytes) {
  const ScratchFile file;
  MPI_File_set_size(file, 100);
  MPI_File own = open_file(file.name, MPI_MODE_RDWR, MPI_INFO_NULL, MPI_COMM_SELF);
  CHECK(read_text(own, 0, 100) == std::string(100, 0));
  MPI_Barrier(MPI_COMM_WORLD);
  write_text(own, test::rank, "x");
  sync_barrier_sync(own);
  CHECK(read_text(own, 0, test::size) == std::string(test::size, 'x'));
  MPI_File_close(&own);
}

// Rank 0 only polls the file's size, which makes no progress on messages.
TEST(the_first_use_of_the_shared_pointer_needs_no_call_by_rank_0) {
  const ScratchFile file;
  const std::string go = file.name + ".go";
  const auto is_there = [&] {
    for (const auto& entry : fs::directory_iterator(fs::temp_directory_path()))
      if (entry.path() == go) return true;
    return false;
  };
  if (test::rank == 0) {
    std::ofstream(go).close();
    while (size_of(file) < test::size - 1) usleep(1000);
    fs::remove(go);
  } else {
    while (!is_there()) usleep(1000);
    MPI_File_write_shared(file, "b", 1, MPI_CHAR, MPI_STATUS_IGNORE);
  }
  sync_barrier_sync(file);
  CHECK(read_text(file, 0, 100) == std::string(test::size - 1, 'b'));
}

// Rank 0 polls the size through a handle of its own, which takes no lock and makes no progress on messages.
TEST(atomic_mode_needs_no_call_by_rank_0) {
  const ScratchFile file;
  MPI_File own = open_file(file.name, MPI_MODE_RDONLY, MPI_INFO_NULL, MPI_COMM_SELF);
  MPI_File_set_atomicity(file, 1);
  if (test::rank == 0) {
    write_text(file, 0, "a");
    while (size_of(own) < test::size) usleep(1000);
  } else {
    while (size_of(own) < test::rank) usleep(1000);
    CHECK(read_text(file, 0, 100) == std::string(test::rank, 'a'));
    write_text(file, test::rank, "a");
  }
  MPI_File_close(&own);
}
