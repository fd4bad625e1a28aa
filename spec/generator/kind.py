"""A kind of parameter: its C declarations, and the C++ that checks it and hands it to a body."""
import re
from dataclasses import dataclass
from typing import Optional

SMALL_OR_LARGE = re.compile(r"(\w+)\|(\w+)")


@dataclass(frozen=True)
class Kind:
    # As the table writes it, with any direction and with [] or [*] for an array: "out int[]".
    name: str
    # One C declaration for each parameter that it covers, separated by ";". {} is the parameter's name,
    # and "int|MPI_Count" gives the types for the ordinary and the large-count call.
    c: str
    # A C++ expression, or None if the body receives nothing. See spec/README.md for its fields.
    decode: Optional[str]
    # The headers that `decode` needs, relative to src/ and separated by spaces.
    headers: str = ""
    # Names for rows that give none; by default the kind's own name.
    names: str = ""
    # The HandleKind, if the call's errors go to this parameter's error handler.
    owner: str = ""
    # A call with such a parameter sends or receives on its communicator.

    @property
    def parts(self) -> list[str]:
        return [part.strip() for part in self.c.split(";") if part.strip()]

    @property
    def has_large_form(self) -> bool:
        return SMALL_OR_LARGE.search(self.c) is not None

    def declarations(self, large: bool) -> list[str]:
        return [SMALL_OR_LARGE.sub(r"\2" if large else r"\1", part) for part in self.parts]
