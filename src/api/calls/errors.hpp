// Error handlers, classes, codes and strings.
#pragma once

#include "api/body.hpp"

namespace weft::api::calls {

void create_errhandler(State&, const ErrorFunction& function, Out<ErrhandlerObject> errhandler);
void set_errhandler(State&, NamedObject& object, ErrhandlerObject& errhandler);
void get_errhandler(State&, NamedObject& object, Out<ErrhandlerObject> errhandler);
void call_errhandler(State&, NamedObject& object, int code);
void errhandler_free(State&, const InOut<ErrhandlerObject>& errhandler);

void error_class(State&, int code, int& class_number);
void error_string(State&, int code, OutString text);
void add_error_class(State&, int& class_number);
void add_error_code(State&, int class_number, int& code);
void add_error_string(State&, int code, std::string_view text);
void remove_error_class(State&, int class_number);
void remove_error_code(State&, int code);
void remove_error_string(State&, int code);

}  // namespace weft::api::calls
