"""The Fortran modules for a compiler other than the one that built Weft."""
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from test_fortran import SOURCES, output_of

FLANG = next((path for folder in os.get_exec_path() for path in sorted(Path(folder).glob("flang*"))
              if re.fullmatch(r"flang(-new)?(-19|-2\d)?", path.name)), None)
needs_flang = pytest.mark.skipif(not FLANG, reason="needs flang")
pytestmark = pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("the user's cache")
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield folder / "weft/fortran"


def gfortran_as(version, folder, options=""):
    """A compiler that gives another version, and notes each time that it compiles the modules."""
    script = folder / "compiler"
    script.write_text(f'#!/bin/sh\ncase $* in --version) exec echo "{version}" ;;\n'
                      f'*modules.o) echo built >>"{folder}/builds" ;; esac\n'
                      f'exec gfortran -ffree-line-length-none {options} "$@"\n')
    script.chmod(0o755)
    return script


def passes(weft, folder, compiler, *arguments, mpifort="mpifort"):
    done = weft.run(mpifort, f"-fc={compiler}", *arguments, "-o", "program", cwd=folder, timeout=200)
    assert done.returncode == 0, done.stderr
    return output_of(weft, 2, folder / "program") == ["passed"]


@needs_flang
@pytest.mark.parametrize("abi, binding", [("standard", "INCLUDE"), ("standard", "MODULE"), ("standard", "F08"),
                                          ("openmpi", "F08")])
def test_flang_passes_every_kind_of_argument(weft, tmp_path, abi, binding):
    # flang 19 passes neither kind of variable to a procedure without an interface.
    plain = ["-Dasynchronous=save", "-Dvolatile=save"] * (binding == "INCLUDE")
    assert passes(weft, tmp_path, FLANG, f"--abi={abi}", f"-D{binding}", *plain, SOURCES / "bindings.F90")


@needs_flang
def test_flang_passes_array_sections(weft, tmp_path):
    assert passes(weft, tmp_path, FLANG, SOURCES / "sections.F90")


@needs_flang
def test_flang_stands_in_for_a_compiler_with_unknown_descriptors(weft, tmp_path):
    script = gfortran_as("Unknown flang version 1", tmp_path)
    script.write_text(script.read_text().replace("gfortran -ffree-line-length-none", f"{FLANG} -U__flang_major__"))
    assert passes(weft, tmp_path, script, "-DF08", SOURCES / "bindings.F90")
    assert "_f08ts" not in weft.run(shutil.which("nm"), tmp_path / "program").stdout


def test_another_gfortran_gets_its_modules_once(weft, tmp_path, cache):
    compiler = f"{gfortran_as('GNU Fortran (GCC) 99.1.0', tmp_path)} -fdefault-integer-8"
    with ThreadPoolExecutor() as pool:
        shown = set(pool.map(lambda _: weft.run("mpifort", f"-fc={compiler}", "-show").stdout, range(3)))
    assert len(shown) == 1 and str(cache / "GNU_Fortran_GCC_99.1.0-standard-") in shown.pop()
    assert passes(weft, tmp_path, tmp_path / "compiler", "-DF08", SOURCES / "bindings.F90")
    assert (tmp_path / "builds").read_text() == "built\n"


def test_an_unknown_compiler_gets_its_modules_on_request(weft, tmp_path):
    prefix = tmp_path / "prefix"
    (prefix / "lib/weft").mkdir(parents=True)
    (prefix / "bin").mkdir()
    shutil.copy(weft.bin / "mpifort", prefix / "bin")
    shutil.copytree(weft.build / "lib/weft/fortran", prefix / "lib/weft/fortran")
    for path in [weft.build / "include", *(weft.build / "lib").glob("lib*")]:
        (prefix / path.relative_to(weft.build)).symlink_to(path)
    mpifort, compiler = prefix / "bin/mpifort", gfortran_as("Other 1.0", tmp_path, "-DWEFT_NO_DESCRIPTORS")

    assert "weft_modules" not in weft.run(mpifort, f"-fc={compiler}", "-show").stdout
    done = weft.run(mpifort, "-fc=./compiler", "--build-modules", cwd=tmp_path)
    folder = Path(done.stdout.strip())
    assert folder.parent == prefix / "lib/weft/fortran" and folder.stat().st_mode & 0o005 == 0o005, done.stderr
    assert passes(weft, tmp_path, compiler, "-DF08", SOURCES / "bindings.F90", mpifort=mpifort)
    assert "_f08ts" not in weft.run(shutil.which("nm"), tmp_path / "program").stdout


def test_a_failure_shows_the_compilers_words_and_leaves_nothing(weft, tmp_path, cache):
    compiler = gfortran_as("GNU Fortran (broken) 1", tmp_path, "-fno-such-option")
    done = weft.run("mpifort", f"-fc={compiler}", "-show")
    assert "no Fortran modules" in done.stderr and "-fno-such-option" in done.stderr
    assert "weft_modules" not in done.stdout and not [*cache.glob("*broken*"), *cache.glob(".*")]
    assert weft.run("mpifort", "-fc=/no/such/compiler", "--build-modules").returncode == 1
