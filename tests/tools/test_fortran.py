"""The three Fortran bindings, built with Weft's mpifort, with MPICH's and with Open MPI's."""
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from test_launchers import PEERS

SOURCES = Path(__file__).resolve().parent / "fortran"
MPICH = shutil.which("mpifort.mpich")
needs_mpich = pytest.mark.skipif(not MPICH, reason="needs Debian's mpich")
OPEN_MPI = PEERS / "openmpi/bin"
needs_open_mpi = pytest.mark.skipif(not OPEN_MPI.exists(), reason="needs conda-forge's openmpi")
# The standard gives these no Fortran form.
C_ONLY = re.compile(r"T_|.*_(toint|fromint|c2f|f2c|c2f08|f082c)$")


@pytest.fixture(autouse=True)
def needs_modules(weft):
    if not (weft.build / "include/mpi_f08.mod").exists():
        pytest.skip("Weft was built without gfortran")


@pytest.fixture(autouse=True)
def system_compilers(monkeypatch):
    for name, compiler in [("OMPI_CC", "cc"), ("OMPI_FC", "gfortran -fallow-argument-mismatch")]:
        monkeypatch.setenv(name, compiler)


def compile_with(weft, compiler, folder, *arguments):
    done = weft.run(compiler, *arguments, "-o", "program", cwd=folder, timeout=200)
    assert done.returncode == 0, done.stderr
    return folder / "program"


def output_of(weft, ranks, program):
    done = weft.mpiexec("-n", ranks, program, cwd=program.parent)
    assert done.returncode == 0 and "Symbol" not in done.stderr, done.stdout + done.stderr
    return done.stdout.split()


def symbols(weft, library):
    return {line.split()[2] for line in weft.run(shutil.which("nm"), "-D", "--defined-only",
                                                 weft.build / library).stdout.splitlines()}


@pytest.mark.parametrize("compiler", ["mpifort", pytest.param(MPICH, marks=needs_mpich),
                                      pytest.param(OPEN_MPI / "mpifort", marks=needs_open_mpi)])
@pytest.mark.parametrize("binding", ["INCLUDE", "MODULE", "F08"])
def test_every_kind_of_argument(weft, tmp_path, compiler, binding):
    program = compile_with(weft, compiler, tmp_path, f"-D{binding}", f"-{'D' if compiler == MPICH else 'U'}MPICH",
                           "-ffree-line-length-none", SOURCES / "bindings.F90")
    assert output_of(weft, 3, program) == ["passed"]


@pytest.mark.parametrize("abi", ["mpich", "openmpi"])
@pytest.mark.parametrize("binding", ["INCLUDE", "F08"])
def test_wefts_own_modules_for_another_abi(weft, tmp_path, abi, binding):
    program = compile_with(weft, "mpifort", tmp_path, f"--abi={abi}", f"-D{binding}", "-ffree-line-length-none",
                           SOURCES / "bindings.F90")
    assert output_of(weft, 2, program) == ["passed"]


@pytest.mark.parametrize("compiler", ["mpifort", pytest.param(MPICH, marks=needs_mpich),
                                      pytest.param(OPEN_MPI / "mpifort", marks=needs_open_mpi)])
@pytest.mark.parametrize("mode", [os.RTLD_LOCAL, os.RTLD_DEEPBIND])
def test_special_addresses_in_a_library_that_python_loads(weft, tmp_path, compiler, mode):
    library = compile_with(weft, compiler, tmp_path, "-shared", "-fPIC", SOURCES / "plugin.f90")
    script = """import ctypes, sys
library, error = ctypes.CDLL(sys.argv[1], int(sys.argv[2])), ctypes.pointer(ctypes.c_int())
library.mpi_init_(error), library.run(), library.mpi_finalize_(error)"""
    done = weft.mpiexec("-n", 2, sys.executable, "-c", script, library, mode)
    assert done.stdout.splitlines() == ["42 0"] * 2, done.stderr


@pytest.mark.parametrize("abi", ["standard", "mpich", "openmpi"])
def test_a_c_program_loads_and_unloads_two_fortran_libraries(weft, tmp_path, abi):
    first = compile_with(weft, "mpifort", tmp_path, f"--abi={abi}", "-shared", "-fPIC", "-Wl,-z,nodelete",
                         SOURCES / "plugin.f90").rename(tmp_path / "first.so")
    second = compile_with(weft, "mpifort", tmp_path, f"--abi={abi}", "-shared", "-fPIC",
                          SOURCES / "plugin.f90").rename(tmp_path / "second.so")
    host = compile_with(weft, "mpicc", tmp_path, f"--abi={abi}", SOURCES / "plugin_host.c", "-ldl")
    for plugins in [first, second], [second]:
        done = weft.mpiexec("-n", 2, "--keep-library", host, *plugins)
        assert (done.returncode, done.stdout.splitlines()) == (0, ["42 0"] * 2 * len(plugins)), done.stderr


