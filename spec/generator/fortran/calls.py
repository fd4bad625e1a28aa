"""A C function as the Fortran bindings see it: its parameters one by one, each with any role."""
import re
from dataclasses import dataclass
from fnmatch import filter as matching
from pathlib import Path
from typing import Optional

from ..function import Function, Parameter
from ..rows import read_rows

DECLARATION = re.compile(r"(?P<const>const )?(?P<base>\w+) (?P<stars>\**)\{\}(?P<brackets>.*)")


@dataclass(frozen=True)
class CParameter:
    """One C parameter."""
    name: str
    base: str  # the C type without const, stars and brackets
    is_pointer: bool
    is_array: bool
    is_const: bool
    roles: frozenset[str]
    parameter: Parameter  # the row's parameter, which may cover several C parameters

    @property
    def kind(self) -> str:
        return self.parameter.kind.name.split()[-1].partition("[")[0]

    @property
    def intent(self) -> str:
        if self.is_const or not (self.is_pointer or self.is_array) or "input" in self.roles:
            return "in"
        return "inout" if self.parameter.kind.name.startswith("inout ") else "out"


@dataclass(frozen=True)
class Call:
    function: Function
    params: tuple[CParameter, ...]
    roles: frozenset[str]

    def find(self, base: str, intent: str = "") -> Optional[CParameter]:
        return next((param for param in self.params if param.base == base and intent in ("", param.intent)), None)

    def after(self, param: CParameter, distance: int = 1) -> CParameter:
        return self.params[self.params.index(param) + distance]

    @property
    def is_old(self) -> bool:
        return bool(self.roles & {"removed", "deprecated"})

    @property
    def has_ierror(self) -> bool:
        return not self.function.result and "no_ierror" not in self.roles

    @property
    def has_no_request(self) -> bool:
        """The operation continues after the call returns, and no request tells when it ends."""
        goes_on = self.find("MPI_Win") or (self.find("MPI_File") and not self.find("MPI_Status"))
        return bool(goes_on) and not self.find("MPI_Request")


def short_name(function: Function) -> str:
    return function.name.removesuffix("_c")


def read_roles(path: Path, names: set[str]) -> dict[str, set[str]]:
    roles: dict[str, set[str]] = {name: set() for name in names}
    by_is_parameter = {wanted: [name for name in names if ("." in name) == wanted] for wanted in (False, True)}
    role = ""
    for row in read_rows(path):
        if row.text.startswith("["):
            role = row.text.strip("[]")
            continue
        for pattern in row.text.split():
            found = matching(by_is_parameter["." in pattern], pattern)
            if not found:
                raise row.error(f"'{pattern}' matches nothing in spec/calls")
            for name in found:
                roles[name].add(role)
    return roles


def c_parameters_of(function: Function, roles: dict[str, set[str]]) -> tuple[CParameter, ...]:
    return tuple(CParameter(name, found["base"], bool(found["stars"]), bool(found["brackets"]), bool(found["const"]),
                            frozenset(roles[f"{short_name(function)}.{name}"]), parameter)
                 for parameter in function.parameters
                 for name, declaration in zip(parameter.names, parameter.kind.declarations(function.large))
                 if (found := DECLARATION.fullmatch(declaration)))


def read(path: Path, functions: list[Function]) -> list[Call]:
    names = {short_name(function) for function in functions}
    names |= {f"{short_name(function)}.{name}" for function in functions
              for parameter in function.parameters for name in parameter.names}
    roles = read_roles(path, names)
    return [Call(function, c_parameters_of(function, roles), frozenset(roles[short_name(function)]))
            for function in functions if "absent" not in roles[short_name(function)]]
