#include "check/memory_check.hpp"

#include <unwind.h>

#include "check/debug_info.hpp"
#include "datatype/constructors.hpp"
#include "datatype/cursor.hpp"

namespace weft::check {
namespace {

constexpr int compared_scalars = 16;
// An address further than this from the stack pointer is not looked for in the stack.
constexpr std::uintptr_t largest_stack = 1 * GiB;

std::uintptr_t address_of_byte(const Buffer& buffer, Size byte) {
  return reinterpret_cast<std::uintptr_t>(Cursor(buffer, byte).next_run(1).data());
}

// False if the type has listed or byte displacements, with which programs reach from one variable to another.
bool is_within_one_array(const Datatype* type) {
  for (; const ConstructorCall* made = type->constructor(); type = made->types[0].get()) {
    using enum Combiner;
    if (made->types.empty()) return made->combiner != struct_;
    const Combiner by = made->combiner;
    if (by != dup && by != contiguous && by != vector && by != subarray && by != darray && by != resized)
      return false;
  }
  return true;
}

struct Frame {
  const void* return_address = nullptr;
  std::uintptr_t stack_pointer = 0, frame_pointer = 0;
  std::uintptr_t cfa = 0;  // the stack pointer of its caller
};

// The first frame of this thread, from the one that has made `call` outwards, that `is_wanted` accepts.
std::optional<Frame> find_frame(const Call& call, FunctionRef<bool(const Frame&)> is_wanted) {
  struct Search {
    const void* site;
    FunctionRef<bool(const Frame&)> is_wanted;
    Frame frame = {};
    bool is_found = false;
  } search{call.site, is_wanted};
  // In a frame's context, _Unwind_GetCFA gives the CFA of the function that it has called.
  const auto visit = [](_Unwind_Context* context, void* data) {
    Search& own = *static_cast<Search*>(data);
    const auto* here = reinterpret_cast<const void*>(_Unwind_GetIP(context));
    own.frame.cfa = _Unwind_GetCFA(context);
    own.is_found = own.frame.return_address && own.is_wanted(own.frame);
    if (own.is_found || !here) return _URC_END_OF_STACK;
    if (own.frame.return_address || here == own.site)
      own.frame = {here, own.frame.cfa,
                   frame_pointer_register < 0 ? 0 : _Unwind_GetGR(context, frame_pointer_register)};
    return _URC_NO_REASON;
  };
  _Unwind_Backtrace(visit, &search);
  return search.is_found ? std::optional(search.frame) : std::nullopt;
}

std::optional<Frame> frame_holding(std::uintptr_t address, const Call& call) {
  if (address - reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) > largest_stack)
    return std::nullopt;
  return find_frame(
      call, [&](const Frame& frame) { return address >= frame.stack_pointer && address < frame.cfa; });
}

// 0 if it is unknown.
std::uintptr_t frame_base_in(const Frame& frame, const Function& function) {
  switch (function.frame_base) {
    case Function::FrameBase::cfa: return frame.cfa;
    case Function::FrameBase::frame_pointer: return frame.frame_pointer;
    default: return 0;
  }
}

struct TypeMismatch {
  Fault fault;
  std::string words;
};

// Compares the first scalars of a buffer with what a variable at `start` has in their places.
std::optional<TypeMismatch> compare_scalars(const BufferArgument& argument, const Variable& variable,
                                            std::uintptr_t start) {
  const Buffer& buffer = argument.buffer;
  Size byte = 0;
  for (int compared = 0; compared < compared_scalars && byte < buffer.size(); ++compared) {
    const Datatype& basic = *scalar_at(*buffer.type, byte).first;
    const auto offset = static_cast<Size>(address_of_byte(buffer, byte) - start);
    byte += basic.size();
    const std::optional<Scalar> given = Scalar::of(basic);
    const std::optional<Variable::Part> part = given ? variable.part_at(offset) : std::nullopt;
    if (!part) continue;
    const Scalar& real = part->scalar;
    const bool is_alike =
        real.is_real == given->is_real && real.size == given->size && part->offset == offset;
    const bool has_same_sign =
        real.sign == given->sign || real.sign == Scalar::Sign::either || given->sign == Scalar::Sign::either;
    if (is_alike && has_same_sign) continue;
    return TypeMismatch{is_alike ? Fault::signs : Fault::variables,
                        fmt::format("the datatype of {} has {} where the variable {} has {}{}", argument.name,
                                    facts_of(basic.id()).name, variable.name,
                                    part->offset == offset ? "" : "the middle of ", part->type_name)};
  }
  return std::nullopt;
}

}  // namespace

// The memory of a buffer that must lie within one variable or allocation.
struct MemoryCheck::Reach {
  explicit Reach(const Buffer& buffer) {
    if (is_within_one_array(buffer.type)) {
      const Datatype::Footprint footprint = buffer.type->footprint(buffer.count);
      start = reinterpret_cast<std::uintptr_t>(buffer.base) + footprint.first;
      end = start + footprint.size;
      return;
    }
    // Even then, the first scalars of all elements are in one array.
    start = address_of_byte(buffer, 0);
    end = start + scalar_at(*buffer.type, 0).first->size() +
          (buffer.count - 1) * std::max<Size>(buffer.type->extent(), 0);
  }

  std::uintptr_t start, end;
};

