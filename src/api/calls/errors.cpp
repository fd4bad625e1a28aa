// Error handlers, classes, codes and strings.
#include "api/body.hpp"

namespace weft::api::calls {
namespace {

int class_of_code(State& state, int code) {
  const std::optional<int> found = state.error_codes.class_of(code);
  if (!found) fail(ErrorClass::arg, "errorcode is {}, which is no error code", code);
  return *found;
}

}  // namespace

void create_errhandler(State&, const ErrorFunction& function, Out<ErrhandlerObject> errhandler) {
  const auto made = make_ref<ErrhandlerObject>();
  made->function = function;
  errhandler = made;
}

void set_errhandler(State&, NamedObject& object, ErrhandlerObject& errhandler) {
  errhandler.check_kind(object.handle_kind);
  object.errhandler = Ref(&errhandler);
}

void get_errhandler(State&, NamedObject& object, Out<ErrhandlerObject> errhandler) {
  if (object.errhandler)
    errhandler = object.errhandler;
  else
    errhandler.write(abi.errors_are_fatal);
}

// The entry point invokes the handler, outside its `try`, so that what the handler throws reaches the
// program.
void call_errhandler(State& state, NamedObject& object, int code) {
  Failure failure(Error(ErrorClass::other, fmt::format("the program raised error {}: {}", code,
                                                       state.error_codes.text_of(code))));
  failure.owner = Ref(&object);
  failure.code = code;
  failure.is_from_program = true;
  throw failure;
}

void errhandler_free(State&, const InOut<ErrhandlerObject>& errhandler) { errhandler.free(); }

void error_class(State& state, int code, int& class_number) { class_number = class_of_code(state, code); }

void error_string(State& state, int code, OutString text) {
  class_of_code(state, code);
  text = state.error_codes.text_of(code);
}

void add_error_class(State& state, int& class_number) { class_number = state.error_codes.add_class(); }

void add_error_code(State& state, int class_number, int& code) {
  code = state.error_codes.add_code(class_number);
}

void add_error_string(State& state, int code, std::string_view text) {
  state.error_codes.set_text(code, text);
}

void remove_error_class(State& state, int class_number) { state.error_codes.remove_class(class_number); }
void remove_error_code(State& state, int code) { state.error_codes.remove_code(code); }
void remove_error_string(State& state, int code) { state.error_codes.remove_text(code); }

}  // namespace weft::api::calls
