"""Finds the hand-written bodies. A call is defined and exported only if it has a body."""
import re
from pathlib import Path

DECLARATION = re.compile(r"^(?:\[\[.*\]\] )?(?:inline )?\w+ (\w+)\(\s*State&", re.MULTILINE)
DEFINITION = re.compile(r"^(?:\[\[.*\]\] )?(\w+) (\w+)(\(\s*State&[^{;]*\)) \{", re.MULTILINE)


def find(source_root: Path) -> dict[str, str]:
    """The C++ that declares each body: the #include of its header if it is in one, or else its signatures."""
    found: dict[str, str] = {}
    for path in sorted(source_root.glob("api/calls/**/*.cpp")):
        for result, name, parameters in DEFINITION.findall(path.read_text()):
            found[name] = found.get(name, "") + f"namespace weft::api::calls {{ {result} {name}{parameters}; }}\n"
    for path in sorted(source_root.glob("api/calls/**/*.hpp")):
        for name in DECLARATION.findall(path.read_text()):
            found[name] = f'#include "{path.relative_to(source_root).as_posix()}"\n'
    return found
