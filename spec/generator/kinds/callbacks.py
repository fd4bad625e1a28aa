"""The user's functions. Each reaches its body wrapped in a trampoline that knows the ABI's types."""
from ..kind import Kind

HEADER = "api/per_abi/callbacks.hpp"


def attribute_functions(name: str, handle_kind: str, copy: str, delete: str) -> Kind:
    return Kind(name, f"{copy} *{{}}; {delete} *{{}}",
                f"trampolines::attribute_functions(HandleKind::{handle_kind}, {{0.raw}}, {{1.raw}})", HEADER)


KINDS = [
    *(Kind(f"{name}_errhandler_function", f"MPI_{name.capitalize()}_errhandler_function *{{}}",
           f"trampolines::error_function(HandleKind::{name}, {{0}})", HEADER)
      for name in ("comm", "win", "file", "session")),
    *(attribute_functions(f"{name.lower()}_attr_functions", handle_kind, f"MPI_{name}_copy_attr_function",
                          f"MPI_{name}_delete_attr_function")
      for name, handle_kind in (("Comm", "comm"), ("Type", "datatype"), ("Win", "win"))),
    attribute_functions("attr_functions", "comm", "MPI_Copy_function", "MPI_Delete_function"),
    Kind("grequest_functions",
         "MPI_Grequest_query_function *{}; MPI_Grequest_free_function *{}; MPI_Grequest_cancel_function *{};"
         "void *{}", "trampolines::request_functions({0.raw}, {1.raw}, {2.raw}, {3.raw})", HEADER),
    Kind("user_function", "MPI_User_function|MPI_User_function_c *{}", "trampolines::user_function({0})", HEADER),
]
