#include "weft/stack_frames.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <sstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "launcher/words.hpp"
#include "watch/report/table.hpp"
#include "watch/status/mpi_libraries.hpp"
#include "weft/source_lines.hpp"

namespace weft::tool {
namespace {

using Origin = Frame::Origin;
using watch::file_name;

constexpr std::size_t most_frames_listed = 10;

enum class ModuleKind { other, libc, mpi, python_binding, interpreter };

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

ModuleKind kind_of_module(const std::string& site) {
  const std::string_view name = file_name(site);
  if (starts_with_any(name, {"libc.so", "libc-2", "libpthread", "ld-linux"})) return ModuleKind::libc;
  if (is_in_mpi_library(site) || starts_with_any(name, {"libweft_check.so", "libweft_redirect.so"}))
    return ModuleKind::mpi;
  if (starts_with_any(name, {"libpython", "python3", "python+"})) return ModuleKind::interpreter;
  return contains_any(site, {"/mpi4py/", "/_ctypes.", "/libffi"}) ? ModuleKind::python_binding
                                                                  : ModuleKind::other;
}

// `path` is that of a source file or of a module.
bool is_installed_library(std::string_view path) {
  return starts_with_any(
             path, {"/usr/include/", "/usr/local/include/", "/usr/lib", "/lib/", "/lib64/", "<frozen "}) ||
         contains_any(path, {"/include/boost/", "/include/c++/", "/site-packages/", "/dist-packages/",
                             "/lib/python3"});
}

Frame frame_with_line(std::string_view file, Size line, const std::string& function, bool is_library) {
  return {watch::printable(
              fmt::format("{}:{}{}", file_name(file), line, function.empty() ? "" : " (" + function + ")")),
          is_library || is_installed_library(file) ? Origin::library : Origin::user};
}

Frame frame_without_line(const std::string& function, std::string_view place, Origin origin) {
  return {watch::printable(function.empty() ? std::string(place) : fmt::format("{} ({})", function, place)),
          origin};
}

struct ParsedStack {
  explicit ParsedStack(const std::string& stack) {
    std::string path;
    for (const std::string_view line : split(stack, '\n')) {
      if (line[0] == '%') {
        has_no_python_state = line.ends_with(" 0");
      } else if (line[0] == '@') {
        std::istringstream fields{std::string(line.substr(1))};
        Size number = 0;
        std::string function, file;
        std::getline(fields >> number >> function >> std::ws, file);
        python.push_back(frame_with_line(file, number, function, false));
      } else if (const std::size_t plus = line.rfind('+'); plus != std::string_view::npos) {
        if (plus > 0) path = line.substr(0, plus);
        sites.push_back(path + std::string(line.substr(plus)));
      }
    }
  }

  std::vector<std::string> sites;
  Frames python;
  bool has_no_python_state = false;
};

// Returns false once the program's outermost frame has been added.
bool add_program_frames(Frames& frames, const std::string& site) {
  const bool is_library = is_installed_library(site);
  const std::vector<SourceFrame> found = frames_at(site);
  for (const SourceFrame& frame : found)
    frames.push_back(frame.file.empty()
                         ? frame_without_line(frame.function, file_name(site),
                                              is_library ? Origin::library : Origin::unknown)
                         : frame_with_line(frame.file, frame.line, frame.function, is_library));
  const std::string symbol = function_at(site);
  return symbol != "main" && symbol != "MAIN__";
}

Frames make_frames(const std::string& text) {
  const ParsedStack stack(text);
  const std::vector<std::string>& sites = stack.sites;
  Frames frames;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    const ModuleKind kind = kind_of_module(sites[i]);
    if (kind == ModuleKind::libc || kind == ModuleKind::mpi) {
      // Only the function that the program has called is shown.
      if (i + 1 == sites.size()) break;
      if (const ModuleKind next = kind_of_module(sites[i + 1]); next == kind || next == ModuleKind::mpi)
        continue;
      std::string function = function_at(sites[i]);
      if (function.starts_with("__libc_start")) break;
      if (function.starts_with("PMPI")) function.erase(0, 1);
      frames.push_back(
          frame_without_line(function, file_name(sites[i].substr(0, sites[i].rfind('+'))), Origin::library));
    } else if (kind == ModuleKind::python_binding) {
      continue;
    } else if (kind == ModuleKind::interpreter ||
               (!stack.python.empty() && function_at(sites[i]) == "_PyEval_EvalFrameDefault")) {
      if (stack.python.empty())
        frames.push_back({stack.has_no_python_state ? "at Python's exit" : "in Python", Origin::library});
      break;
    } else if (!add_program_frames(frames, sites[i])) {
      break;
    }
  }

  // These come also if the unwinding has ended early, as it does in a BLAS's assembly code.
  frames.insert(frames.end(), stack.python.begin(), stack.python.end());

  // A recursion takes one frame.
  Frames distinct;
  for (auto first = frames.begin(), end = first; first != frames.end(); first = end) {
    end = std::find_if(first, frames.end(), [&](const Frame& frame) { return frame.text != first->text; });
    distinct.push_back(*first);
    if (end - first > 1) distinct.back().text += ", repeatedly";
  }
  return distinct;
}

}  // namespace

// A program may load the library through a link without a version, as in dlopen("libmpi.so").
bool is_in_mpi_library(const std::string& site) {
  const std::string path = site.substr(0, site.rfind('+'));
  std::error_code no_link;
  return watch::interface_of(path) ||
         (path.ends_with(".so") && watch::interface_of(std::filesystem::canonical(path, no_link).native()));
}

const Frames& frames_of(const std::string& stack) {
  static std::map<std::string, Frames> known;
  const auto found = known.find(stack);
  return found != known.end() ? found->second : known[stack] = make_frames(stack);
}

std::string users_line(const Frames& frames) {
  return frames.empty() ? "" : std::ranges::min_element(frames, {}, &Frame::origin)->text;
}

std::vector<std::string> lines_at(const std::string& site) {
  Frames frames;
  add_program_frames(frames, site);
  std::vector<std::string> lines;
  for (auto frame = std::ranges::min_element(frames, {}, &Frame::origin); frame != frames.end(); ++frame)
    lines.push_back(frame->text);
  return lines;
}

std::vector<std::string> shortened(const Frames& frames, std::size_t most) {
  std::vector<std::size_t> kept;
  for (std::size_t i = 0; i < frames.size(); ++i) kept.push_back(i);
  const auto dispensability = [&](std::size_t i) {
    const std::size_t from_ends = std::min(i, frames.size() - 1 - i);
    return std::tuple(from_ends > 0, frames[i].origin, from_ends);
  };
  while (kept.size() > most) kept.erase(std::ranges::max_element(kept, {}, dispensability));
  std::vector<std::string> texts;
  std::size_t next = 0;
  for (const std::size_t i : kept)
    texts.push_back((std::exchange(next, i + 1) == i ? "" : "... ") + frames[i].text);
  return texts;
}

std::string stack_as_lines(const std::string& stack) {
  std::string lines;
  for (const std::string& text : shortened(frames_of(stack), most_frames_listed))
    lines += (lines.empty() ? "\n  at " : "\n  from ") + text;
  return lines;
}

}  // namespace weft::tool
