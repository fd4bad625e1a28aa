#!/usr/bin/env python3
"""Writes each ABI's mpi.h, constants, entry points and Fortran bindings from the tables in this folder."""
import argparse
import sys
from pathlib import Path

from generator import bodies, constants, abi_tables, entries, fortran, header, kinds, table
from generator.abi import ABIS
from generator.rows import TableError

SPEC = Path(__file__).resolve().parent


def write_if_changed(path: Path, text: str) -> None:
    """Leaves an unchanged file alone, so that it is not compiled again."""
    if path.exists() and path.read_text() == text:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def generate(out: Path) -> None:
    known_kinds = kinds.load()
    topics = {path.stem: table.read(path, known_kinds) for path in sorted(SPEC.glob("calls/*.api"))}
    functions = [function for topic in topics.values() for function in topic]
    values = constants.read(sorted(SPEC.glob("constants/*.txt")))
    declared = bodies.find(SPEC.parent / "src")

    write_if_changed(out / "api/abi_constants.hpp", abi_tables.neutral_header(values))
    write_if_changed(out / "api/standard_classes.inc", abi_tables.standard_classes(values))
    for abi in ABIS:
        write_if_changed(out / abi.name / "mpi.h", header.text(SPEC / "header", abi, values, functions))
        write_if_changed(out / abi.name / "abi.cpp", abi_tables.definitions(abi, values))
        for name, topic in topics.items():
            write_if_changed(out / abi.name / f"{name}.cpp", entries.text(abi, topic, declared))
    defined = [function for function in functions if function.body in declared]
    for name, text in fortran.files(SPEC / "fortran", values, defined):
        write_if_changed(out / name, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the folder to write into")
    try:
        generate(parser.parse_args().out)
    except TableError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
