"""The explicit interfaces of the modules mpi and mpi_f08."""
import textwrap
from dataclasses import replace
from typing import Iterable

from .arguments import NUMBERS, Argument, arguments_of, f08_name, has_choice
from .callbacks import ADDRESS, CALLBACKS
from .calls import Call

# C avoids this name for the sake of <strings.h>.
KEYWORDS = {"indx": "index"}


def procedure(name: str, dummies: Iterable[str], declarations: list[str], result: str = "") -> list[str]:
    word = "function" if result else "subroutine"
    heading = " &\n        ".join(textwrap.wrap(f"{word} {name}({', '.join(dummies)})", 100))
    lines = ["import", "implicit none", *declarations, *([f"{result} :: {name}"] if result else [])]
    return [heading, *(f"  {line}" for line in lines), f"end {word}"]


def block(heading: str, lines: list[str]) -> str:
    return "".join([f"  {heading}\n", *(f"    {line}\n" for line in lines), "  end interface\n"])


def unchecked(name: str) -> list[str]:
    """The directive by which a dummy argument takes any type, kind and rank."""
    return ["#if defined(__GFORTRAN__)", f"!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}",
            "#elif defined(__INTEL_COMPILER)", f"!DEC$ ATTRIBUTES NO_ARG_CHECK :: {name}",
            "#else", f"!DIR$ IGNORE_TKR {name}", "#endif"]


def declarations_of(name: str, argument: Argument, f08: bool) -> list[str]:
    # The module mpi omits intent(out), because old programs count on outputs keeping their values.
    intent = f", intent({argument.intent})" if argument.intent == "in" or (f08 and argument.intent) else ""
    is_unchecked = argument.declared.startswith("type(*)") and argument.shape == "(*)"
    return [*unchecked(name) * is_unchecked, f"{argument.declared}{intent} :: {name}{argument.shape}"]


def specific(name: str, call: Call, arguments: dict[str, Argument], f08: bool) -> list[str]:
    dummies = {KEYWORDS.get(key, key): argument for key, argument in arguments.items() if argument.c_type}
    if call.has_ierror:
        dummies["ierror"] = Argument("int*", "", "integer, optional" if f08 else "integer", intent="out")
    lines = [line for key, argument in dummies.items() for line in declarations_of(key, argument, f08)]
    return procedure(name, dummies, lines, NUMBERS[call.function.result_type] if call.function.result else "")


def generic(name: str, specifics: dict[str, list[str]]) -> str:
    """A generic interface and its PMPI_ twin."""
    return (block(f"interface {name}", [line for lines in specifics.values() for line in lines])
            + "".join(f"  procedure({each}) :: P{each}\n" for each in specifics)
            + block(f"interface P{name}", [f"procedure P{each}" for each in specifics]))


def mpi_interface(call: Call) -> str:
    name, arguments = call.function.c_name, arguments_of(call, False)
    for key, argument in arguments.items():
        if (argument.c_type, argument.declared) == ("void*", ADDRESS):
            twin = {**arguments, key: replace(argument, declared="type(c_ptr)")}
            # A specific has the name of the generic, which flang allows only if an interface body declares it.
            return "".join(block(f"interface {each}", specific(each, call, arguments, False)
                                 + specific(f"{each}_cptr", call, twin, False)) for each in (name, f"P{name}"))
    return block("interface", specific(name, call, arguments, False)) + f"  procedure({name}) :: P{name}\n"


def mpi(calls: list[Call]) -> str:
    return "".join(mpi_interface(call) for call in calls if not call.function.large and "removed" not in call.roles)


def default_integers(call: Call) -> list[bool]:
    """All other integers have 64 bits, so only these let a compiler tell a call from its large-count twin."""
    return [param.base == "int" for param in call.params]


def generic_name(call: Call, by_name: dict[str, Call]) -> str:
    """Empty for a large-count twin whose Fortran interface equals the ordinary one."""
    name = call.function.c_name
    if not call.function.large:
        return name
    small = name.removesuffix("_c")
    if default_integers(call) != default_integers(by_name[small]):
        return small
    return name if any(param.base in CALLBACKS for param in call.params) else ""


def f08_generic(name: str, calls: list[Call], has_descriptors: bool) -> str:
    specifics = {}
    for call in calls:
        own, arguments = f08_name(call, has_descriptors), arguments_of(call, True)
        if not has_descriptors:
            arguments = {key: replace(each, shape=each.shape.replace("..", "*")) for key, each in arguments.items()}
        specifics[own] = specific(own, call, arguments, True)
    return generic(name, specifics)


def mpi_f08(calls: list[Call]) -> str:
    by_name = {call.function.c_name: call for call in calls}
    generics: dict[str, list[Call]] = {}
    for call in calls:
        if not call.is_old and (name := generic_name(call, by_name)):
            generics.setdefault(name, []).append(call)
    text = ""
    for name, group in generics.items():
        own = f08_generic(name, group, True)
        if has_choice(group[0]):
            own = f"#ifndef WEFT_NO_DESCRIPTORS\n{own}#else\n{f08_generic(name, group, False)}#endif\n"
        text += own
    return text


def callbacks() -> str:
    text = ""
    for callback in CALLBACKS.values():
        if callback.dummies:
            dummies = {name: declared for declared, names in callback.dummies for name in names.split()}
            lines = [f"{declared} :: {name}" for name, declared in dummies.items()]
            text += block("abstract interface", procedure(callback.c_type, dummies, lines))
            text += "".join(f"  procedure({callback.c_type}) :: {name}\n" for name in callback.predefined)
    return text
