#include "check/type_signature.hpp"

namespace weft::check {
namespace {

constexpr std::uint64_t hash_base = 0x9e3779b97f4a7c15U;
// A deeper nest of mixed types counts as untyped, so that the recursion is bounded.
constexpr int deepest_nesting = 64;
constexpr TypeSignature untyped{.is_untyped = 1};

TypeSignature single(std::uint64_t code, std::uint64_t code_without_sign) {
  return {scramble(code), scramble(code_without_sign), hash_base};
}

TypeSignature signature_of_scalar(const Datatype& basic) {
  if (basic.id() == TypeId::mpi_byte || basic.id() == TypeId::mpi_packed) return untyped;
  const TypeFacts& facts = facts_of(basic.id());
  const Scalar scalar = Scalar::of(basic).value_or(Scalar{false, 1});
  const bool is_extended = facts.format == NumberFormat::long_double;
  const std::uint64_t code =
      scalar.size * 8 + scalar.is_real * 4 + is_extended * 2 + (facts.family == Family::logical);
  return single(code * 4 + static_cast<int>(scalar.sign), code).repeated(basic.size() / scalar.size);
}

TypeSignature signature_within(const Datatype& given, Size bytes, int depth);

// Of up to one element.
TypeSignature signature_of_members(const Datatype& type, Size bytes, int depth) {
  if (type.members().empty()) {
    const TypeSignature whole = signature_of_scalar(type);
    if (bytes == type.size()) return whole;
    return single(0xff00 + bytes, 0xff00 + bytes);  // a part of a scalar matches no other signature
  }
  TypeSignature all;
  for (const Datatype::Member& member : type.members()) {
    const Size taken = std::min(bytes, member.count * member.type->size());
    all = all.then(signature_within(*member.type, taken, depth + 1));
    if ((bytes -= taken) == 0) break;
  }
  return all;
}

TypeSignature signature_within(const Datatype& given, Size bytes, int depth) {
  const Datatype& type = unit_of(given);
  if (bytes == 0 || type.size() == 0) return {};
  if (depth > deepest_nesting) return untyped;
  const Size whole = bytes / type.size(), rest = bytes % type.size();
  const TypeSignature first =
      whole == 0 ? TypeSignature() : signature_of_members(type, type.size(), depth).repeated(whole);
  return rest == 0 ? first : first.then(signature_of_members(type, rest, depth));
}

std::string nested_words(const Datatype& type, int depth) {
  constexpr std::size_t longest = 80;
  if (type.is_predefined()) return facts_of(type.id()).name;
  if (depth == 3) return "{...}";
  std::string text;
  for (const Datatype::Member& member : type.members()) {
    if (!text.empty()) text += ", ";
    if (text.size() > longest) return "{" + text + "...}";
    const Datatype& unit = unit_of(*member.type);
    const Size count = member.count * member.type->size() / unit.size();
    text += (count == 1 ? "" : fmt::format("{} ", count)) + nested_words(unit, depth + 1);
  }
  return "{" + text + "}";
}

}  // namespace

std::optional<Scalar> Scalar::of(const Datatype& basic) {
  const TypeFacts& facts = facts_of(basic.id());
  if (basic.size() <= 1) return std::nullopt;
  if (facts.family == Family::complex) return Scalar{true, basic.size() / 2};
  if (facts.family == Family::real) return Scalar{true, basic.size()};
  if (facts.family == Family::logical || facts.family == Family::opaque) return Scalar{false, basic.size()};
  return Scalar{false, basic.size(),
                facts.format <= NumberFormat::i128 ? Sign::is_signed : Sign::is_unsigned};
}

std::pair<const Datatype*, Size> scalar_at(const Datatype& type, Size byte) {
  const Datatype* inner = &type;
  Size offset = byte;
  for (;;) {
    inner = &unit_of(*inner);
    offset %= inner->size();
    if (inner->members().empty()) return {inner, byte - offset};
    const Datatype::Member* member = inner->members().data();
    for (; offset >= member->count * member->type->size(); ++member)
      offset -= member->count * member->type->size();
    inner = member->type;
  }
}

TypeSignature TypeSignature::of(const Datatype& type, Size bytes) { return signature_within(type, bytes, 0); }

TypeSignature TypeSignature::then(const TypeSignature& next) const {
  return {hash * next.power + next.hash, hash_without_signs * next.power + next.hash_without_signs,
          power * next.power, is_untyped | next.is_untyped};
}

TypeSignature TypeSignature::repeated(Size times) const {
  TypeSignature all;
  for (TypeSignature doubled = *this; times > 0; times /= 2, doubled = doubled.then(doubled))
    if (times % 2 == 1) all = all.then(doubled);
  return all;
}

std::optional<Fault> TypeSignature::differs_from(const TypeSignature& other) const {
  if (is_untyped || other.is_untyped || hash == other.hash) return std::nullopt;
  return hash_without_signs == other.hash_without_signs ? Fault::signs : Fault::types;
}

const Datatype& unit_of(const Datatype& type) { return type.basic() ? *type.basic() : type; }

std::string words_for(const Datatype& unit) { return nested_words(unit, 0); }

std::string amount_words(Size bytes, const std::string& unit, Size unit_size) {
  if (bytes == 0 || unit_size == 0) return "no data";
  if (bytes % unit_size != 0) return fmt::format("{} bytes of {}", bytes, unit);
  return fmt::format("{} {}", bytes / unit_size, unit);
}

std::string amount_words(Size bytes, const Datatype& type) {
  return amount_words(bytes, words_for(unit_of(type)), unit_of(type).size());
}

}  // namespace weft::check
