"""Kinds that only parallel I/O uses."""
from ..kind import Kind

CONVERSION = "MPI_Datarep_conversion_function|MPI_Datarep_conversion_function_c *{}"

KINDS = [
    Kind("datarep_functions", f"{CONVERSION}; {CONVERSION}; MPI_Datarep_extent_function *{{}}; void *{{}}",
         "trampolines::datarep_functions({0.raw}, {1.raw}, {2}, {3.raw})", "api/per_abi/files.hpp"),
]
