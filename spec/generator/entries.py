"""The entry points for one file of spec/calls. Each decodes its arguments, calls a body, and handles errors."""
from dataclasses import dataclass
from typing import Optional

from .abi import BANNER, HANDLE_TYPES, Abi
from .function import Function, Parameter


@dataclass(frozen=True)
class Argument:
    """What {0} means in a kind's C++: the value with its name, for error messages. {0.raw} is the value."""
    raw: str
    is_handle: bool

    def __format__(self, _: str) -> str:
        value = f"to_handle({self.raw})" if self.is_handle else self.raw
        return f'Arg({value}, "{self.raw}")'


def arguments_of(parameter: Parameter) -> list[Argument]:
    return [Argument(name, declaration.format("").strip() in HANDLE_TYPES)
            for declaration, name in zip(parameter.kind.parts, parameter.names)]


def owner_of(function: Function) -> Optional[Parameter]:
    """The communicator, window, file or session whose error handler gets the call's errors."""
    return next((parameter for parameter in function.parameters if parameter.kind.owner), None)


def variable(parameter: Parameter, function: Function) -> str:
    return f"{parameter.names[0]}_" if parameter.names else f"argument{function.parameters.index(parameter)}_"


def decode(parameter: Parameter, function: Function) -> str:
    owner = owner_of(function)
    expression = (parameter.kind.decode or "").format(
        *arguments_of(parameter),
        length="unknown_length" if parameter.length == "*" else parameter.length,
        owner=variable(owner, function) if owner else "nullptr",
        large=str(function.large).lower())
    return f"auto&& {variable(parameter, function)} = {expression};"


def statements(function: Function) -> list[str]:
    """The owner is decoded first, because the checks of ranks need the communicator or window."""
    passed = [parameter for parameter in function.parameters if parameter.kind.decode]
    owner = owner_of(function)
    lines = [decode(parameter, function) for parameter in sorted(passed, key=lambda each: each is not owner)]
    arguments = ["state", function.bound_arguments, *(variable(parameter, function) for parameter in passed)]
    call = f"calls::{function.body}({', '.join(filter(None, arguments))})"
    if function.result:
        return [*lines, f"return to_abi<{function.result_type}>({call});"]
    if "tool" in function.flags:
        if "anytime" not in function.flags:
            lines.insert(0, "if (tools_of(state).initializations == 0) return MPI_T_ERR_NOT_INITIALIZED;")
        return [*lines, f"return {call};"]
    return [*lines, f"{call};", "return MPI_SUCCESS;"]


def errhandler_handle(function: Function) -> str:
    owner = owner_of(function)
    if "file_errors" in function.flags:
        return "HandleKind::file, abi.file_null"
    if owner:
        return f"HandleKind::{owner.kind.owner}, peek_handle({owner.names[0]})"
    return "HandleKind::comm, abi.comm_null"


def row_of(function: Function) -> str:
    """The call for the checker: its body, then ",KIND:NAME:NAME" for each parameter that the body receives."""
    return ",".join([function.body, *(":".join([parameter.kind.name, *parameter.names])
                                      for parameter in function.parameters if parameter.kind.decode)])


def entry_guard(function: Function) -> list[str]:
    call = f'"{function.c_name}", __builtin_return_address(0)'
    if "lockless" in function.flags:
        return []
    if function.flags & {"anytime", "tool"}:
        return [f"const AnytimeEntryGuard entry(state, {call});"]
    words = "".join(f", Word(to_handle({argument.raw}))" if argument.is_handle else f", Word({argument.raw})"
                    for parameter in function.parameters if parameter.kind.decode
                    for argument in arguments_of(parameter))
    return [f'const EntryGuard entry(state, "{function.c_name}");',
            f"if (!entry.try_enter({call})) [[unlikely]]",
            f'  EntryGuard::enter_slowly({call}, "{row_of(function)}"{words});']


def guarded(function: Function, lines: list[str]) -> list[str]:
    name = f'"{function.c_name}"'
    if function.result:
        return lines
    if "tool" in function.flags:
        return [*entry_guard(function),
                "try {", *(f"  {line}" for line in lines), "} catch (const std::exception&) {",
                "  return MPI_T_ERR_MEMORY;", "}"]
    handler = "raise_with_lock" if "lockless" in function.flags else "raise_error"
    return [*entry_guard(function),
            "try {", *(f"  {line}" for line in lines), "} catch (const std::exception& caught) {",
            f"  return {handler}(state, {name}, caught, {errhandler_handle(function)});", "}"]


def definition(function: Function) -> str:
    ignored = [f"static_cast<void>({name});" for parameter in function.parameters if not parameter.kind.decode
               for name, part in zip(parameter.names, parameter.kind.parts) if "{}" in part]
    lines = [*ignored, "State& state = current_state();", *guarded(function, statements(function))]
    body = "".join(f"  {line}\n" for line in lines)
    attribute = "[[gnu::flatten]] " if "fast" in function.flags else ""
    exported = '[[gnu::visibility("default")]] ' if "undeclared" in function.flags else ""
    return (f"{attribute}{exported}{function.prototype('P')} {{\n{body}}}\n"
            f'{exported}{function.prototype()} __attribute__((weak, alias("P{function.c_name}")));\n')


def text(abi: Abi, topic: list[Function], bodies: dict[str, str]) -> str:
    functions = [function for function in topic if function.body in bodies and function.is_in(abi)]
    if not functions:
        return f"// {BANNER}\n"
    headers = {header for function in functions for parameter in function.parameters
               for header in parameter.kind.headers.split()}
    includes = "".join(f'#include "{header}"\n'
                       for header in ["api/per_abi/conversions.hpp", "api/body.hpp", *sorted(headers)])
    declarations = "".join(sorted({bodies[function.body] for function in functions}))
    definitions = "\n".join(definition(function) for function in functions)
    return (f"// {BANNER}\n{includes}{declarations}\nusing namespace weft;\nusing namespace weft::api;\n\n"
            f'extern "C" {{\n\n{definitions}\n}}\n')
