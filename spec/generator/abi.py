"""The two binary interfaces, and how each encodes a table index as a handle."""
from dataclasses import dataclass

BANNER = "Generated from spec/. Do not edit."

# In the order of HandleKind, in src/api/abi.hpp, each with the kind bits that MPICH gives it.
HANDLE_KINDS = {
    "comm": 0x1, "group": 0x2, "datatype": 0x3, "op": 0x6, "win": 0x8, "file": 0x4, "session": 0xe,
    "info": 0x7, "errhandler": 0x5, "request": 0xb, "message": 0xd,
}


def c_type_of(handle_kind: str) -> str:
    return f"MPI_{handle_kind.capitalize()}"


HANDLE_TYPES = {c_type_of(kind) for kind in HANDLE_KINDS}


@dataclass(frozen=True)
class Abi:
    name: str
    column: int  # in the tables of constants
    int_handles: frozenset[str]  # the others are pointers

    def first_handle(self, kind: str) -> int:
        """The handle of index 0. All handles fit an int, and none is the value of a predefined one."""
        top_bits = -0x40000000 if kind in self.int_handles else 0x40000000
        return top_bits + (HANDLE_KINDS[kind] << 26)


STANDARD = Abi("standard", 0, frozenset())
MPICH = Abi("mpich", 1, frozenset(HANDLE_KINDS) - {"file"})
ABIS = (STANDARD, MPICH)
