// Serialises a datatype for a process that must apply its layout: the target of a one-sided call, or an
// aggregator of collective I/O. The size grows with the type's description, not with its number of runs.
// The description is a sequence of 64-bit words:
//   type:   lower bound, extent, id of the basic type, any number of lists, `end_of_lists`, layout
//   list:   `of_runs`, n, n x (offset, length) | `of_layouts`, n, n x layout
//   layout: offset, count, stride, then `run_block`, length | `list_block`, index of an earlier list
// Each Parts becomes one list, however often it is used. The reader builds the type with TypeBuilder, which
// checks every size and bound.

#include <initializer_list>
#include <unordered_map>

#include "base/error.hpp"
#include "datatype/builder.hpp"
#include "datatype/numbers.hpp"

namespace weft {
namespace {

enum ListForm : Size { of_runs, of_layouts, end_of_lists };
enum BlockForm : Size { run_block, list_block };

class LayoutWriter {
 public:
  explicit LayoutWriter(std::vector<std::byte>& out) : out_(out) {}

  void put(std::initializer_list<Size> words) {
    const Bytes bytes = std::as_bytes(std::span(words));
    out_.insert(out_.end(), bytes.begin(), bytes.end());
  }

  // Writes each list after those that it uses. Lists can nest too deeply for recursion.
  void put_lists(const Parts& outermost) {
    for (std::vector stack{&outermost}; !stack.empty();) {
      const Parts& parts = *stack.back();
      const std::size_t height = stack.size();
      if (!indices_.contains(&parts)) {
        for (const Layout& part : parts.nested)
          if (part.parts && !indices_.contains(part.parts)) stack.push_back(part.parts);
        if (stack.size() > height) continue;
        put_list(parts);
      }
      stack.pop_back();
    }
  }

  void put_layout(const Layout& layout) {
    put({layout.offset, layout.count, layout.stride, layout.parts ? list_block : run_block,
         layout.parts ? indices_.at(layout.parts) : layout.length});
  }

 private:
  void put_list(const Parts& parts) {
    put({parts.nested.empty() ? of_runs : of_layouts, std::ssize(parts.positions)});
    for (std::size_t part = 0; part < parts.positions.size(); ++part) {
      if (parts.nested.empty())
        put({parts[part].offset, parts[part].length});
      else
        put_layout(parts.nested[part]);
    }
    indices_.emplace(&parts, std::ssize(indices_));
  }

  std::vector<std::byte>& out_;
  std::unordered_map<const Parts*, Size> indices_;
};

class LayoutReader {
 public:
  explicit LayoutReader(Bytes bytes) : rest_(bytes) {}

  Size get() {
    require(rest_.size() >= sizeof(Size), "it ends early");
    const Size word = load_number<Size>(rest_.data());
    rest_ = rest_.subspan(sizeof word);
    return word;
  }

  void get_lists() {
    for (Size form = get(); form != end_of_lists; form = get()) {
      require(form == of_runs || form == of_layouts, "a list is of no known kind");
      TypeBuilder list;
      for (Size left = get(); left > 0; --left) {
        if (form == of_layouts) {
          add_layout(list);
        } else {
          const Size offset = get();
          list.add(Datatype::byte(), offset, get());
        }
      }
      lists_.push_back(list.finish());
    }
  }

  void add_layout(TypeBuilder& builder) {
    const Size offset = get(), count = get(), stride = get(), form = get(), number = get();
    require(count >= 0 && number >= 0, "a count is negative");
    if (form == run_block) {
      builder.add(Datatype::byte(), offset, number, count, stride);
    } else {
      require(form == list_block && number < std::ssize(lists_), "it refers to a list that it does not have");
      builder.add(*lists_[number], offset, 1, count, stride);
    }
  }

  static void require(bool holds, const char* problem) {
    if (!holds) fail(ErrorClass::type, "the description of a peer's datatype is malformed: {}", problem);
  }

  bool is_at_end() const { return rest_.empty(); }

 private:
  Bytes rest_;
  std::vector<TypeRef> lists_;
};

}  // namespace

void serialise(const Datatype& type, std::vector<std::byte>& out) {
  LayoutWriter writer(out);
  const TypeId basic = type.basic() ? type.basic()->id() : TypeId::mpi_byte;
  writer.put({type.lower_bound(), type.extent(), static_cast<Size>(basic)});
  if (type.layout().parts) writer.put_lists(*type.layout().parts);
  writer.put({end_of_lists});
  writer.put_layout(type.layout());
}

TypeRef deserialise(Bytes bytes) {
  LayoutReader reader(bytes);
  const Size lower_bound = reader.get(), extent = reader.get(), basic_id = reader.get();
  LayoutReader::require(basic_id >= 0 && basic_id < predefined_type_count, "its basic type is unknown");
  const Datatype& basic = Datatype::predefined(TypeId(basic_id));
  TypeBuilder builder({Combiner::dup, {}, {TypeRef(&basic)}});
  reader.get_lists();
  reader.add_layout(builder);
  LayoutReader::require(reader.is_at_end(), "bytes follow its end");
  TypeRef type = builder.reinterpret(basic).resize(lower_bound, extent).finish();
  type->commit();
  return type;
}

}  // namespace weft
