"""mpif.h and the source of the modules, for one ABI."""
import re
from pathlib import Path
from string import Template
from typing import Iterator

from ..abi import BANNER, HANDLE_TYPES, MPICH, OPEN_MPI, STANDARD, Abi
from ..constants import Constant
from . import interfaces
from .callbacks import CALLBACKS
from .calls import Call

KINDS = {"MPI_ADDRESS_KIND": 8, "MPI_OFFSET_KIND": 8, "MPI_COUNT_KIND": 8, "MPI_INTEGER_KIND": 4}
# MPI 3.0 removed these. No datatype has them, but old programs still compare with them.
REMOVED_COMBINERS = {f"MPI_COMBINER_{name}_INTEGER": -number
                     for number, name in enumerate(("HVECTOR", "HINDEXED", "STRUCT"), 1)}
COMPARISONS = {"eq": "==", "ne": "/="}
# The types that MPI_Sizeof accepts.
SIZED_TYPES = ["character(len=*)", *(f"{name}({kind})" for name in ("integer", "logical") for kind in (1, 2, 4, 8, 16)),
               *(f"{name}({kind})" for name in ("real", "complex") for kind in (4, 8, "selected_real_kind(30)"))]


def value_of(constant: Constant, abi: Abi, constants: list[Constant]) -> int:
    number = constant.number(abi)
    if number is None:
        synonym = next(other for other in constants if other.name == constant.values[abi.column])
        return value_of(synonym, abi, constants)
    return number


def integers(abi: Abi, constants: list[Constant]) -> str:
    lines = [f"integer, parameter :: {name} = {value}" for name, value in (KINDS | REMOVED_COMBINERS).items()]
    for constant in constants:
        name = constant.name
        if constant.c_type not in ("int", "MPI_Offset") or name.startswith("MPI_T_"):
            continue
        value = value_of(constant, abi, constants)
        if name.startswith("MPI_MAX_"):  # a Fortran string has no terminator
            value -= 1
        elif name.startswith("MPI_F_"):  # places in a status count from 1
            name, value = name.replace("_F_", "_"), value + (not name.endswith("_SIZE"))
        lines.append(f"{'integer' if constant.c_type == 'int' else 'integer(kind=8)'}, parameter :: {name} = {value}")
    return "\n".join(f"      {line}" for line in lines)


def handles(abi: Abi, constants: list[Constant], line: str) -> str:
    return "\n".join(line.format(type=constant.c_type, name=constant.name, value=value_of(constant, abi, constants))
                     for constant in constants
                     if constant.c_type in HANDLE_TYPES and not constant.name.startswith("MPIX_"))


def status_fields(abi: Abi) -> str:
    fields = ["    integer :: MPI_SOURCE, MPI_TAG, MPI_ERROR", "    integer :: MPI_internal(MPI_STATUS_SIZE - 3)"]
    return "\n".join(reversed(fields) if abi is MPICH else fields)


def sentinels(folder: Path, abi: Abi) -> str:
    blocks = (folder / "common_blocks.in").read_text()
    if abi is OPEN_MPI:  # it has a common block for each
        blocks = "".join(f"      common /mpi_fortran_{name.lower()}/ MPI_{name}\n"
                         for name in re.findall(r"MPI_(\w+)", blocks))
    return (folder / "sentinels.in").read_text() + blocks


def shared_procedures() -> dict[str, dict[str, str]]:
    """The text of each specific procedure, by its generic name and its own."""
    generics: dict[str, dict[str, str]] = {}
    for word, sign in COMPARISONS.items():
        generics[f"operator({sign})"] = {
            (name := f"{c_type}_{word}"):
                f"  elemental logical function {name}(a, b)\n    type({c_type}), intent(in) :: a, b\n"
                f"    {name} = a%MPI_VAL {sign} b%MPI_VAL\n  end function\n" for c_type in sorted(HANDLE_TYPES)}
    generics["MPI_Sizeof"] = {
        (name := f"MPI_Sizeof_{index}"):
            f"  subroutine {name}(x, size, ierror)\n    {declared}, intent(in) :: x(..)\n"
            "    integer, intent(out) :: size\n    integer, optional, intent(out) :: ierror\n"
            "    size = storage_size(x) / 8\n    if (present(ierror)) ierror = MPI_SUCCESS\n  end subroutine\n"
        for index, declared in enumerate(SIZED_TYPES)}
    return generics


def shared_declarations() -> str:
    text = "".join(f"  type, bind(c) :: {c_type}\n    integer :: MPI_VAL\n  end type\n"
                   for c_type in sorted(HANDLE_TYPES))
    for name, specifics in shared_procedures().items():
        text += interfaces.block(f"interface {name}", [f"module procedure {each}" for each in specifics])
        text += "".join(f"  private :: {each}\n" for each in specifics)
    return text


def files(folder: Path, abi: Abi, constants: list[Constant], calls: list[Call]) -> Iterator[tuple[str, str]]:
    calls = [call for call in calls if call.function.is_in(STANDARD)]
    constants = [constant for constant in constants if constant.is_in(abi)]
    parts = {
        "banner": BANNER,
        "constants": integers(abi, constants),
        "handles": handles(abi, constants, "      integer, parameter :: {name} = {value}"),
        "typed_handles": handles(abi, constants, "  type({type}), parameter :: {name} = {type}({value})"),
        "sentinels": sentinels(folder, abi),
        "status_fields": status_fields(abi),
        "predefined_callbacks": "\n".join(f"      external {name}" for callback in CALLBACKS.values()
                                          for name in callback.predefined if not name.endswith("_C")),
        "shared_declarations": shared_declarations(),
        "shared_procedures": "".join(text for each in shared_procedures().values() for text in each.values()),
        "callback_interfaces": interfaces.callbacks(),
        "interfaces": interfaces.mpi(calls),
        "f08_interfaces": interfaces.mpi_f08(calls),
    }
    for name in ("mpif.h", "modules.f90"):
        yield f"{abi.name}/{name}", Template((folder / f"{name}.in").read_text()).substitute(parts)