@pytest.mark.parametrize("abi", ["standard", "mpich", "openmpi"])
@pytest.mark.parametrize("language", ["c", "f90"])
def test_special_addresses_under_deep_binding_need_no_preloaded_module(weft, tmp_path, abi, language):
    plugin = compile_with(weft, "mpifort", tmp_path, f"--abi={abi}", "-shared", "-fPIC",
                          SOURCES / "plugin.f90").rename(tmp_path / "plugin.so")
    # A Fortran program has the blocks in its executable.
    sources = ["-DMODE=RTLD_DEEPBIND", SOURCES / "plugin_host.c", "-ldl"]
    host = compile_with(weft, "mpicc" if language == "c" else "mpifort", tmp_path, f"--abi={abi}", *sources,
                        *([SOURCES / "plugin.f90"] if language == "f90" else []))
    done = weft.mpiexec("-n", 2, "--keep-library", host, plugin)
    assert (done.returncode, done.stdout.splitlines()) == (0, ["42 0"] * 2), done.stderr


@pytest.mark.parametrize("compiler, is_seen", [pytest.param(MPICH, True, marks=needs_mpich),
                                               pytest.param(OPEN_MPI / "mpifort", False, marks=needs_open_mpi)])
def test_a_c_tool_sees_the_fortran_calls_that_it_saw_on_the_original(weft, tmp_path, compiler, is_seen):
    (tmp_path / "tool.c").write_text('int puts(const char*), PMPI_Finalize(void);\n'
                                     'int MPI_Finalize(void) { return puts("seen"), PMPI_Finalize(); }\n')
    assert weft.run(shutil.which("cc"), "-shared", "-fPIC", "tool.c", "-o", "tool.so", cwd=tmp_path).stderr == ""
    (tmp_path / "empty.f90").write_text("use mpi\ncall MPI_Init(i)\ncall MPI_Finalize(i)\nend\n")
    program = compile_with(weft, compiler, tmp_path, "empty.f90")
    done = weft.mpiexec("-n", 1, "-x", f"LD_PRELOAD={tmp_path}/tool.so", program)
    assert (done.returncode, done.stdout) == (0, "seen\n" * is_seen)


@pytest.mark.parametrize("compiler, level", [("mpifort", "-O2"), pytest.param(MPICH, "-O0", marks=needs_mpich)])
def test_array_sections(weft, tmp_path, compiler, level):
    program = compile_with(weft, compiler, tmp_path, level, "-ffree-line-length-none", SOURCES / "sections.F90")
    assert output_of(weft, 2, program) == ["passed"]


@pytest.mark.parametrize("c, fortran, knows_ignore",
                         [("mpicc", "mpif77", "F"),
                          pytest.param(shutil.which("mpicc.mpich"), MPICH, "T", marks=needs_mpich),
                          pytest.param(OPEN_MPI / "mpicc", OPEN_MPI / "mpifort", "T", marks=needs_open_mpi)])
def test_fixed_form_with_c_and_a_tool(weft, tmp_path, c, fortran, knows_ignore):
    assert weft.run(c, "-c", SOURCES / "mixed.c", cwd=tmp_path).stderr == ""
    program = compile_with(weft, fortran, tmp_path, SOURCES / "mixed.f", "mixed.o")
    assert output_of(weft, 1, program) == ["T", "T", "1", knows_ignore]


def test_fortran_values_under_a_c_key_are_freed(weft, tmp_path):
    assert weft.run("mpicc", "-w", "-c", SOURCES / "c_key.c", cwd=tmp_path).stderr == ""
    program = compile_with(weft, "mpifort", tmp_path, SOURCES / "c_key.f90", "c_key.o")
    assert output_of(weft, 1, program) == ["T", "T", "T"]


@pytest.mark.parametrize("uses, declares", [("use mpi", ""), ("use mpi_f08", ""), ("", "include 'mpif.h'")])
def test_a_strict_compiler_accepts_each_binding(weft, tmp_path, uses, declares):
    (tmp_path / "empty.f90").write_text(f"{uses}\nimplicit none\n{declares}\nprint *, MPI_VERSION\nend\n")
    done = weft.run("mpif90", "-std=f2008", "-Wall", "-Werror", "-fsyntax-only", "empty.f90", cwd=tmp_path,
                    env={"WEFT_FC": "gfortran"})
    assert done.returncode == 0, done.stderr


def kinds_program(weft, folder, binding, options):
    return weft.run("mpifort", f"-D{binding}", "-ffree-line-length-none", *options.split(),
                    SOURCES / "kinds.F90", "-o", "program", cwd=folder)


@pytest.mark.parametrize("binding, options, works, refused", [
    ("INCLUDE", "-fdefault-real-8", ["real8", "double"], ["real", "vector", "struct", "real4"]),
    ("MODULE", "-fdefault-real-8 -fdefault-double-8", ["real8", "double", "wide"], ["real", "vector"]),
    ("MODULE", "-freal-4-real-8", ["real8", "double", "wide"], ["real", "real4"]),
    ("MODULE", "-fdefault-integer-8", ["real", "real4"], ["integer"]),
    ("F08", "-fdefault-real-8", ["real8", "double", "real4"], ["real", "wide", "struct"])])
