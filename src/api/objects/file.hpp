// The object behind an MPI_File.
#pragma once

#include "api/named_object.hpp"
#include "io/file.hpp"

namespace weft::api {

struct FileObject final : NamedObject {
  static constexpr HandleKind kind = HandleKind::file;

  // A split collective does all its work when it begins.
  struct Split {
    io::Direction direction;
    io::Pointer pointer;
    Status status;
  };

  FileObject() : NamedObject(kind) {}
  Ref<const Group> members() const override { return engine ? engine->group() : nullptr; }

  std::unique_ptr<io::File> engine;
  int amode = 0;
  Ref<BsendScope> session;  // null in the world model
  std::string datarep = "native";
  std::optional<Split> split;
};

// The functions of a user's data representation. An empty conversion means that none is needed.
struct DatarepFunctions {
  using Conversion = std::function<int(void* user, Handle datatype, Size count, void* stored, Size position)>;

  Conversion read, write;
  std::function<int(Handle datatype, Size& extent)> extent;
  Size max_count;  // elements in one conversion
};

}  // namespace weft::api
