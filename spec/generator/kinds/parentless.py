"""Unchecked outputs, for calls whose error handler is itself an argument and must be decoded first."""
from ..kind import Kind

KINDS = [Kind("lazy_out_comm", "MPI_Comm *{}", "{0}"), Kind("lazy_out_session", "MPI_Session *{}", "{0}")]
