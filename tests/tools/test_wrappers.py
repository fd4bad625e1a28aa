"""mpicc, mpicxx and `weft info`."""
import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

HELLO = (Path(__file__).parent / "programs/version.c").read_text()


def move_to(weft, prefix):
    for part in ("bin/mpicc", "bin/mpicxx", "bin/mpiexec", "include/mpi.h", "lib/libmpi_abi.so", "lib/libmpi_abi.so.1"):
        (prefix / part).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(weft.build / part, prefix / part, follow_symlinks=False)
    return prefix


def assert_runs_on(weft, program, prefix):
    assert weft.run(program).stdout.startswith("Weft ")
    assert f"{prefix}/lib/libmpi_abi.so.1" in weft.run("/usr/bin/ldd", program).stdout


@pytest.mark.parametrize("wrapper, source", [("mpicc", "hello.c"), ("mpicxx", "hello.cpp")])
def test_a_moved_prefix_with_an_awkward_name_works(weft, tmp_path, wrapper, source):
    prefix = move_to(weft, tmp_path / "my \"mpi\", `new`")
    (tmp_path / source).write_text(HELLO)
    assert weft.run(prefix / "bin" / wrapper, "-c", source, cwd=tmp_path).stderr == ""
    assert weft.run(prefix / "bin" / wrapper, "hello.o", "-o", "a b", cwd=tmp_path).stderr == ""
    assert_runs_on(weft, tmp_path / "a b", prefix)

    shown = weft.run(prefix / "bin" / wrapper, "-show", "hello.o", "-o", "$shown").stdout
    subprocess.run(shown, shell=True, cwd=tmp_path, check=True, timeout=60)
    assert_runs_on(weft, tmp_path / "$shown", prefix)


SONAMES = {"standard": "libmpi_abi.so.1", "mpich": "libmpi.so.12", "openmpi": "libmpi.so.40"}
LIBRARY = """#include <mpi.h>
int count_ranks(void) { int size = 0; MPI_Comm_size(MPI_COMM_WORLD, &size); return size; }"""
CALLER = """#include <mpi.h>
int count_ranks(void);
int main(int count, char** words) { MPI_Init(&count, &words); count = count > 1 ? 0 : count_ranks() - 2;
                                    MPI_Finalize(); return count; }"""


def build_with_library(weft, folder, program_abi, library_abi):
    for name, source, flags in [("libsite.so", LIBRARY, ["-shared", "-fPIC", f"--abi={library_abi}"]),
                                ("program", CALLER, [f"--abi={program_abi}", folder / "libsite.so"])]:
        done = weft.run("mpicc", "-xc", "-", "-xnone", *flags, "-o", folder / name, input=source)
        assert done.returncode == 0, done.stderr
    return folder / "program"


@pytest.mark.parametrize("abi", ["mpich", "openmpi"])
def test_a_program_is_built_for_the_abi_of_its_libraries(weft, unsanitized, tmp_path, abi):
    program = build_with_library(weft, tmp_path, abi, abi)
    assert f"{weft.build}/lib/weft/{abi}/{SONAMES[abi]}" in weft.run("/usr/bin/ldd", program).stdout
    done = weft.mpiexec("-n", 2, program)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("own, other", [("standard", "mpich"), ("standard", "openmpi"), ("openmpi", "mpich")])
def test_a_mix_of_abis_is_named_with_its_cure(weft, unsanitized, tmp_path, own, other):
    program = build_with_library(weft, tmp_path, own, other)
    words = [str(program), "libsite.so", SONAMES[own], SONAMES[other], f"--abi={other}"]
    unused, used = weft.mpiexec("-n", 2, program, "unused"), weft.mpiexec("-n", 2, program)
    assert unused.returncode == 0 and all(word in unused.stderr for word in words)
    assert unused.stderr.count("--abi=") == 1
    assert used.returncode != 0 and "--abi=" in used.stderr.partition("MPI_Comm_size")[2]


@pytest.mark.parametrize("linked", ["libsite.so", "site.o"])
def test_code_for_mpich_that_names_no_mpi_library_is_recognised(weft, unsanitized, tmp_path, linked):
    (tmp_path / "libmpi.so.12").touch()
    weft.run("mpicc", "--abi=mpich", "-xc", "-", "-fPIC", "-c", "-o", tmp_path / "site.o", input=LIBRARY)
    weft.run(shutil.which("cc"), "-shared", "site.o", "-o", "libsite.so", cwd=tmp_path)
    weft.run("mpicc", "-xc", "-", "-xnone", tmp_path / linked, "-o", tmp_path / "program", input=CALLER)
    done = weft.mpiexec(tmp_path / "program")
    assert done.returncode != 0 and "--abi=mpich" in done.stderr.partition("MPI_Comm_size")[2]
    assert ("libsite.so for MPICH's ABI" in done.stderr.partition("MPI_Comm_size")[0]) == linked.endswith(".so")


