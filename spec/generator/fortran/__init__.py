"""The Fortran bindings: mpif.h, the modules, and the entry points that lead from them to the C calls."""
from pathlib import Path
from typing import Iterator

from ..abi import ABIS
from ..constants import Constant
from ..function import Function
from . import calls, entries, modules


def files(folder: Path, constants: list[Constant], functions: list[Function]) -> Iterator[tuple[str, str]]:
    """Yields the name and the text of each generated file. `functions` are those that have a body."""
    all_calls = calls.read(folder / "differences.txt", functions)
    for abi in ABIS:
        yield f"{abi.name}/fortran.cpp", entries.text(abi, constants, all_calls)
        yield from modules.files(folder, abi, constants, all_calls)
