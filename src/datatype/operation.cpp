#include "datatype/operation.hpp"

#include <memory>

#include "base/error.hpp"
#include "datatype/host_copy.hpp"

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

// Space for one piece of an operand that cannot be reduced in place. A copy to or from a device takes
// microseconds to start, so its pieces are larger.
class Staging {
 public:
  Staging(bool is_for_device, Size size, const Datatype& basic) {
    const Size most = is_for_device ? 512 * KiB : std::ssize(small_);
    capacity = size <= most ? size : most - most % basic.size();
    if (capacity > std::ssize(small_)) large_ = std::make_unique_for_overwrite<std::byte[]>(capacity);
  }
  std::byte* data() { return large_ ? large_.get() : small_; }
  // The piece in place, or else a copy.
  const std::byte* load(const Buffer& from, Size offset, Size size) {
    if (const auto run = from.host_bytes(offset, size)) return run->data();
    from.copy_out(offset, data(), size);
    return data();
  }

  Size capacity;

 private:
  std::byte small_[4 * KiB];
  std::unique_ptr<std::byte[]> large_;
};

[[gnu::noinline]] void apply_staged(ReduceKernel kernel, const Buffer& left, const Buffer& right,
                                    const Buffer& out) {
  const bool has_device = left.device || right.device || out.device;
  const Size size = out.size();
  Staging a(has_device, size, *out.type->basic()), b(has_device, size, *out.type->basic());
  for (Size done = 0; done < size; done += a.capacity) {
    const Size piece = std::min(a.capacity, size - done);
    kernel(a.load(left, done, piece), b.load(right, done, piece), b.data(), piece);
    out.copy_in(done, b.data(), piece);
  }
}

}  // namespace

const Operation& Operation::predefined(OpId id) {
  return predefined_operations[static_cast<int>(id)].operation;
}

const char* name_of(OpId id) {
  static constexpr const char* names[] = {"MPI_SUM",     "MPI_PROD",  "MPI_MIN",           "MPI_MAX",
                                          "MPI_LAND",    "MPI_LOR",   "MPI_LXOR",          "MPI_BAND",
                                          "MPI_BOR",     "MPI_BXOR",  "MPI_MINLOC",        "MPI_MAXLOC",
                                          "MPI_REPLACE", "MPI_NO_OP", "a user's operation"};
  return names[static_cast<int>(std::min(id, OpId::user))];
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
      return Buffer{x.base, out.count, out.type, x.device}.host_bytes();
    };
    const auto a = bytes_of(left), b = bytes_of(right), result = bytes_of(out);
    if (a && b && result)
      kernel(a->data(), b->data(), result->data(), size);
    else
      apply_staged(kernel, left, right, out);
  }
}

// The user's function needs host memory, and overwrites its right operand. So that operand is first copied to
// `out`, and the left one is saved if it is there.
void Operation::apply_user(const Buffer& left, const Buffer& right, const Buffer& out) const {
  std::optional<HostCopy> saved, staged;
  const Buffer& in = left.device || out.base == left.base ? saved.emplace(left).load() : left;
  const Buffer& inout = out.device ? staged.emplace(out).buffer() : out;
  if (inout.base != right.base) copy(right, inout, out.size());
  call(in.base, inout.base, out.count, *out.type);
  if (staged) staged->store();
}

void Operation::accumulate(const std::byte* packed, const Buffer& target, Size offset, Size size) const {
  if (id_ == OpId::no_op || size == 0) return;
  if (id_ == OpId::replace) return target.copy_in(offset, packed, size);
  const Datatype& basic = *target.type->basic();
  const ReduceKernel kernel = find_kernel(id_, basic.id());
  if (const auto run = target.host_bytes(offset, size)) return kernel(packed, run->data(), run->data(), size);
  Staging staged(target.device != nullptr, size, basic);
  for (Size done = 0; done < size; done += staged.capacity) {
    const Size piece = std::min(staged.capacity, size - done);
    kernel(packed + done, staged.load(target, offset + done, piece), staged.data(), piece);
    target.copy_in(offset + done, staged.data(), piece);
  }
}

}  // namespace weft
