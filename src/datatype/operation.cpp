#include "datatype/operation.hpp"

#include <algorithm>
#include <cassert>
#include <cstdlib>
#include <vector>

#include "base/error.hpp"
#include "datatype/cursor.hpp"
#include "datatype/reduce_kernels.hpp"

namespace weft {

constexpr Operation::Operation(OpId id)
    : Counted(Immortal{}), id_(id), is_commutative_(id != OpId::replace && id != OpId::no_op) {}

// A union, so that the constant-initialised operation is never destroyed.
union PredefinedOperation {
  constexpr PredefinedOperation(OpId id) : operation(id) {}
  ~PredefinedOperation() {}

  Operation operation;
};

namespace {

constinit const PredefinedOperation predefined_operations[predefined_op_count] = {
    {OpId::sum},  {OpId::prod}, {OpId::min},  {OpId::max},    {OpId::land},   {OpId::lor},     {OpId::lxor},
    {OpId::band}, {OpId::bor},  {OpId::bxor}, {OpId::minloc}, {OpId::maxloc}, {OpId::replace}, {OpId::no_op}};

// Operands that cannot be reduced in place are packed and reduced in pieces of at most this size.
constexpr Size staging_size = 4 * KiB;

Size staged_piece(Size remaining, const Datatype& basic) {
  return remaining <= staging_size ? remaining : staging_size - staging_size % basic.size();
}

[[gnu::noinline]] void apply_staged(ReduceKernel kernel, const Buffer& x, const Buffer& y,
                                    const Buffer& result) {
  std::byte a[staging_size], b[staging_size];
  for (Cursor left(x), right(y), out(result); out.remaining() > 0;) {
    const Size piece = staged_piece(out.remaining(), *result.type->basic());
    left.pack(a, piece);
    right.pack(b, piece);
    kernel(a, b, b, piece);
    out.unpack(b, piece);
  }
}

}  // namespace

const Operation& Operation::predefined(OpId id) {
  return predefined_operations[static_cast<int>(id)].operation;
}

const char* Operation::name() const {
  static constexpr const char* names[] = {"MPI_SUM",     "MPI_PROD",  "MPI_MIN",           "MPI_MAX",
                                          "MPI_LAND",    "MPI_LOR",   "MPI_LXOR",          "MPI_BAND",
                                          "MPI_BOR",     "MPI_BXOR",  "MPI_MINLOC",        "MPI_MAXLOC",
                                          "MPI_REPLACE", "MPI_NO_OP", "a user's operation"};
  return names[static_cast<int>(id_)];
}

bool Operation::accepts(const Datatype& type) const {
  if (id_ == OpId::user || id_ == OpId::replace || id_ == OpId::no_op) return true;
  return type.basic() ? find_kernel(id_, type.basic()->id()) != nullptr : type.size() == 0;
}

void Operation::check(const Datatype& type) const {
  if (accepts(type)) return;
  if (!type.basic())
    fail(ErrorClass::op, "{} is not defined for a datatype that mixes basic types; use MPI_Op_create",
         name());
  const bool wants_pairs = id_ == OpId::minloc || id_ == OpId::maxloc;
  fail(ErrorClass::op, "{} is not defined for {}{}", name(), facts_of(type.basic()->id()).name,
       wants_pairs ? "; it needs a pair type such as MPI_DOUBLE_INT" : "");
}

void Operation::apply(const Buffer& left, const Buffer& right, const Buffer& out) const {
  const Size size = out.size();
  assert(left.size() == size && right.size() == size && accepts(*out.type));
  if (id_ == OpId::user) {
    if (out.count > 0) apply_user(left, right, out);
  } else if (id_ == OpId::replace || id_ == OpId::no_op) {
    if (const Buffer& kept = id_ == OpId::replace ? left : right; kept.base != out.base)
      copy(kept, out, size);
  } else if (size > 0) {
    const ReduceKernel kernel = find_kernel(id_, out.type->basic()->id());
    // With the count and type of `out` for all three, the compiler tests the layout only once.
    const auto bytes_of = [&](const Buffer& x) {
      return Buffer{x.base, out.count, out.type, x.memory}.host_bytes();
    };
    const auto a = bytes_of(left), b = bytes_of(right), result = bytes_of(out);
    if (a && b && result)
      kernel(a->data(), b->data(), result->data(), size);
    else
      apply_staged(kernel, left, right, out);
  }
}

// The user's function overwrites its right operand, so that operand is first copied to `out`.
void Operation::apply_user(Buffer left, const Buffer& right, const Buffer& out) const {
  const Datatype& type = *out.type;
  std::vector<std::byte> saved;
  if (out.base == left.base) {
    // `out` is about to be overwritten, so the left operand is saved. The copy keeps its alignment and has
    // a margin on each side, since the user's function may read struct padding.
    const Datatype::Footprint footprint = type.footprint(out.count);
    const Size margin = round_up(std::min(std::abs(type.extent()), 4 * KiB), cache_line);
    saved.resize(footprint.size + 2 * margin + cache_line);
    std::byte* base = Buffer::displace(saved.data(), margin - footprint.first);
    const std::uintptr_t skew =
        reinterpret_cast<std::uintptr_t>(out.base) - reinterpret_cast<std::uintptr_t>(base);
    left = {Buffer::displace(base, skew % cache_line), out.count, &type};
    copy(out, left, out.size());
  }
  if (out.base != right.base) copy(right, out, out.size());
  call(left.base, out.base, out.count, type);
}

void Operation::accumulate(const std::byte* packed, const Buffer& target, Size offset, Size size) const {
  if (id_ == OpId::no_op || size == 0) return;
  if (id_ == OpId::replace) return target.copy_in(offset, packed, size);
  const Datatype& basic = *target.type->basic();
  const ReduceKernel kernel = find_kernel(id_, basic.id());
  if (const auto run = target.host_bytes(offset, size)) return kernel(packed, run->data(), run->data(), size);
  std::byte staged[staging_size];
  for (Size done = 0, piece = 0; done < size; done += piece) {
    piece = staged_piece(size - done, basic);
    target.copy_out(offset + done, staged, piece);
    kernel(packed + done, staged, staged, piece);
    target.copy_in(offset + done, staged, piece);
  }
}

}  // namespace weft
