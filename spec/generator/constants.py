"""Reads the tables of constants: a [C type] line, then rows of a name and its value in each ABI."""
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from .abi import ABIS, HANDLE_TYPES, Abi
from .rows import read_rows


@dataclass(frozen=True)
class Constant:
    name: str
    c_type: str
    values: tuple[str, ...]
    meaning: str  # of an error class

    @property
    def field(self) -> str:
        return self.name.partition("_")[2].lower()

    def value(self, abi: Abi) -> str:
        return self.values[abi.column].rpartition(":")[2]

    def number(self, abi: Abi) -> Optional[int]:
        """For an exported object, its integer in Fortran. None if the ABI lacks it or defines it as another name."""
        value = self.value(abi)
        if not value.lstrip("-")[:1].isdigit():
            return None
        number = int(value, 0)
        return number - 2**32 if self.c_type in HANDLE_TYPES and number >= 2**31 else number

    def symbol(self, abi: Abi) -> str:
        """The exported object whose address is the handle, if there is one."""
        return "" if self.is_variable(abi) else self.values[abi.column].rpartition(":")[0]

    def is_in(self, abi: Abi) -> bool:
        return self.values[abi.column] != "-"

    def is_variable(self, abi: Abi) -> bool:
        return self.values[abi.column].startswith("extern:")


def read(paths: list[Path]) -> list[Constant]:
    constants = []
    for path in paths:
        c_type = "int"
        for row in read_rows(path):
            if row.text.startswith("["):
                c_type = row.text.strip("[]")
                continue
            columns, _, meaning = row.text.removesuffix('"').partition('"')
            name, *values = columns.split()
            if len(values) not in (1, len(ABIS)):
                raise row.error("expected a name, and one value or one for each ABI")
            constants.append(Constant(name, c_type, tuple(values * len(ABIS))[:len(ABIS)], meaning))
    return constants
