"""The target of a one-sided call."""
from ..kind import Kind

HEADER = "api/kinds/one_sided.hpp"

KINDS = [
    Kind("target", "int {}", "decode::target({owner}, {0})", HEADER, "target_rank"),
    Kind("target_buffer", "int {}; MPI_Aint {}; int|MPI_Count {}; MPI_Datatype {}",
         "decode::target_buffer(state, {owner}, {0}, {1.raw}, {2}, {3})", HEADER,
         "target_rank target_disp target_count target_datatype"),
]
