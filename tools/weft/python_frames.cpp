#include "weft/python_frames.hpp"

#include <algorithm>
#include <cstring>
#include <sstream>

#include "base/error.hpp"
#include "watch/report/table.hpp"

namespace weft::tool {
namespace {

constexpr int most_python_frames = 48;
constexpr int absent = -1;

// The offsets of the fields that are needed, in the 64-bit builds with a GIL.
struct PythonLayout {
  int minor_version;
  int thread_frame, cframe_frame;          // of PyThreadState; in 3.11 and 3.12 a _PyCFrame lies between
  int previous, code, instruction, owner;  // of a frame
  int file, name, first_line, line_table, bytecode;  // of PyCodeObject
  int ascii_text, other_text;                        // of a compact str
};

// clang-format off
constexpr PythonLayout python_layouts[] = {
    { 6, 24, absent, 24, 32, 120, absent,  96, 104, 36, 112, absent, 48, 72},
    { 7, 24, absent, 24, 32, 104, absent,  96, 104, 36, 112, absent, 48, 72},
    { 8, 24, absent, 24, 32, 104, absent, 104, 112, 40, 120, absent, 48, 72},
    { 9, 24, absent, 24, 32, 104, absent, 104, 112, 40, 120, absent, 48, 72},
    {10, 24, absent, 24, 32,  96, absent, 104, 112, 40, 120, absent, 48, 72},
    {11, 56,      8, 48, 32,  56,     69, 112, 120, 72, 136,    184, 48, 72},
    {12, 56,      0,  8,  0,  56,     70, 112, 120, 68, 136,    192, 40, 56},
    {13, 72, absent,  8,  0,  56,     70, 112, 120, 68, 136,    200, 40, 56},
    {14, 72, absent,  8,  0,  56,     74, 112, 120, 68, 136,    208, 40, 56},
};
// clang-format on

// Each of these three takes a code object's table and an offset into its bytecode, and returns the line
// relative to the first.

// Up to 3.9: pairs of increments, of the offset and then of the line that begins there.
std::optional<int> line_from_starts(std::string_view table, Size offset) {
  int line = 0;
  for (std::size_t i = 0; i + 1 < table.size() && (offset -= static_cast<std::uint8_t>(table[i])) >= 0;
       i += 2)
    line += static_cast<std::int8_t>(table[i + 1]);
  return line;
}

// 3.10: pairs of a range's length and the increment of its line.
std::optional<int> line_from_ranges(std::string_view table, Size offset) {
  int line = 0;
  for (std::size_t i = 0; i + 1 < table.size(); i += 2) {
    const bool has_line = static_cast<std::int8_t>(table[i + 1]) != INT8_MIN;
    if (has_line) line += static_cast<std::int8_t>(table[i + 1]);
    if ((offset -= static_cast<std::uint8_t>(table[i])) < 0)
      return has_line ? std::optional(line) : std::nullopt;
  }
  return std::nullopt;
}

// Since 3.11: an entry's first byte has the top bit set, then its form in four bits, then the number of
// two-byte instructions less one. Forms 10 to 12 add 0 to 2 lines, 13 and 14 a varint, and 15 has no line.
std::optional<int> line_from_locations(std::string_view table, Size offset) {
  int line = 0;
  for (std::size_t i = 0; i < table.size(); ++i) {
    if ((table[i] & 0x80) == 0) continue;
    const int form = table[i] >> 3 & 15;
    if (form >= 10 && form <= 12) line += form - 10;
    if (form == 13 || form == 14) {
      int number = 0;
      for (std::size_t digit = 0; digit < 5 && i + 1 + digit < table.size(); ++digit) {
        number |= (table[i + 1 + digit] & 63) << (6 * digit);
        if ((table[i + 1 + digit] & 64) == 0) break;
      }
      line += (number & 1) != 0 ? -(number >> 1) : number >> 1;
    }
    if ((offset -= 2 * ((table[i] & 7) + 1)) < 0) return form == 15 ? std::nullopt : std::optional(line);
  }
  return std::nullopt;
}

void append_utf8(std::string& text, std::uint32_t character) {
  const int more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text += static_cast<char>(more == 0 ? character : 0xff80U >> more | character >> (6 * more));
  for (int i = more; i-- > 0;) text += static_cast<char>(0x80 | (character >> (6 * i) & 63));
}

class PythonReader {
 public:
  PythonReader(const PythonLayout& layout, ProcessMemory memory) : layout_(layout), memory_(memory) {}

