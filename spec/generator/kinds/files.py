"""Kinds that only parallel I/O uses."""
from ..kind import Kind

HEADER = "io/file.hpp"
CONVERSION = "MPI_Datarep_conversion_function|MPI_Datarep_conversion_function_c *{}"

KINDS = [
    Kind("datarep_functions", f"{CONVERSION}; {CONVERSION}; MPI_Datarep_extent_function *{{}}; void *{{}}",
         "trampolines::datarep_functions({0.raw}, {1.raw}, {2}, {3.raw})",
         "api/per_abi/callbacks.hpp"),
    # Where a read or write starts. The two file pointers have no C parameter.
    Kind("explicit_offset", "MPI_Offset {}", "io::AccessStart{{io::Pointer::none, {0.raw}}}", HEADER, "offset"),
    Kind("individual_pointer", "", "io::AccessStart{{io::Pointer::individual}}", HEADER),
    Kind("shared_pointer", "", "io::AccessStart{{io::Pointer::shared}}", HEADER),
]
