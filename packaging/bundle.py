"""bundle.py PREFIX ENVIRONMENTS: makes an installed tree need nothing of its host but glibc 2.28.

Every other shared library that it loads is copied to lib/weft/bundled/, with its licence. ENVIRONMENTS holds the conda
environments of make-portable. libgcc_s is among the copies and is not linked in, because a process must have only one
unwinder."""
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

OLDEST_GLIBC = (2, 28)
GLIBC_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread)|ld-linux[\w-]*)\.so\.\d+")


class Bundle:
    def __init__(self, prefix: Path, environments: Path) -> None:
        self.prefix = prefix
        self.folder = prefix / "lib/weft/bundled"
        self.libraries = environments / "libraries"
        self.compilers = environments / "compilers"

    def binutil(self, name: str, *words: object) -> str:
        tool = next(self.compilers.glob(f"bin/*-conda-linux-gnu-{name}"))
        return subprocess.check_output([str(tool), *map(str, words)], text=True, env={"LC_ALL": "C"})

    def fill(self) -> None:
        files = [path for path in self.prefix.rglob("*") if is_elf(path)]
        own_names = {path.name for path in self.prefix.rglob("*.so*")}
        self.folder.mkdir()
        # conda-forge's libstdc++.a brings megabytes of this. Debuggers need mpiexec's, for the table of ranks.
        self.binutil("strip", "--strip-debug", *(path for path in files if path.name != "mpiexec"),
                     *self.prefix.glob("lib/*.a"))
        for path in files:  # this grows with the copies
            dynamic = self.binutil("readelf", "--dynamic", "--version-info", "--wide", path)
            refuse_newer_glibc(path, dynamic)
            foreign = [name for name in re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
                       if name not in own_names and not GLIBC_LIBRARY.fullmatch(name)]
            files += [self.copy(name) for name in foreign if not (self.folder / name).exists()]
            self.set_search_path(path, dynamic, bool(foreign))

    def copy(self, name: str) -> Path:
        self.binutil("strip", "--strip-unneeded", "-o", self.folder / name, self.libraries / "lib" / name)
        return self.folder / name

    def set_search_path(self, path: Path, dynamic: str, needs_bundle: bool) -> None:
        """Takes out the folders of the build."""
        before = [entry for line in re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", dynamic) for entry in line.split(":")]
        after = [entry for entry in before if entry.startswith("$ORIGIN")]
        if needs_bundle and path.parent == self.folder:
            after = ["$ORIGIN"]
        elif needs_bundle and ".so." in path.name:
            # Links to these libraries are in lib/ and in lib/weft/*/, and $ORIGIN is the folder of the link.
            after += ["$ORIGIN/weft/bundled", "$ORIGIN/../bundled"]
        elif needs_bundle:
            after.append(f"$ORIGIN/{os.path.relpath(self.folder, path.parent)}")
        if after != before:
            change = ["--set-rpath", ":".join(after)] if after else ["--remove-rpath"]
            kind = ["--force-rpath"] if "(RPATH)" in dynamic else []
            subprocess.run([str(self.compilers / "bin/patchelf"), *kind, *change, str(path)], check=True)

    def add_licences(self) -> None:
        copied = {f"lib/{path.name}" for path in self.folder.iterdir()}
        packages = [json.loads(path.read_text()) for path in sorted(self.libraries.glob("conda-meta/*.json"))]
        packages = [package for package in packages if copied & set(package["files"])]
        # mpiexec has glibc linked in.
        packages += [json.loads(path.read_text()) for path in self.compilers.glob("conda-meta/sysroot_*.json")]
        folder = self.prefix / "share/doc/weft/bundled"
        lines = ["This tree holds libraries of these packages of conda-forge. The recipe in each names its source.\n"]
        for package in packages:
            unpacked = Path(package["extracted_package_dir"])
            licences = [*unpacked.glob("info/licenses"), *unpacked.glob("share/licenses")]
            if not licences:
                sys.exit(f"{unpacked} has no licence. If micromamba's cache was cleaned, run `make clean`.")
            shutil.copytree(licences[0], folder / package["name"])
            lines.append(f"{package['name']} {package['version']}: {package['license']}\n  {package['url']}")
        (folder / "README").write_text("\n".join(lines) + "\n")


def is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def refuse_newer_glibc(path: Path, dynamic: str) -> None:
    for major, minor in re.findall(r"Name: GLIBC_(\d+)\.(\d+)", dynamic):
        if (int(major), int(minor)) > OLDEST_GLIBC:
            sys.exit(f"{path} needs glibc {major}.{minor}")


if __name__ == "__main__":
    bundle = Bundle(Path(sys.argv[1]), Path(sys.argv[2]))
    bundle.fill()
    bundle.add_licences()
