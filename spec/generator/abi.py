"""The three binary interfaces, and how each encodes a table index as a handle."""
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

# The bytes of Open MPI's predefined objects. An executable reserves as many for each one that it names.
OBJECT_SIZES = {
    "MPI_Comm": 512, "MPI_Group": 256, "MPI_Datatype": 512, "MPI_Op": 2048, "MPI_Win": 512, "MPI_File": 1536,
    "MPI_Session": 512, "MPI_Info": 256, "MPI_Errhandler": 1024, "MPI_Request": 256, "MPI_Message": 256,
}


@dataclass(frozen=True)
class Abi:
    name: str
    title: str
    column: int  # in the tables of constants
    int_handles: frozenset[str] = frozenset()  # the others are pointers
    has_objects: bool = False  # a predefined handle is the address of an exported object

    def first_handle(self, kind: str) -> int:
        """The handle of index 0. These handles fit an int, and none is the value of a predefined one in any ABI."""
        top_bits = -0x40000000 if kind in self.int_handles else 0x40010000
        return top_bits + (HANDLE_KINDS[kind] << 26)


STANDARD = Abi("standard", "standard", 0)
MPICH = Abi("mpich", "MPICH", 1, int_handles=frozenset(HANDLE_KINDS) - {"file"})
OPEN_MPI = Abi("openmpi", "Open MPI", 2, has_objects=True)
ABIS = (STANDARD, MPICH, OPEN_MPI)
