"""The constants of an ABI as data, so that bodies compiled once can serve both."""
from .abi import ABIS, BANNER, HANDLE_KINDS, HANDLE_TYPES, STANDARD, Abi, c_type_of
from .constants import Constant

# Predefined handles that stand for the engine's own objects: C type, variable, and the enum of their ids.
ENGINE_HANDLES = (("MPI_Datatype", "type_handles", "TypeId::mpi_"), ("MPI_Op", "op_handles", "OpId::"))


def is_engine_handle(constant: Constant) -> bool:
    return any(constant.c_type == row[0] for row in ENGINE_HANDLES) and not constant.name.endswith("_NULL")


def fields(constants: list[Constant]) -> list[Constant]:
    return [constant for constant in constants
            if not is_engine_handle(constant) and all(constant.number(abi) is not None for abi in ABIS)]


def field_type(constant: Constant) -> str:
    return "int" if constant.c_type.split()[0] in ("int", "enum") else "std::intptr_t"


def number(constant: Constant, abi: Abi) -> int:
    value = constant.number(abi) or 0
    is_negative_int = constant.c_type in HANDLE_TYPES and value >= 2**31
    return value - 2**32 if is_negative_int else value


def neutral_header(constants: list[Constant]) -> str:
    members = "".join(f"  {field_type(constant)} {constant.field};\n" for constant in fields(constants))
    return (f"// {BANNER}\n#pragma once\n\n#include <cstdint>\n\nnamespace weft::api {{\n\n"
            f"struct AbiConstants {{\n{members}}};\n\n}}  // namespace weft::api\n")


def engine_handles(abi: Abi, constants: list[Constant]) -> str:
    tables = ""
    for c_type, variable, prefix in ENGINE_HANDLES:
        rows = "".join(f"    {{{number(constant, abi)}, {prefix}{constant.field}}},\n" for constant in constants
                       if constant.c_type == c_type and is_engine_handle(constant) and constant.number(abi))
        tables += f"constinit const decltype({variable}) {variable}({{\n{rows}}});\n\n"
    return tables


def definitions(abi: Abi, constants: list[Constant]) -> str:
    values = "".join(f"    .{constant.field} = {number(constant, abi)},\n" for constant in fields(constants))
    nulls = {constant.name: number(constant, abi) for constant in constants}
    handles = "".join(f"    {{{nulls[f'MPI_{kind.upper()}_NULL']}, {abi.first_handle(kind)}, "
                      f"sizeof({c_type_of(kind)})}},\n" for kind in HANDLE_KINDS)
    variables = "".join(f"{constant.c_type} const {constant.name} = ({constant.c_type}){constant.number(abi)};\n"
                        for constant in constants if constant.is_variable(abi))
    return (f'// {BANNER}\n#include "api/per_abi/layout.hpp"\n\n{variables}\nnamespace weft::api {{\n\n'
            f"constinit const Abi abi{{{{\n{values}}}, {{{{\n{handles}}}}}, status_layout, "
            f"{str(abi is STANDARD).lower()}}};\n\n"
            f"{engine_handles(abi, constants)}}}  // namespace weft::api\n")
