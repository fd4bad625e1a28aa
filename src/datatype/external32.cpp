// The standard's portable representation: big-endian, IEEE 754, fixed sizes and no padding.

#include <algorithm>
#include <bit>
#include <vector>

#include "datatype/cursor.hpp"
#include "datatype/numbers.hpp"

namespace weft {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr Size conversion_piece = 4 * KiB;

// Consecutive numbers of one format; a complex value counts as two.
struct NumberRun {
  NumberFormat format;
  Size native_size, external_size, count;
};

bool is_made_of_one_scalar(const Datatype& type) { return type.basic() && type.basic()->members().empty(); }

void for_each_run_of_scalars(const Datatype& type, Size count, FunctionRef<void(const NumberRun&)> visit) {
  const TypeFacts& facts = facts_of(type.basic()->id());
  const Size native_size = size_of(facts.format);
  const Size external_size = facts.external_size / (type.basic()->size() / native_size);
  const Size most = conversion_piece / native_size;
  for (Size left = count * type.size() / native_size; left > 0; left -= most)
    visit({facts.format, native_size, external_size, std::min(left, most)});
}

// Visits the numbers of `count` elements in packing order, at most conversion_piece bytes at a time.
void for_each_number_run(const Datatype& type, Size count, FunctionRef<void(const NumberRun&)> visit) {
  if (type.size() == 0 || count == 0) return;
  if (is_made_of_one_scalar(type)) return for_each_run_of_scalars(type, count, visit);
  // What is left to visit, with the next on top. Types can nest too deeply for recursion.
  for (std::vector<Datatype::Member> stack{{count, &type}}; !stack.empty();) {
    const Datatype::Member next = stack.back();
    const bool is_leaf = is_made_of_one_scalar(*next.type);
    if (is_leaf || --stack.back().count == 0) stack.pop_back();
    if (is_leaf)
      for_each_run_of_scalars(*next.type, next.count, visit);
    else
      stack.insert(stack.end(), next.type->members().rbegin(), next.type->members().rend());
  }
}

// Where the external form is shorter, it keeps the least significant bytes, as the standard says.
void encode_numbers(const NumberRun& run, std::byte* native, std::byte* external) {
  for (Size at = 0; at < run.count; ++at, native += run.native_size, external += run.external_size) {
    if (run.format == NumberFormat::long_double) store_number<Quad>(native, load_number<long double>(native));
    std::reverse_copy(native, native + run.external_size, external);
  }
}

void decode_numbers(const NumberRun& run, const std::byte* external, std::byte* native) {
  for (Size at = 0; at < run.count; ++at, native += run.native_size, external += run.external_size) {
    std::reverse_copy(external, external + run.external_size, native);
    const bool is_negative = run.format == NumberFormat::i64 && external[0] >= std::byte{0x80};
    std::fill(native + run.external_size, native + run.native_size,
              is_negative ? std::byte{0xff} : std::byte{0});
    if (run.format == NumberFormat::long_double)
      store_number<long double>(native, static_cast<long double>(load_number<Quad>(native)));
  }
}

}  // namespace

// Packing and unpacking stage many runs at a time, because each copy must first seek in the layout.
void pack_external32(const Buffer& from, std::byte* to) {
  std::byte native[conversion_piece];
  Size done = 0, staged_from = 0, staged_until = 0;
  for_each_number_run(*from.type, from.count, [&](const NumberRun& run) {
    const Size bytes = run.count * run.native_size;
    if (done + bytes > staged_until) {
      staged_from = done;
      staged_until = std::min(done + conversion_piece, from.size());
      from.copy_out(staged_from, native, staged_until - staged_from);
    }
    encode_numbers(run, native + (done - staged_from), to);
    done += bytes;
    to += run.count * run.external_size;
  });
}

void unpack_external32(const std::byte* from, const Buffer& to, Size size) {
  std::byte native[conversion_piece];
  Cursor cursor(to);
  Size staged = 0;
  for_each_number_run(*to.type, to.count, [&](NumberRun run) {
    run.count = std::min(run.count, (size - cursor.offset() - staged) / run.native_size);
    const Size bytes = run.count * run.native_size;
    if (staged + bytes > conversion_piece) cursor.unpack(native, std::exchange(staged, 0));
    decode_numbers(run, from, native + staged);
    staged += bytes;
    from += run.count * run.external_size;
  });
  cursor.unpack(native, staged);
}

}  // namespace weft
