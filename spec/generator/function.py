"""One C function of the standard."""
from dataclasses import dataclass
from typing import Optional

from .abi import Abi
from .kind import Kind


@dataclass(frozen=True)
class Parameter:
    kind: Kind
    names: tuple[str, ...]
    length: str = ""  # of an array: a C expression, or "*" if only the body can tell


@dataclass(frozen=True)
class Function:
    name: str  # without MPI_
    parameters: tuple[Parameter, ...]
    flags: frozenset[str]
    body: str
    bound_arguments: str = ""
    result: Optional[Kind] = None  # of a function that returns no error code
    large: bool = False

    @property
    def c_name(self) -> str:
        return f"MPIX_{self.name}" if "mpix" in self.flags else f"MPI_{self.name}"

    @property
    def result_type(self) -> str:
        return self.result.c.format("").strip() if self.result else "int"

    def is_in(self, abi: Abi) -> bool:
        named = self.flags & {"standard", "mpich", "openmpi"}
        if named:
            return abi.name in named
        return abi.name == "mpich" or "mpix" not in self.flags

    def is_declared_in(self, abi: Abi) -> bool:
        return self.is_in(abi) and "undeclared" not in self.flags

    def prototype(self, prefix: str = "") -> str:
        declarations = [declaration.format(name) for parameter in self.parameters
                        for declaration, name in zip(parameter.kind.declarations(self.large), parameter.names)]
        return f"{self.result_type} {prefix}{self.c_name}({', '.join(declarations) or 'void'})"
