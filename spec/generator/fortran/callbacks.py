"""The user's procedures: their interfaces in mpi_f08, the predefined ones, and how C comes to call them."""
from dataclasses import dataclass

ADDRESS = "integer(kind=MPI_ADDRESS_KIND)"
COUNT = "integer(kind=MPI_COUNT_KIND)"
POINTER = "type(c_ptr), value"
STATE = (ADDRESS, "extra_state")
IERROR = ("integer", "ierror")
DATATYPE = ("type(MPI_Datatype)", "datatype")


@dataclass(frozen=True)
class Callback:
    c_type: str
    dummies: tuple[tuple[str, str], ...]  # a type and names; none if mpi_f08 lacks this callback
    trampoline: str = "with_integer_handles<{type}>({name})"  # C++, in src/fortran/callbacks.hpp
    predefined: tuple[str, ...] = ()


def attribute_callbacks(prefix: str, handle: str) -> list[Callback]:
    name = prefix.lower()
    return [Callback(f"MPI_{prefix}_copy_attr_function",
                     ((f"type({handle})", f"old{name}"), ("integer", f"{name}_keyval"), STATE,
                      (ADDRESS, "attribute_val_in attribute_val_out"), ("logical", "flag"), IERROR),
                     f"copy_attribute<{handle}, MPI_Aint>",
                     (f"MPI_{prefix.upper()}_DUP_FN", f"MPI_{prefix.upper()}_NULL_COPY_FN")),
            Callback(f"MPI_{prefix}_delete_attr_function",
                     ((f"type({handle})", handle[4:].lower()), ("integer", f"{name}_keyval"),
                      (ADDRESS, "attribute_val"), STATE, IERROR),
                     f"delete_attribute<{handle}, MPI_Aint>", (f"MPI_{prefix.upper()}_NULL_DELETE_FN",))]


def counting_callbacks(suffix: str, count: str) -> list[Callback]:
    return [Callback(f"MPI_User_function{suffix}", ((POINTER, "invec inoutvec"), (count, "len"), DATATYPE)),
            Callback(f"MPI_Datarep_conversion_function{suffix}",
                     ((POINTER, "userbuf"), DATATYPE, (count, "count"), (POINTER, "filebuf"),
                      ("integer(kind=MPI_OFFSET_KIND)", "position"), STATE, IERROR),
                     "conversion<{type}, {position}>({name})", (f"MPI_CONVERSION_FN_NULL{suffix.upper()}",))]


CALLBACKS = {callback.c_type: callback for callback in [
    *(Callback(f"MPI_{name}_errhandler_function", ((f"type(MPI_{name})", name.lower()), ("integer", "error_code")))
      for name in ("Comm", "Win", "File", "Session")),
    *attribute_callbacks("Comm", "MPI_Comm"),
    *attribute_callbacks("Type", "MPI_Datatype"),
    *attribute_callbacks("Win", "MPI_Win"),
    Callback("MPI_Copy_function", (), "copy_attribute<MPI_Comm, int>", ("MPI_DUP_FN", "MPI_NULL_COPY_FN")),
    Callback("MPI_Delete_function", (), "delete_attribute<MPI_Comm, int>", ("MPI_NULL_DELETE_FN",)),
    *counting_callbacks("", "integer"),
    *counting_callbacks("_c", COUNT),
    Callback("MPI_Datarep_extent_function", (DATATYPE, (ADDRESS, "extent"), STATE, IERROR), "measure_extent"),
    Callback("MPI_Grequest_query_function", (STATE, ("type(MPI_Status)", "status"), IERROR), "query_request"),
    Callback("MPI_Grequest_free_function", (STATE, IERROR), "free_request"),
    Callback("MPI_Grequest_cancel_function", (STATE, ("logical", "complete"), IERROR), "cancel_request"),
]}
