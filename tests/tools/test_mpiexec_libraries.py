"""Which MPI library a program gets under mpiexec, and that choosing it disturbs no other program."""
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jobs import lines
from slurm_cluster import installed
from test_launchers import PEERS

pytestmark = pytest.mark.usefixtures("unsanitized")
SCRIPT = ["sh", "-c", '"$@"; exit $?', "sh"]
PYTHON = [sys.executable, "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"]
WRAPPERS = [[], ["env"], SCRIPT, PYTHON]


def compile_c(folder, name, source, *flags):
    subprocess.run(["cc", "-xc", "-", "-xnone", "-o", folder / name, *flags], input=source, text=True, check=True,
                   timeout=60)
    return folder / name


@pytest.fixture(scope="module")
def mpich_flags():
    installed("mpicc.mpich")
    library = Path(subprocess.check_output(["cc", "-print-file-name=libmpich.so"], text=True).strip()).resolve()
    include = subprocess.check_output(["pkg-config", "--cflags-only-I", "mpich"], text=True).split()
    return [*include, "-Wl,--no-as-needed", library, f"-Wl,-z,now,--disable-new-dtags,-rpath,{library.parent}"]


@pytest.fixture(scope="module")
def source(weft):
    return (weft.root / "tests/tools/programs/launched.c").read_text()


@pytest.fixture(scope="module")
def with_rpath(weft, source, mpich_flags):
    return compile_c(weft.scratch, "with_rpath", source, *mpich_flags)


def test_a_binary_built_for_mpich_runs_on_weft(weft, source, mpich_flags, with_rpath):
    without_rpath = compile_c(weft.scratch, "without_rpath", source, *mpich_flags[:-1])
    for wrapper in WRAPPERS:
        done = weft.mpiexec(*wrapper, with_rpath, "library", ":", *wrapper, without_rpath, "library")
        assert lines(done) == ["Weft 2"] * 2 and done.stderr == "", wrapper


def test_weft_may_lie_in_a_folder_with_a_space(weft, with_rpath, tmp_path):
    moved = tmp_path / "with space"
    for folder in ["bin", "lib"]:
        shutil.copytree(weft.build / folder, moved / folder, symlinks=True)
    done = weft.run(moved / "bin/mpiexec", "-n", 2, with_rpath, "library")
    assert lines(done) == ["Weft 2"] * 2 and done.stderr == ""


def test_a_binary_may_keep_its_own_library(weft, with_rpath):
    done = weft.mpiexec("--keep-library", "-n", 2, with_rpath, "library", env={"UCX_TLS": "self,sm"})
    assert lines(done) == ["MPIC 2"] * 2 and "weft:" not in done.stderr


def test_a_script_that_replaces_the_preload_is_reported(weft, with_rpath):
    done = weft.mpiexec("-n", 2, "env", "LD_PRELOAD=libm.so.6", with_rpath, "library", env={"UCX_TLS": "self,sm"})
    assert lines(done) == ["MPIC 2"] * 2
    assert done.stderr.count("runs on its own MPI library") == 1 and "LD_PRELOAD" in done.stderr


def test_a_profiling_library_stays_in_front_and_children_get_no_mpi(weft, source, mpich_flags, tmp_path):
    tool = compile_c(tmp_path, "libtool.so", """
        #include <stdio.h>
        #include <stdlib.h>
        int PMPI_Finalize(void);
        __attribute__((constructor)) static void start(void) { puts("started"); }
        int MPI_Finalize(void) { return system("grep -c libmpi /proc/self/maps"), PMPI_Finalize(); }
        """, "-shared", "-fPIC")
    program = compile_c(tmp_path, "profiled", source, tool, *mpich_flags)
    assert lines(weft.mpiexec(program, "library")) == ["0", "Weft 1", "started"]


def test_python_may_load_mpich_later(weft, mpich_flags, tmp_path):
    compile_c(tmp_path, "libsolver.so", "int solve;", "-shared", *mpich_flags)
    module = compile_c(tmp_path, "module.so", "int module;", "-shared", "-Wl,--no-as-needed,-rpath,$ORIGIN",
                       f"-L{tmp_path}", "-lsolver")
    script = """import ctypes, sys
assert "libmpi" not in open("/proc/self/maps").read()
version = ctypes.create_string_buffer(8192)
ctypes.CDLL(sys.argv[1]).MPI_Get_library_version(version, ctypes.byref(ctypes.c_int()))
print(version.value[:4].decode())"""
    for library in ["libmpi.so.12", "/elsewhere/libmpich.so.12", module]:
        assert lines(weft.mpiexec(sys.executable, "-c", script, library)) == ["Weft"], library


def test_dlopen_still_searches_its_callers_runpath(weft, tmp_path):
    compile_c(tmp_path, "libplugin.so", "int plugin;", "-shared")
    host = compile_c(tmp_path, "host",
                     '#include <dlfcn.h>\nint main(void) { return !dlopen("libplugin.so", RTLD_NOW); }',
                     "-ldl", "-Wl,--enable-new-dtags,-rpath,$ORIGIN")
    assert weft.mpiexec(host).returncode == 0


@pytest.mark.parametrize("flag", ["-fsanitize=address", "-fsanitize=leak", "-fsanitize=thread", "-l:libjemalloc.so.2"])
def test_programs_with_their_own_allocator_run(weft, source, mpich_flags, flag, tmp_path):
    if "jemalloc" in flag and "jemalloc" not in subprocess.check_output(["/sbin/ldconfig", "-p"], text=True):
        pytest.skip("jemalloc is not installed")
    program = compile_c(tmp_path, "program", source, "-Wl,--no-as-needed", flag, *mpich_flags)
    # GCC 12's sanitizers fail at random under the widest address randomisation of newer kernels.
    fixed = ["setarch", "--addr-no-randomize"]
    done = weft.mpiexec(*fixed, program, "library", ":", *fixed, *PYTHON, program, "library")
    assert lines(done) == ["Weft 2"] * 2 and done.stderr == ""


def test_valgrind_finds_nothing_and_keeps_watching(weft, mpich_flags, tmp_path):
    valgrind = [installed("valgrind"), "-q", "--error-exitcode=9"]
    done = weft.mpiexec(*valgrind, "/bin/true")
    assert (done.returncode, done.stderr) == (0, "")
    program = compile_c(tmp_path, "overrun", """
        #include <mpi.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {
          char version[MPI_MAX_LIBRARY_VERSION_STRING];
          MPI_Get_library_version(version, malloc(2));
          printf("%.4s\\n", version);
        }""", "-w", *mpich_flags)
    done = weft.mpiexec(*valgrind, "--read-inline-info=no", program)
    assert (done.returncode, done.stdout) == (9, "Weft\n") and "Invalid write of size 4" in done.stderr


def test_a_binary_built_for_open_mpi_never_runs_as_jobs_of_one(weft, source, tmp_path):
    prefix = PEERS / "openmpi"
    installed(prefix / "bin/mpirun")
    program = compile_c(tmp_path, "program", source, f"-I{prefix}/include", f"-L{prefix}/lib", "-lmpi",
                        f"-Wl,-rpath,{prefix}/lib")
    for wrapper in [[], ["env"], ["sh", "-c", '"$0"; true'], PYTHON]:
        done = weft.mpiexec("-n", 2, *wrapper, program)
        assert done.returncode != 0 and not done.stdout, wrapper
        assert "linked against Open MPI" in done.stderr and "Rebuild" in done.stderr, wrapper
