"""Ranks, tags, requests and statuses."""
from ..kind import Kind

RANKS = "api/kinds/ranks.hpp"
REQUESTS = "api/kinds/requests.hpp"
STATUSES = "api/kinds/statuses.hpp"
OUT_REQUEST = "OutRequest(state, {%d}, {owner})"
SEVERAL = "Requests(state, {1}, decode::natural({0}, ErrorClass::count), Requests::%s)"

KINDS = [
    Kind("dest", "int {}", "decode::destination({owner}, {0})", RANKS),
    Kind("source", "int {}", "decode::source({owner}, {0})", RANKS),
    Kind("root", "int {}", "decode::root({owner}, {0})", RANKS),
    Kind("tag", "int {}", "decode::tag({0})", RANKS),
    Kind("any_tag", "int {}", "decode::tag_or_any({0})", RANKS, "tag"),

    Kind("request", "MPI_Request {}", 'Requests(state, Arg(&{0.raw}, "{0.raw}"), 1, Requests::inspect)', REQUESTS),
    Kind("inout request", "MPI_Request *{}", "Requests(state, {0}, 1, Requests::consume)", REQUESTS),
    Kind("out request", "MPI_Request *{}", OUT_REQUEST % 0, REQUESTS),
    Kind("requests", "int {}; const MPI_Request {}[]", SEVERAL % "inspect", REQUESTS),
    Kind("inout requests", "int {}; MPI_Request {}[]", SEVERAL % "consume", REQUESTS),

    Kind("blocking_form", "", "Form::blocking(state)", REQUESTS),
    Kind("nonblocking_form", "MPI_Request *{}", f"Form::nonblocking({OUT_REQUEST % 0})", REQUESTS, "request"),
    Kind("persistent_form", "MPI_Info {}; MPI_Request *{}",
         f"Form::persistent(decode::info(state, {{0}}), {OUT_REQUEST % 1})", REQUESTS, "info request"),

    Kind("status", "const MPI_Status *{}", "decode::status({0})", STATUSES),
    Kind("inout status", "MPI_Status *{}", "decode::status({0})", STATUSES),
    Kind("out status", "MPI_Status *{}", "decode::status_or_ignore({0})", STATUSES),
    Kind("out status[]", "MPI_Status {}[]", "decode::statuses_or_ignore({0}, {length})", STATUSES),
    # Fortran holds a status in the same words as C.
    Kind("f_status", "const MPI_Fint *{}", "decode::status({0})", STATUSES),
    Kind("out f_status", "MPI_Fint *{}", "decode::status({0})", STATUSES),
    Kind("f08_status", "const MPI_F08_status *{}", "decode::status({0})", STATUSES),
    Kind("out f08_status", "MPI_F08_status *{}", "decode::status({0})", STATUSES),
]