  std::string frames_of(std::uint64_t thread) const {
    std::uint64_t frame = pointer(thread + layout_.thread_frame);
    if (layout_.cframe_frame != absent) frame = pointer(frame + layout_.cframe_frame);
    std::string lines;
    for (int i = 0; frame != 0 && i < most_python_frames; ++i, frame = pointer(frame + layout_.previous))
      lines += line_of(frame);
    return lines;
  }

 private:
  // The offsets that all versions share.
  static constexpr int object_type = 8, type_name = 24, object_length = 16, str_state = 32, bytes_data = 32;

  std::uint64_t pointer(std::uint64_t address) const { return memory_.read(address).value_or(0); }

  // Checking each object's type keeps a build with another layout from giving wrong lines.
  bool has_type(std::uint64_t object, const std::string& name) const {
    return memory_.bytes(pointer(pointer(object + object_type) + type_name), name.size() + 1) == name + '\0';
  }

  std::optional<std::string> text_of(std::uint64_t str) const {
    const std::uint64_t length = pointer(str + object_length), state = pointer(str + str_state);
    const std::uint64_t width = state >> 2 & 7;
    const bool is_compact = (state & 32) != 0, is_ascii = (state & 64) != 0;
    if (!has_type(str, "str") || !is_compact || length > 4096 || width > 4) return std::nullopt;
    const auto characters =
        memory_.bytes(str + (is_ascii ? layout_.ascii_text : layout_.other_text), length * width);
    if (!characters) return std::nullopt;
    std::string text;
    for (std::size_t at = 0; at < characters->size(); at += width) {
      std::uint32_t character = 0;
      std::memcpy(&character, characters->data() + at, width);
      append_utf8(text, character < ' ' ? '?' : character);
    }
    return text;
  }

  std::optional<int> line_in(std::uint64_t frame, std::uint64_t code) const {
    const std::uint64_t object = pointer(code + layout_.line_table), size = pointer(object + object_length);
    const auto table = has_type(object, "bytes") && size < 16 * MiB ? memory_.bytes(object + bytes_data, size)
                                                                    : std::nullopt;
    if (!table) return std::nullopt;
    if (layout_.bytecode != absent)
      return line_from_locations(
          *table, static_cast<Size>(pointer(frame + layout_.instruction) - code - layout_.bytecode));
    const Size last = memory_.read<int>(frame + layout_.instruction).value_or(0);
    return layout_.minor_version == 10 ? line_from_ranges(*table, 2 * last) : line_from_starts(*table, last);
  }

  // Empty for the frames that the interpreter keeps for itself.
  std::string line_of(std::uint64_t frame) const {
    constexpr char first_internal_owner = 3;
    constexpr std::uint64_t reference_tags = 3;
    if (layout_.owner != absent && memory_.read<char>(frame + layout_.owner) >= first_internal_owner)
      return {};
    const std::uint64_t code = pointer(frame + layout_.code) & ~reference_tags;
    if (!has_type(code, "code")) return {};
    const auto file = text_of(pointer(code + layout_.file));
    auto name = text_of(pointer(code + layout_.name));
    const auto line = line_in(frame, code);
    if (!file || !name || !line) return {};
    std::replace(name->begin(), name->end(), ' ', '_');
    return fmt::format("\n@{} {} {}", Size{*line} + memory_.read<int>(code + layout_.first_line).value_or(0),
                       *name, *file);
  }

  const PythonLayout& layout_;
  const ProcessMemory memory_;
};

}  // namespace

std::string with_python_frames(const std::string& stack, ProcessMemory memory) {
  const std::size_t start = stack.find("\n%");
  if (start == std::string::npos) return stack;
  watch::PythonThread thread;
  std::istringstream(stack.substr(start + 2)) >> thread.minor_version >> thread.state;
  if (thread.state == 0) return stack;
  const auto* layout = std::ranges::find(python_layouts, thread.minor_version, &PythonLayout::minor_version);
  return stack.substr(0, start) +
         (layout == std::end(python_layouts) ? "" : PythonReader(*layout, memory).frames_of(thread.state));
}

}  // namespace weft::tool