def test_changed_kinds_work_or_are_refused(weft, tmp_path, binding, options, works, refused):
    assert kinds_program(weft, tmp_path, binding, options).returncode == 0
    for case in works:
        assert weft.mpiexec("-n", 2, tmp_path / "program", case).stdout.split() == ["T", "T"], case
    for case in refused:
        done = weft.run(tmp_path / "program", case)
        assert done.returncode != 0 and options.split()[0][:-1] in done.stderr, case


def test_the_check_of_kinds_warns_when_unsure_and_can_be_turned_off(weft, tmp_path):
    kinds_program(weft, tmp_path, "MODULE", "-fdefault-real-8")
    assert weft.mpiexec("-n", 2, tmp_path / "program", "wide").stderr.count("-fdefault-double-8") == 1
    done = weft.run(tmp_path / "program", "real4", env={"WEFT_CHECK_FORTRAN_KINDS": "0"})
    assert (done.stdout.split(), done.stderr) == (["T"], "")


@pytest.mark.parametrize("binding, options, words", [
    ("INCLUDE", "-fdefault-integer-8", "mpi_needs_default_integers_of_4_bytes"),
    ("INCLUDE", "-finteger-4-integer-8", "mpi_needs_default_integers_of_4_bytes"),
    ("INCLUDE", "-freal-8-real-4", "mpif.h"),
    ("MODULE", "-finteger-4-integer-8", "passed INTEGER(8) to INTEGER(4)"),
    ("F08", "-finteger-4-integer-8", "no specific subroutine")])
def test_changed_kinds_of_arguments_do_not_compile(weft, tmp_path, binding, options, words):
    done = kinds_program(weft, tmp_path, binding, options)
    assert done.returncode != 0 and words in done.stderr


def test_the_include_file_can_come_through_several_modules(weft, tmp_path):
    modules = "".join(f"module {name}\ninclude 'mpif.h'\nend module\n" for name in "ab")
    (tmp_path / "twice.f90").write_text(modules + "use a\nuse b\ncall inner\ncontains\nsubroutine inner\n"
                                        "include 'mpif.h'\nend subroutine\nend\n")
    compile_with(weft, "mpifort", tmp_path, "twice.f90")


def test_build_systems_get_the_flag_that_records_options(weft):
    assert "-frecord-gcc-switches" in weft.run("mpifort", "-showme:compile").stdout
    assert "-frecord-gcc-switches" in (weft.build / "lib/pkgconfig/mpi-fort.pc").read_text()


def test_the_modules_catch_a_forgotten_argument(weft, tmp_path):
    (tmp_path / "wrong.f90").write_text("use mpi\ncall PMPI_Barrier(MPI_COMM_WORLD)\nend\n")
    assert "ierror" in weft.run("mpifort", "-fsyntax-only", "wrong.f90", cwd=tmp_path).stderr


def test_the_compiler_can_be_chosen(weft):
    shown = weft.run("mpifort", "-show", env={"WEFT_FC": "flang -O1"}).stdout.split()
    assert shown[:2] + shown[-2:] == ["flang", "-O1", "-lweft_fortran", "-lmpi_abi"]
    assert "must name a compiler" in weft.run("mpifort", "a.f", env={"WEFT_FC": "mpif90"}).stderr


def test_every_c_call_has_its_fortran_names(weft):
    calls = {name[4:].lower() for name in symbols(weft, "lib/libmpi_abi.so.1")
             if name.startswith("MPI_") and not C_ONLY.match(name[4:])}
    declared = re.findall(r"^ {4}(?:subroutine|function) (MPI_\w+)\(",
                          (weft.build / "lib/weft/fortran/standard.F90").read_text(), re.M)
    names = {f"mpi_{call}_" for call in calls if not call.endswith("_c")}
    names |= {f"{name.lower()}_" for name in declared if "_function" not in name}
    assert len(names) > 900
    for library in ("lib/libweft_fortran.so.1", "lib/weft/mpich/libmpifort.so.12",
                    "lib/weft/openmpi/libmpi_mpifh.so.40"):
        assert {prefix + name for name in names for prefix in ("", "p")} - symbols(weft, library) == set()


@needs_mpich
def test_a_program_linked_with_mpich_cxx_library_loads(weft, tmp_path):
    program = compile_with(weft, shutil.which("mpicxx.mpich"), tmp_path, "-Wl,--no-as-needed", "-xc",
                           SOURCES.parent / "programs/launched.c")
    assert "libmpichcxx" in weft.run("/usr/bin/ldd", program).stdout
    assert output_of(weft, 1, program)[0] == "0/1"


@pytest.mark.parametrize("binding", ["INCLUDE", "MODULE", "F08"])
def test_recovery_from_a_death(weft, tmp_path, binding):
    program = compile_with(weft, "mpifort", tmp_path, f"-D{binding}", SOURCES / "recovery.F90")
    done = weft.mpiexec("--with-ft", "ulfm", "-n", 3, program)
    assert (done.returncode, done.stdout.split()) == (0, ["2", "2"]), done.stderr
