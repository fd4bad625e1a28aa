// Data representations: the standard's three, and those that the user registers.

#include "api/calls/helpers.hpp"
#include "datatype/host_copy.hpp"

namespace weft::api::calls {
namespace {

class UserRepresentation final : public io::Representation {
 public:
  UserRepresentation(State& state, std::string_view known_as, DatarepFunctions functions)
      : Representation(std::string(known_as)), state_(state), functions_(std::move(functions)) {}

  bool is_users() const override { return true; }

  void encode(const Buffer& from, std::byte* to, const Amount& amount) const override {
    if (from.device) return encode(HostCopy(from).load(), to, amount);
    if (!convert(functions_.write, from, to, amount))
      copy(from, Buffer::of_bytes(to, amount.native), amount.native);
  }

  void decode(const std::byte* from, const Buffer& to, const Amount& amount) const override {
    if (to.device) {
      const HostCopy staged(to);
      decode(from, staged.buffer(), amount);
      return copy(staged.buffer(), to, amount.native);
    }
    if (!convert(functions_.read, to, const_cast<std::byte*>(from), amount))
      copy(Buffer::of_bytes(from, amount.native), to, amount.native);
  }

 private:
  // Returns false if the user gave no conversion function; the caller then copies the bytes.
  bool convert(const DatarepFunctions::Conversion& function, const Buffer& user, std::byte* stored,
               const Amount& amount) const {
    if (!function && amount.native != amount.stored)
      fail(ErrorClass::conversion,
           "the representation '{}' has no conversion function, but stores {} bytes as {}", name,
           amount.native, amount.stored);
    if (!function) return false;
    if (amount.elements > functions_.max_count)
      fail(
          ErrorClass::value_too_large,
          "{} values are too many for a conversion function of '{}'; register it with MPI_Register_datarep_c",
          amount.elements, name);
    const ScopedTypeHandle scoped(state_, *user.type);
    check(state_.call_user([&] { return function(user.base, scoped.handle(), amount.elements, stored, 0); }));
    return true;
  }

  Size stored_size(const Datatype& scalar) const override {
    Size size = 0;
    check(state_.call_user([&] { return functions_.extent(type_handles.of(scalar.id()), size); }));
    if (size <= 0 || size > INT32_MAX)
      fail(size == abi.undefined ? ErrorClass::value_too_large : ErrorClass::conversion,
           "the representation '{}' gives {} an extent of {}", name, facts_of(scalar.id()).name, size);
    return size;
  }

  void check(int code) const {
    if (code != abi.success)
      fail(ErrorClass::conversion, "a function of the representation '{}' returned error code {}", name,
           code);
  }

  State& state_;
  const DatarepFunctions functions_;
};

struct Representations final : Subsystem {
  // "internal" may be any format that all of this library's processes can read.
  // Other MPIs also accept the names in capitals.
  std::map<std::string, io::RepresentationRef, std::less<>> by_name{
      {"native", nullptr}, {"internal", nullptr}, {"external32", io::Representation::external32()},
      {"NATIVE", nullptr}, {"INTERNAL", nullptr}, {"EXTERNAL32", io::Representation::external32()}};
};

}  // namespace

io::RepresentationRef find_representation(State& state, std::string_view name) {
  const auto& known = state.subsystem<Representations>().by_name;
  const auto found = known.find(name);
  if (found == known.end())
    fail(ErrorClass::unsupported_datarep,
         "datarep is '{}', which is not native, internal or external32, and has not been registered", name);
  return found->second;
}

void register_datarep(State& state, std::string_view name, const DatarepFunctions& functions) {
  if (name.empty() || std::ssize(name) >= abi.max_datarep_string)
    fail(ErrorClass::arg, "datarep has {} characters, but must have 1 to {}", name.size(),
         abi.max_datarep_string - 1);
  if (!state.subsystem<Representations>()
           .by_name.emplace(name, make_ref<UserRepresentation>(state, name, functions))
           .second)
    fail(ErrorClass::dup_datarep, "there is a representation named '{}' already", name);
}

void file_get_type_extent(State&, FileObject& file, const Datatype& type, const OutSize& extent) {
  const io::RepresentationRef representation = file.engine->view().representation;
  extent = representation ? representation->stored_form(type)->extent() : type.extent();
}

}  // namespace weft::api::calls