void MemoryCheck::check(const BufferArgument& argument, const Call& call) {
  const Buffer& buffer = argument.buffer;
  if (argument.is_inner_block || !checked_.add(call.site, buffer.base, buffer.type, buffer.size())) return;
  check_within_object(argument, call);
  if (reporter_.looks_for(Fault::memory)) check_mapped(argument, call);
}

void MemoryCheck::check_within_object(const BufferArgument& argument, const Call& call) {
  const Reach reach(argument.buffer);
  // Outer functions may lend an array as raw memory, so only the caller's own variables must have the type.
  if (const std::optional<Frame> frame = frame_holding(reach.start, call)) {
    const Function& function = function_at(frame->return_address);
    if (const std::uintptr_t base = frame_base_in(*frame, function))
      check_variables(argument, call, reach, function.variables, base, frame->return_address == call.site);
    return;
  }
  const bool is_in_heap = heap_.contains(reach.start);
  if (const std::optional<Symbol> symbol = is_in_heap ? std::nullopt : symbol_at(reach.start)) {
    if (reach.end > symbol->end && reporter_.looks_for(Fault::memory)) {
      const std::string_view name = symbol->name;  // compilers add ".1" to the name of a static local
      report_short(argument, call, reach, fmt::format("the variable {}", name.substr(0, name.find('.', 1))),
                   symbol->end);
    }
    return check_variables(argument, call, reach, function_at(call.site).variables, 0, true);
  }
  if (!reporter_.looks_for(Fault::memory) || (!is_in_heap && !is_mapped(reach.start, reach.start + 1)))
    return;
  if (const std::optional<Heap::Block> block = heap_.block_of(reach.start, reach.end)) {
    if (block->is_free)
      reporter_.report(Fault::memory, call, fmt::format("{} is memory that has been freed", argument.name));
    if (reach.end > block->end) report_short(argument, call, reach, "its block from malloc", block->end);
  }
}

void MemoryCheck::check_mapped(const BufferArgument& argument, const Call& call) const {
  const Buffer& buffer = argument.buffer;
  const Datatype::Footprint footprint = buffer.type->footprint(buffer.count);
  const std::uintptr_t first = reinterpret_cast<std::uintptr_t>(buffer.base) + footprint.first;
  for (const std::uintptr_t byte : {first, first + footprint.size - 1})
    if (!heap_.contains(byte) && !is_mapped(byte, byte + 1))
      reporter_.report(
          Fault::memory, call,
          fmt::format("{} is {}, and {} at {:#x}, where no memory is mapped", argument.name,
                      amount_words(buffer.size(), *buffer.type), byte == first ? "begins" : "ends", byte));
}

// Variables may share a place, and it is not known which of them is meant. So each must be at fault.
// `frame_base` is 0 for a static variable, whose length the symbol table has vouched for.
void MemoryCheck::check_variables(const BufferArgument& argument, const Call& call, const Reach& reach,
                                  std::span<const Variable> variables, std::uintptr_t frame_base,
                                  bool checks_types) const {
  const Variable* meant = nullptr;
  bool is_short = frame_base != 0, differs = checks_types;
  for (const Variable& variable : variables) {
    const std::uintptr_t start = frame_base + variable.location, end = start + variable.size;
    if (variable.is_static != (frame_base == 0) || reach.start < start || reach.start >= end) continue;
    if (variable.is_in_scope) meant = &variable;
    is_short = is_short && reach.end > end;
    differs = differs && compare_scalars(argument, variable, start);
  }
  if (!meant) return;
  const std::uintptr_t start = frame_base + meant->location;
  if (is_short && reporter_.looks_for(Fault::memory))
    report_short(argument, call, reach, fmt::format("the variable {}", meant->name), start + meant->size);
  const std::optional<TypeMismatch> mismatch =
      differs ? compare_scalars(argument, *meant, start) : std::nullopt;
  if (mismatch && reporter_.looks_for(mismatch->fault) && reporter_.looks_for(Fault::variables))
    reporter_.report(mismatch->fault, call, mismatch->words);
}

void MemoryCheck::report_short(const BufferArgument& argument, const Call& call, const Reach& reach,
                               const std::string& object, std::uintptr_t end) const {
  reporter_.report(
      Fault::memory, call,
      fmt::format("{} needs {} bytes for {}, but {} ends after {}", argument.name, reach.end - reach.start,
                  amount_words(argument.buffer.size(), *argument.buffer.type), object, end - reach.start));
}

MemoryCheck::Lent MemoryCheck::lend(const void* start, const Call& call) const {
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  return {address, call, frame_holding(address, call) ? std::this_thread::get_id() : std::thread::id()};
}

void MemoryCheck::check_still_there(const Lent& memory, const Call& current) {
  if (!reporter_.looks_for(Fault::memory)) return;
  const auto report = [&](const char* fate) {
    reporter_.report(Fault::memory, current,
                     fmt::format("the memory that was given to the {} {}", describe(memory.call), fate));
  };
  if (memory.stack_owner == std::this_thread::get_id()) {
    const std::optional<Frame> caller = find_frame(current, [](const Frame&) { return true; });
    if (caller && memory.start < caller->stack_pointer &&
        caller->stack_pointer - memory.start < largest_stack)
      report("was a local variable of a function that has returned");
    return;
  }
  if (!is_mapped(memory.start, memory.start + 1)) report("has been freed already");
  const std::optional<Heap::Block> block = heap_.block_of(memory.start, memory.start + 1);
  if (block && block->is_free) report("has been freed already");
}

}  // namespace weft::check
