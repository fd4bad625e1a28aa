"""Handles, and the objects that they name."""
from ..abi import HANDLE_KINDS, c_type_of
from ..kind import Kind

HEADER = "api/kinds/handles.hpp"
TYPES = "api/objects/datatype.hpp"
HAVE_HANDLERS = ("comm", "win", "file", "session")


def object_kinds(name: str, plain: str = "") -> list[Kind]:
    """`plain` renames the input kind, for handles whose bodies mostly want something else than the object."""
    c_type, cpp_type = c_type_of(name), f"{name.capitalize()}Object"
    headers = f"{HEADER} api/objects/{name}.hpp"
    owner = name if name in HAVE_HANDLERS else ""
    return [Kind(plain or name, c_type + " {}", f"decode::object<{cpp_type}>(state, {{0}})", headers, name, owner),
            Kind(f"out {name}", c_type + " *{}", f"Out<{cpp_type}>(state, {{0}})", headers),
            Kind(f"inout {name}", c_type + " *{}", f"InOut<{cpp_type}>(state, {{0}})", headers, name, owner)]


KINDS = [
    *(Kind(f"raw_{name}", c_type_of(name) + " {}", "{0}", names=name) for name in HANDLE_KINDS),
    *(kind for name in (*HAVE_HANDLERS, "group", "errhandler", "message") for kind in object_kinds(name)),
    *(Kind(f"any_{name}", c_type_of(name) + " {}", f"decode::named_object(state, HandleKind::{name}, {{0}})", HEADER,
           name, name) for name in ("win", "file", "session")),
    *(Kind(f"named_{name}", c_type_of(name) + " {}", f"decode::name(state, HandleKind::{name}, {{0}})", HEADER,
           name) for name in ("comm", "win", "datatype")),

    *object_kinds("info", plain="info_object"),
    Kind("info", "MPI_Info {}", "decode::info(state, {0})", "api/objects/info.hpp"),
    Kind("info[*]", "const MPI_Info {}[]", "Handles(HandleKind::info, {0})", HEADER),

    *object_kinds("op", plain="op_object"),
    Kind("op", "MPI_Op {}", "decode::op(state, {0})", "api/objects/op.hpp"),

    Kind("datatype", "MPI_Datatype {}", "decode::datatype(state, {0})", TYPES),
    Kind("datatype_object", "MPI_Datatype {}", "decode::datatype_object(state, {0})", TYPES, "datatype"),
    Kind("out datatype", "MPI_Datatype *{}", "OutType(state, {0})", TYPES),
    Kind("inout datatype", "MPI_Datatype *{}", "decode::inout_datatype(state, {0})", TYPES),
    Kind("datatype[]", "const MPI_Datatype {}[]", "Types(state, {0})", TYPES),
    Kind("out datatype[]", "MPI_Datatype {}[]", "OutTypes(state, {0}, {length})", TYPES),
]
