"""mpi.h for one ABI."""
import re
from itertools import groupby
from pathlib import Path
from string import Template

from .abi import BANNER, OBJECT_SIZES, Abi
from .constants import Constant
from .function import Function


def definition(constant: Constant, abi: Abi) -> str:
    value = constant.values[abi.column]
    if constant.is_variable(abi):
        return f"extern {constant.c_type} const {constant.name};"
    if symbol := constant.symbol(abi):
        return (f"extern char {symbol}[{OBJECT_SIZES[constant.c_type]}];\n"
                f"#define {constant.name} (({constant.c_type}){symbol})")
    if constant.c_type != "int":
        return f"#define {constant.name} (({constant.c_type}){value})"
    return f"#define {constant.name} ({value})" if value.startswith("-") else f"#define {constant.name} {value}"


def section(c_type: str, constants: list[Constant], abi: Abi) -> str:
    if not c_type.startswith("enum "):
        return "\n".join(definition(constant, abi) for constant in constants)
    members = ",\n".join(f"  {constant.name} = {constant.values[abi.column]}" for constant in constants)
    return f"typedef {c_type} {{\n{members}\n}} {c_type.removeprefix('enum ')};"


def text(folder: Path, abi: Abi, constants: list[Constant], functions: list[Function]) -> str:
    present = [constant for constant in constants if constant.is_in(abi)]
    sections = [section(c_type, list(group), abi) for c_type, group in groupby(present, lambda each: each.c_type)]
    prototypes = [f"{function.prototype(prefix)};" for prefix in ("", "P")
                  for function in functions if function.is_declared_in(abi)]
    # GCC warns when MPI_UNWEIGHTED, a small number, is passed for a parameter that is declared as an array.
    prototypes = [re.sub(r"(\w*weights)\[\]", r"*\1", prototype) for prototype in prototypes]
    return Template((folder / "mpi.h.in").read_text()).substitute(
        banner=BANNER, types=(folder / f"{abi.name}.h.in").read_text(), constants="\n\n".join(sections),
        prototypes="\n".join(prototypes))
