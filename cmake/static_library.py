"""Links objects and archives into an archive of one object, in which only the exported names are global.

A program then needs no C++ library, and one that has its own does not clash with Weft's."""
import argparse
import re
import subprocess
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path


def run(*words: object) -> str:
    return subprocess.check_output([str(word) for word in words], text=True)


def exported_patterns(version_script: Path) -> list[str]:
    return re.findall(r"([\w*]+);", version_script.read_text().partition("global:")[2].partition("local:")[0])


def make_archive(options: argparse.Namespace, scratch: Path) -> None:
    linked, own = scratch / "linked.o", scratch / "weft.o"
    # Without their section groups, inline functions are not merged with the program's.
    link = [options.compiler, "-r", "-nostdlib", "-Wl,--force-group-allocation"]
    run(*link, "-o", linked, *options.inputs, "-lgcc")
    kinds = dict(line.split()[:2] for line in run(options.nm, "-gP", linked).splitlines())

    # Before glibc 2.34, libstdc++ refers to threads weakly, which would take nothing from a static glibc.
    strong = scratch / "strong.s"
    strong.write_text("".join(f".globl {name}\n" for name, kind in kinds.items()
                              if kind == "w" and name.startswith(("pthread_", "sched_"))))
    run(*link, "-Wa,--noexecstack", "-o", own, strong, linked)

    patterns = exported_patterns(options.exports)
    exported, renamed = scratch / "exported", scratch / "renamed"
    exported.write_text("".join(f"{name}\n" for name in kinds if any(fnmatchcase(name, one) for one in patterns)))
    # objcopy cannot make a "unique" symbol local.
    renamed.write_text("".join(f"{name} {name}.weft\n" for name, kind in kinds.items() if kind == "u") or "\n")
    run(options.objcopy, f"--keep-global-symbols={exported}", f"--redefine-syms={renamed}", own)
    options.output.unlink(missing_ok=True)
    run(options.ar, "rcsD", options.output, own)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["compiler", "nm", "objcopy", "ar", "exports", "output"]:
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("inputs", nargs="+")
    with tempfile.TemporaryDirectory() as scratch:
        make_archive(parser.parse_args(), Path(scratch))


if __name__ == "__main__":
    main()
