"""The constants of an ABI as data, so that bodies compiled once can serve all."""
from typing import Optional

from .abi import ABIS, BANNER, HANDLE_KINDS, OBJECT_SIZES, Abi, c_type_of
from .constants import Constant

# Predefined handles that stand for the engine's own objects: C type, variable, and the enum of their ids.
ENGINE_HANDLES = (("MPI_Datatype", "type_handles", "TypeId::mpi_"), ("MPI_Op", "op_handles", "OpId::"))


def is_engine_handle(constant: Constant) -> bool:
    return any(constant.c_type == row[0] for row in ENGINE_HANDLES) and not constant.name.endswith("_NULL")


def expression(constant: Constant, abi: Abi) -> Optional[str]:
    """None if this ABI lacks the constant or defines it as another name."""
    if symbol := constant.symbol(abi):
        return f"reinterpret_cast<Handle>({symbol})"
    return None if constant.number(abi) is None else str(constant.number(abi))


def fields(constants: list[Constant]) -> list[Constant]:
    return [constant for constant in constants if not is_engine_handle(constant)
            and any(expression(constant, abi) for abi in ABIS)
            and (constant.c_type == "int" or all(expression(constant, abi) for abi in ABIS))]


def field_type(constant: Constant) -> str:
    return "int" if constant.c_type.split()[0] in ("int", "enum") else "std::intptr_t"


def neutral_header(constants: list[Constant]) -> str:
    members = "".join(f"  {field_type(constant)} {constant.field};\n" for constant in fields(constants))
    return (f"// {BANNER}\n#pragma once\n\n#include <cstdint>\n\nnamespace weft::api {{\n\n"
            f"struct AbiConstants {{\n{members}}};\n\n}}  // namespace weft::api\n")


def standard_classes(constants: list[Constant]) -> str:
    """The rows of the table in src/api/error_codes.cpp."""
    return f"// {BANNER}\n" + "".join(f'{{&Abi::{each.field}, "MPI_{each.field.upper()}", "{each.meaning}"}},\n'
                                      for each in constants if each.meaning)


def storage(abi: Abi) -> str:
    """Addresses are known only at load time. The tables that hold them are filled before the State is made."""
    return "[[gnu::init_priority(101)]] const" if abi.has_objects else "constinit const"


def engine_handles(abi: Abi, constants: list[Constant]) -> str:
    tables = ""
    for c_type, variable, prefix in ENGINE_HANDLES:
        shift = OBJECT_SIZES[c_type].bit_length() - 1 if abi.has_objects else 0
        rows = "".join(f"    {{{expression(constant, abi)}, {prefix}{constant.field}}},\n" for constant in constants
                       if constant.c_type == c_type and is_engine_handle(constant) and expression(constant, abi))
        tables += f"{storage(abi)} decltype({variable}) {variable}({shift}, {{\n{rows}}});\n\n"
    return tables


def objects_by_integer(kind: str, abi: Abi, constants: list[Constant]) -> str:
    symbols = {constant.number(abi) or 0: constant.symbol(abi) for constant in constants
               if constant.c_type == c_type_of(kind) and constant.symbol(abi)}
    row = ", ".join(symbols.get(number, "nullptr") for number in range(max(symbols) + 1))
    return f"static constexpr const void* {kind}_objects[] = {{{row}}};\n"


def encoding(kind: str, abi: Abi, constants: list[Constant]) -> str:
    null = next(constant for constant in constants if constant.name == f"MPI_{kind.upper()}_NULL")
    objects = f", {kind}_objects" if abi.has_objects else ""
    return f"    {{{expression(null, abi)}, {abi.first_handle(kind)}, sizeof({c_type_of(kind)}){objects}}},\n"


def exported_data(abi: Abi, constants: list[Constant]) -> str:
    return "".join(f"char {constant.symbol(abi)}[{OBJECT_SIZES[constant.c_type]}];\n" if constant.symbol(abi) else
                   f"{constant.c_type} const {constant.name} = ({constant.c_type}){constant.value(abi)};\n"
                   for constant in constants if constant.symbol(abi) or constant.is_variable(abi))


def definitions(abi: Abi, constants: list[Constant]) -> str:
    values = "".join(f"    .{constant.field} = {expression(constant, abi) or 'absent_constant'},\n"
                     for constant in fields(constants))
    objects = "".join(objects_by_integer(kind, abi, constants) for kind in HANDLE_KINDS if abi.has_objects)
    encodings = "".join(encoding(kind, abi, constants) for kind in HANDLE_KINDS)
    return (f'// {BANNER}\n#include "api/per_abi/layout.hpp"\n\n{exported_data(abi, constants)}\n'
            f"namespace weft::api {{\n\n{objects}"
            f'{storage(abi)} Abi abi{{{{\n{values}}}, {{{{\n{encodings}}}}}, status_layout, "{abi.title}"}};\n\n'
            f"{engine_handles(abi, constants)}}}  // namespace weft::api\n")
