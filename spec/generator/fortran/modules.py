"""mpif.h and the source of the modules, for one ABI."""
import re
from pathlib import Path
from string import Template
from typing import Callable, Iterator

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
# The types that MPI_Sizeof accepts with gfortran.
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


def comparisons() -> dict[str, dict[str, str]]:
    """The text of each specific procedure, by its generic name and its own."""
    return {f"operator({sign})": {
        f"{c_type}_{word}":
            f"  elemental logical function {c_type}_{word}(a, b)\n    type({c_type}), intent(in) :: a, b\n"
            f"    {c_type}_{word} = a%MPI_VAL {sign} b%MPI_VAL\n  end function\n" for c_type in sorted(HANDLE_TYPES)}
            for word, sign in COMPARISONS.items()}


def sizeof(dummies: list[tuple[str, str]]) -> dict[str, dict[str, str]]:
    return {"MPI_Sizeof": {
        f"MPI_Sizeof_{index}":
            f"  subroutine MPI_Sizeof_{index}(x, size, ierror)\n    {declared}, intent(in) :: x{shape}\n"
            "    integer, intent(out) :: size\n    integer, optional, intent(out) :: ierror\n"
            "    size = storage_size(x) / 8\n    if (present(ierror)) ierror = MPI_SUCCESS\n  end subroutine\n"
        for index, (declared, shape) in enumerate(dummies)}}


def generic_blocks(generics: dict[str, dict[str, str]]) -> str:
    return "".join(interfaces.block(f"interface {name}", [f"module procedure {each}" for each in specifics])
                   + "".join(f"  private :: {each}\n" for each in specifics) for name, specifics in generics.items())


def bodies(generics: dict[str, dict[str, str]]) -> str:
    return "".join(text for specifics in generics.values() for text in specifics.values())


def shared_procedures(part: Callable[[dict[str, dict[str, str]]], str]) -> str:
    by_type = sizeof([(declared, "(..)") for declared in SIZED_TYPES])
    # Other compilers have other kinds, and flang 19 cannot compile the body of a procedure for any rank.
    by_rank = sizeof([("class(*)", f"({', '.join(':' * rank)})" if rank else "") for rank in range(8)])
    return f"{part(comparisons())}#ifdef __GFORTRAN__\n{part(by_type)}#else\n{part(by_rank)}#endif\n"


def handle_types() -> str:
    return "".join(f"  type, bind(c) :: {c_type}\n    integer :: MPI_VAL\n  end type\n"
                   for c_type in sorted(HANDLE_TYPES))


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
        "shared_declarations": handle_types() + shared_procedures(generic_blocks),
        "shared_procedures": shared_procedures(bodies),
        "unchecked_buf": "\n      ".join(interfaces.unchecked("buf")),
        "extensions": ", &\n    ".join(name for name in [*(call.function.c_name for call in calls),
                                                         *(constant.name for constant in constants)]
                                       if name.startswith(("MPIX_Comm_", "MPIX_ERR_", "MPIX_FT"))),
        "callback_interfaces": interfaces.callbacks(),
        "interfaces": interfaces.mpi(calls),
        "f08_interfaces": interfaces.mpi_f08(calls),
    }
    for name in ("mpif.h", "modules.F90"):
        text = Template((folder / f"{name}.in").read_text()).substitute(parts)
        yield f"{abi.name}/{name}", re.sub(r"(?m)^ +#", "#", text)  # the preprocessor wants its lines unindented
