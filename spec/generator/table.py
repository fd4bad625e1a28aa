"""Reads one file of spec/calls, and derives the calls that each row stands for."""
import re
from dataclasses import replace
from pathlib import Path

from .function import Function, Parameter
from .kind import Kind
from .rows import Row, read_rows

FLAGS = {"anytime", "lockless", "tool", "fast", "three_forms", "file_errors", "extra", "standard", "mpich",
         "openmpi", "mpix", "undeclared"}
ROW = re.compile(r"(?P<name>\w+)\((?P<parameters>[^()]*)\)(?P<flags>[\w ]*?)(?: returns (?P<result>\w+))?"
                 r"(?: -> (?P<body>\w+)(?:\((?P<bound>.*)\))?)?")
PARAMETER = re.compile(r"(?P<direction>out |inout )?(?P<kind>\w+)(?:\[(?P<length>[^]]+)\])?(?P<names>[\w ]*)")


def parse_parameter(row: Row, text: str, kinds: dict[str, Kind]) -> Parameter:
    found = PARAMETER.fullmatch(text.strip())
    if not found:
        raise row.error(f"cannot read the parameter '{text.strip()}'")
    length = found["length"] or ""
    key = (found["direction"] or "") + found["kind"] + {"": "", "*": "[*]"}.get(length, "[]")
    kind = kinds.get(key) or kinds.get(key.replace("[*]", "[]"))
    if not kind:
        raise row.error(f"there is no kind '{key}' in spec/generator/kinds")
    names = found["names"].split() or kind.names.split() or [found["kind"]][:len(kind.parts)]
    if len(names) != len(kind.parts):
        raise row.error(f"'{key}' takes {len(kind.parts)} names, not {len(names)}")
    return Parameter(kind, tuple(names), length)


def parse_row(row: Row, kinds: dict[str, Kind]) -> Function:
    found = ROW.fullmatch(row.text)
    if not found:
        raise row.error("expected Name(parameters) [flags] [returns KIND] [-> body[(arguments)]]")
    flags = frozenset(found["flags"].split())
    if flags - FLAGS:
        raise row.error(f"unknown flag '{min(flags - FLAGS)}'")
    if found["result"] and found["result"] not in kinds:
        raise row.error(f"there is no kind '{found['result']}' in spec/generator/kinds")
    parameters = tuple(parse_parameter(row, text, kinds) for text in found["parameters"].split(",") if text)
    return Function(found["name"], parameters, flags,
                    body=found["body"] or found["name"].removesuffix("_c").lower(),
                    bound_arguments=found["bound"] or "",
                    result=kinds[found["result"]] if found["result"] else None,
                    large=found["name"].endswith("_c"))


def forms_of(function: Function, kinds: dict[str, Kind]) -> list[Function]:
    if "three_forms" not in function.flags:
        return [function]
    names = {"blocking_form": function.name, "nonblocking_form": f"I{function.name.lower()}",
             "persistent_form": f"{function.name}_init"}
    forms = [replace(function, name=name,
                     parameters=(*function.parameters, Parameter(kinds[form], tuple(kinds[form].names.split()))))
             for form, name in names.items()]
    # Open MPI 4 had the persistent forms before the standard did, as MPIX_ calls.
    return [*forms, replace(forms[-1], flags=function.flags | {"openmpi", "mpix"})]


def needs_twin(function: Function, written: set[str]) -> bool:
    if function.large or function.flags & {"extra", "mpix"} or f"{function.name}_c" in written:
        return False
    return any(parameter.kind.has_large_form for parameter in function.parameters)


def read(path: Path, kinds: dict[str, Kind]) -> list[Function]:
    functions = [form for row in read_rows(path) for form in forms_of(parse_row(row, kinds), kinds)]
    written = {function.name for function in functions}
    twins = [replace(function, name=f"{function.name}_c", large=True)
             for function in functions if needs_twin(function, written)]
    return sorted(functions + twins, key=lambda function: function.name)
