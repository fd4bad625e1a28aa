"""Which MPI library a program gets under mpiexec, and that choosing it disturbs no other program."""
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from jobs import introductions, lines
from slurm_cluster import installed
from test_launchers import PEERS, run_on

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


@pytest.fixture(scope="module")
def open_mpi_flags():
    prefix = PEERS / "openmpi"
    installed(prefix / "bin/mpirun")
    return [f"-I{prefix}/include", f"-L{prefix}/lib", "-Wl,--no-as-needed", "-lmpi",
            f"-Wl,-z,now,--disable-new-dtags,-rpath,{prefix}/lib"]


@pytest.fixture(scope="module")
def for_open_mpi(weft, source, open_mpi_flags):
    return compile_c(weft.scratch, "for_open_mpi", source, *open_mpi_flags)


def test_a_binary_built_for_open_mpi_runs_on_weft(weft, source, open_mpi_flags, for_open_mpi):
    fixed = compile_c(weft.scratch, "fixed_address", source, "-no-pie", "-fno-pie", *open_mpi_flags[:-1])
    for wrapper in WRAPPERS:
        done = weft.mpiexec("-n", 1, *wrapper, for_open_mpi, "library", ":", "-n", 1, *wrapper, fixed, "library")
        assert lines(done) == ["Weft 2"] * 2 and done.stderr == "", wrapper


def test_one_job_may_have_ranks_of_every_abi(weft, with_rpath, for_open_mpi):
    done = weft.mpiexec("-n", 1, weft.program("launched"), ":", "-n", 1, with_rpath,
                        ":", "-n", 1, for_open_mpi)
    assert lines(done) == introductions([socket.gethostname()] * 3, apps=[0, 1, 2])


def test_python_may_load_open_mpi_later_under_any_name(weft, open_mpi_flags, tmp_path):
    module = compile_c(tmp_path, "module.so", "int module;", "-shared", *open_mpi_flags)
    script = """import ctypes, sys
version = ctypes.create_string_buffer(256)
[ctypes.CDLL(name) for name in sys.argv[1:]][-1].MPI_Get_library_version(version, ctypes.byref(ctypes.c_int()))
print(version.value[:4].decode(), b"Open MPI ABI" in version.value)"""
    unversioned = PEERS / "openmpi/lib/libmpi.so"
    for libraries in [["libmpi.so.40"], [module], [module, "libmpi.so"], [unversioned], [unversioned.resolve()]]:
        assert lines(weft.mpiexec(sys.executable, "-c", script, *libraries)) == ["Weft True"], libraries


@pytest.mark.parametrize("way", [["--keep-library"], ["env", "LD_PRELOAD=libm.so.6"]])
def test_a_binary_that_stays_on_open_mpi_never_runs_as_jobs_of_one(weft, for_open_mpi, way):
    done = weft.mpiexec("-n", 2, *way, for_open_mpi)
    assert done.returncode != 0 and not done.stdout
    assert "Open MPI's own library" in done.stderr and "LD_PRELOAD" in done.stderr


def test_weft_exec_serves_every_abi_under_srun(weft, with_rpath, for_open_mpi, slurm):
    settings = slurm.env | {"OMPI_MCA_btl": "self,tcp", "I_MPI_DEBUG": "5"}
    for plugin, program in [("pmi2", for_open_mpi), ("pmix", for_open_mpi), ("pmix", with_rpath),
                            ("pmi2", weft.program("launched"))]:
        done = run_on(weft, slurm[0], "env", "-u", "WEFT_TRANSPORTS", "srun", f"--mpi={plugin}", "-N", 1, "-n", 2,
                      weft.bin / "weft", "exec", program, env=settings)
        assert [line.split()[0] for line in lines(done)] == ["0/2", "1/2"], (plugin, program)
        assert "tcp" in done.stderr and "shm" not in done.stderr and done.stderr.count("I_MPI_DEBUG") == 1


def test_weft_exec_passes_arguments_on_and_names_what_it_cannot_run(weft):
    assert weft.run("weft", "exec", "echo", "--help", "-n", "--", "a b", "status").stdout == "--help -n -- a b status\n"
    missing = weft.run("weft", "exec", "no-such-program")
    assert missing.returncode == 127 and "no-such-program" in missing.stderr
    assert "needs a program" in weft.run("weft", "exec").stderr