@pytest.mark.parametrize("abi", ["mpich", "openmpi"])
def test_build_systems_can_ask_for_an_abi(weft, unsanitized, tmp_path, abi):
    shown = weft.run("mpicc", f"--abi={abi}", "-show").stdout
    assert f"include/weft/{abi}" in shown and weft.run("mpicc", "-show", env={"WEFT_ABI": abi}).stdout == shown
    assert "must be standard, mpich or openmpi" in weft.run("mpicc", "--abi=intel", "-show").stderr

    (tmp_path / "hello.c").write_text(HELLO)
    (tmp_path / "CMakeLists.txt").write_text("cmake_minimum_required(VERSION 3.20)\nproject(hello C)\n"
                                             "find_package(MPI REQUIRED)\nadd_executable(hello hello.c)\n"
                                             "target_link_libraries(hello MPI::MPI_C)\n")
    script = f"""cmake -B out -G Ninja -DMPI_HOME='{weft.build}' -DMPI_COMPILER_FLAGS=--abi={abi} && cmake --build out
        cc hello.c $(pkg-config --cflags --libs weft-{abi})"""
    done = weft.run("/bin/sh", "-ec", script, cwd=tmp_path, timeout=120,
                    env={"PKG_CONFIG_PATH": str(weft.build / "lib/pkgconfig")})
    assert done.returncode == 0, done.stdout + done.stderr
    for program in ["out/hello", "a.out"]:
        assert weft.run(tmp_path / program).stdout.startswith("Weft ")
        assert SONAMES[abi] in weft.run("/usr/bin/ldd", tmp_path / program).stdout


def test_cmake_finds_weft(weft, tmp_path):
    prefix = move_to(weft, tmp_path / "my mpi")
    (tmp_path / "hello.c").write_text(HELLO)
    (tmp_path / "CMakeLists.txt").write_text("""
cmake_minimum_required(VERSION 3.20)
project(hello C)
find_package(MPI 5.0 REQUIRED)
add_executable(hello hello.c)
target_link_libraries(hello MPI::MPI_C)
""")
    # A sanitized library needs the compiler and the flags that built it.
    compiler, *flags = shlex.split(weft.run("mpicc", "-show").stdout)
    environment = {"CC": compiler, "CFLAGS": " ".join(flag for flag in flags if flag.startswith("-fsanitize"))}
    for arguments in (["-B", "out", "-G", "Ninja", f"-DMPI_HOME={prefix}"], ["--build", "out"]):
        done = weft.run(shutil.which("cmake"), *arguments, cwd=tmp_path, env=environment, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
    assert_runs_on(weft, tmp_path / "out/hello", prefix)


def test_queries_of_build_systems(weft):
    def words(*arguments):
        return shlex.split(weft.run("mpicc", *arguments).stdout)

    assert words("--showme:compile")[-1] == f"-I{weft.build}/include"
    assert words("-showme:link")[-3:] == [f"-L{weft.build}/lib", f"-Wl,-rpath,{weft.build}/lib", "-lmpi_abi"]
    assert words("--showme:version") == weft.run("weft", "--version").stdout.split()
    assert "-lmpi_abi" in words("-link-info")
    assert "-lmpi_abi" not in words("-compile-info") + words("-show", "-c", "a.c")
    assert weft.run("mpicc", "-v").returncode == 0
    assert "has no option" in weft.run("mpicc", "-showme:nothing").stderr


def test_the_compiler_can_be_chosen(weft):
    assert weft.run("mpicc", "a.c", env={"WEFT_CC": "echo first"}).stdout.startswith("first -")
    assert weft.run("mpicxx", "-show", env={"WEFT_CXX": "other++"}).stdout.startswith("other++ ")
    assert weft.run("mpicc", "-cc=third", "-show", env={"WEFT_CC": "second"}).stdout.startswith("third ")
    missing = weft.run("mpicc", "a.c", env={"WEFT_CC": "no-such-compiler"})
    assert missing.returncode == 127 and "no-such-compiler" in missing.stderr and "WEFT_CC" in missing.stderr
    assert "must name a compiler" in weft.run("mpicc", "a.c", env={"WEFT_CC": str(weft.bin / "mpicc")}).stderr


def test_info_shows_the_same_settings_in_each_form(weft):
    chosen = {"WEFT_CC": 'my "cc" | \\'}
    rows = json.loads(weft.run("weft", "info", "--json", env=chosen).stdout)["settings"]
    settings = {row["name"]: row for row in rows}
    assert (settings["WEFT_CC"]["value"], settings["WEFT_CC"]["default"]) == (chosen["WEFT_CC"], "cc")
    text, page = weft.run("weft", "info").stdout, weft.run("weft", "info", "--markdown").stdout
    assert text.startswith("Weft ") and "WEFT_TRANSPORTS" in settings
    assert all(f"\n{name}=" in text and f"| `{name}` |" in page for name in settings)


def test_the_page_of_settings_is_current(weft):
    assert weft.run("weft", "info", "--markdown").stdout == (weft.root / "docs/settings.md").read_text()


def test_info_judges_the_environment(weft):
    bad = weft.run("weft", "info", env={"WEFT_REPORT": "perhaps", "WEFT_TRANSPORT": "tcp"})
    assert bad.returncode == 1 and "perhaps" in bad.stderr and "did you mean WEFT_TRANSPORTS" in bad.stderr
    assert weft.run("weft", "nonsense").returncode == 2
