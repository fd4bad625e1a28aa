"""mpiexec --check reports each kind of fault with its lines, and is silent on correct programs."""
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

import pytest

from jobs import running, wait_until

HERE = Path(__file__).resolve().parent
SOURCE = (HERE / "programs/misuse.c").read_text()

# The kind of each fault of misuse.c, and words of its report.
FAULTS = {
    "message_type": ("types", r"rank 1: MPI_Recv: .* for 8 MPI_FLOAT, but the MPI_Send of rank 0 .* 4 MPI_INT"),
    "buffered_struct": ("types", r"2 \{MPI_DOUBLE, MPI_INT\}, but the MPI_Bsend .* 2 \{MPI_INT, MPI_DOUBLE\}"),
    "persistent_sign": ("signs", r"MPI_Recv_init: .* MPI_Send_init of rank 0 .* 2 MPI_UNSIGNED"),
    "reduction_type": ("types", r"this rank gives 4 MPI_(INT|FLOAT), but the MPI_Allreduce of rank"),
    "nonblocking_block": ("types", r"rank 0: MPI_Igatherv: this rank expects 2 MPI_INT, .* rank 1 .* sends 1 MPI_INT"),
    "neighbor_type": ("types", r"MPI_Neighbor_alltoall: this rank expects 1 MPI_"),
    "other_root": ("collectives", r"the root is \d, but the MPI_Bcast of rank \d .* has root \d"),
    "changed_send": ("modified", r"MPI_Wait: buf of the MPI_Isend at .* was changed"),
    "changed_receive": ("modified", r"MPI_Irecv: buf was changed"),
    "overlapping_receives": ("overlap", r"buf overlaps memory that the MPI_Irecv at .* may still write"),
    "overlapping_blocks": ("overlap", r"two blocks of recvbuf overlap"),
    "overlapping_type": ("overlap", r"names byte 4 twice"),
    "short_static": ("memory", r"needs 260 bytes for 65 MPI_INT, but the variable ints ends after 256"),
    "static_type": ("variables", r"has MPI_DOUBLE where the variable ints has int"),
    "both_send_first": ("buffering", r"deadlock: ranks .* relies on buffering"),
    "synchronous_sends": (None, r"\A(?!.*buffering).*deadlock: ranks .* MPI_Ssend_c to rank 0"),
    "root_runs_ahead": (None, r"deadlock: ranks "),
    "target_type": ("types", r"origin_addr is 2 MPI_INT, but the target is 2 MPI_FLOAT"),
    "two_origins": ("conflicts", r"conflict at byte 12 of the window of rank 0"),
    "no_flush": ("conflicts", r"the MPI_Put at .* and this call conflict .* no flush"),
    "changed_fetch": ("modified", r"MPI_Win_unlock: origin_addr of the MPI_Get at .* was changed"),
    "false_no_put": ("assertions", r"rank 0: MPI_Win_fence: it asserts MPI_MODE_NOPUT, but the MPI_Put of rank 1"),
    "false_no_precede": ("assertions", r"asserts MPI_MODE_NOPRECEDE, but completes the MPI_Put"),
    "false_no_store": ("assertions", r"asserts MPI_MODE_NOSTORE, but the window was changed"),
    "lone_no_succeed": ("assertions", r"all ranks or none must assert MPI_MODE_NOSUCCEED"),
    "forgotten_request": ("requests", r"1 request never completed, from MPI_Irecv"),
    "leaked_objects": ("leaks", r"rank 1: MPI_Finalize: .* 1 communicator never freed, .* 1 group never freed"),
    "second_thread": ("threads", r"MPI_Barrier: this is not the thread that initialized MPI.* MPI_THREAD_FUNNELED"),
}
# Sanitizers replace malloc, move local variables, and report a race themselves.
UNSANITIZED_FAULTS = {
    "short_local": ("memory", r"needs 16 bytes for 4 MPI_INT, but the variable few ends after 12"),
    "short_block": ("memory", r"needs 800 bytes for 200 MPI_INT, but its block from malloc ends after 408"),
    "short_mapped_block": ("memory", r"needs 8388608 bytes .* its block from malloc ends after 4"),
    "freed_block": ("memory", r"buffer is memory that has been freed"),
    "local_type": ("variables", r"has MPI_FLOAT where the variable particle has int"),
    "freed_window": ("memory", r"given to the MPI_Win_create at .* has been freed"),
    "returned_window": ("memory", r"was a local variable of a function that has returned"),
    "two_threads_at_once": ("threads", r"another thread is in the MPI_.* MPI_THREAD_SERIALIZED"),
}
BETWEEN_RANKS = ["message_type", "buffered_struct", "reduction_type", "nonblocking_block", "two_origins",
                 "changed_fetch", "false_no_put", "leaked_objects"]


def marked_lines(case):
    start = SOURCE.index(f"static void {case}(void)")
    body = SOURCE[start:SOURCE.index("\n\n", start)].splitlines()
    return [number for number, line in enumerate(body, SOURCE.count("\n", 0, start) + 1) if "/* named */" in line]


def check_faults(run, cases):
    with ThreadPoolExecutor(4) as pool:
        for case, done in zip(cases, pool.map(run, cases)):
            kind, words = (FAULTS | UNSANITIZED_FAULTS)[case]
            assert done.returncode == 1 and re.search(words, done.stderr, re.S), (case, done.stderr)
            assert kind is None or f"(check: {kind})" in done.stderr, (case, done.stderr)
            for line in marked_lines(case):
                assert f"misuse.c:{line} " in done.stderr, (case, done.stderr)


def check_silent(done):
    assert (done.returncode, done.stderr) == (0, "")


def checked(weft, *command, ranks=3, env=None):
    return weft.mpiexec("--check", "--timeout", 50, "-n", ranks, *command, env=env)


@pytest.fixture
def misuse(weft):
    return weft.program("misuse")


def test_each_fault_is_reported_with_its_lines(weft, misuse):
    assert set(re.findall(r"CASE\((\w+)\);", SOURCE)) == set(FAULTS | UNSANITIZED_FAULTS)
    check_faults(lambda case: checked(weft, misuse, case), list(FAULTS))


def test_the_stack_and_the_heap_are_known(weft, misuse, unsanitized):
    check_faults(lambda case: checked(weft, misuse, case), list(UNSANITIZED_FAULTS))


@pytest.mark.parametrize("compiler, level, knows_locals", [
    ("gcc", "-O2", False), ("gcc", "-O2 -flto", False), ("gcc", "-O2 -fstack-reuse=none", True), ("clang", "-O0", True),
    ("clang", "-O2", False)])
def test_other_compilers_and_optimised_code(weft, unsanitized, tmp_path, compiler, level, knows_locals):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    for name in ("misuse", "unusual_use"):
        made = weft.run("mpicc", "-g", *level.split(), "-fno-optimize-sibling-calls", "-w",
                        HERE / f"programs/{name}.c", "-o", tmp_path / name, env={"WEFT_CC": compiler})
        assert made.returncode == 0, made.stderr
    for case in ["static_type"] + ["short_local", "local_type"] * knows_locals:
        assert re.search((FAULTS | UNSANITIZED_FAULTS)[case][1], checked(weft, tmp_path / "misuse", case).stderr)
    check_silent(checked(weft, tmp_path / "unusual_use"))


@pytest.mark.parametrize("env", [{}, {"WEFT_TRANSPORTS": "tcp", "WEFT_IFACES": "lo"},
                                 {"WEFT_CHECK_SKIP": "buffering"}])
def test_unusual_but_correct_use_is_silent(weft, env):
    done = checked(weft, weft.program("unusual_use"), env=env)
    check_silent(done)
    assert done.stdout == "done\n"


@pytest.mark.parametrize("program", ["p2p_modes", "p2p_threads", "coll_movement", "coll_neighborhoods",
                                     "comm_communicators", "comm_partitioned", "comm_processes", "comm_sessions",
                                     "io_nonblocking", "rma_contention"])
def test_wefts_own_mpi_tests_are_silent(weft, program):
    check_silent(checked(weft, weft.build / f"tests/bin/mpi_{program}"))


def test_a_kind_of_fault_can_be_skipped(weft, misuse):
    for case in ("both_send_first", "leaked_objects", "persistent_sign", "two_origins", "second_thread"):
        check_silent(checked(weft, misuse, case, env={"WEFT_CHECK_SKIP": FAULTS[case][0]}))
    others = {"WEFT_CHECK_SKIP": "buffering,signs"}
    check_faults(lambda case: checked(weft, misuse, case, env=others), ["message_type", "reduction_type"])
    refused = checked(weft, misuse, "message_type", env={"WEFT_CHECK_SKIP": "typos"})
    assert refused.returncode != 0 and "WEFT_CHECK_SKIP" in refused.stderr and "buffering" in refused.stderr


def test_the_variable_does_what_the_flag_does_and_nothing_is_checked_without_them(weft, misuse):
    check_faults(lambda case: weft.run(misuse, case, env={"WEFT_CHECK": "1"}), ["changed_send"])
    check_silent(weft.mpiexec("--timeout", 50, "-n", 2, misuse, "message_type"))


def test_the_mpich_abi(weft, unsanitized, tmp_path):
    folder = weft.build / "lib/weft/mpich"
    for name in ("misuse", "unusual_use"):
        made = weft.run(shutil.which("cc"), "-g", "-w", HERE / f"programs/{name}.c", "-o", tmp_path / name,
                        f"-I{weft.build}/generated/mpich", folder / "libmpi.so.12", f"-Wl,-rpath,{folder}")
        assert made.returncode == 0, made.stderr
    check_faults(lambda case: checked(weft, tmp_path / "misuse", case), [*BETWEEN_RANKS, "changed_send"])
    check_silent(checked(weft, tmp_path / "unusual_use"))


def test_the_open_mpi_abi(weft, unsanitized):
    misuse = weft.program("misuse", "--abi=openmpi")
    check_faults(lambda case: checked(weft, misuse, case), [*BETWEEN_RANKS, "changed_send"])
    check_silent(checked(weft, weft.program("unusual_use", "--abi=openmpi")))


def test_the_other_side_of_a_finding_is_the_users_line(weft):
    made = weft.run("mpicxx", "-g", "-O2", "-std=c++17", HERE / "programs/wrapped.cpp", "-o", weft.scratch / "wrapped")
    assert made.returncode == 0, made.stderr
    done = checked(weft, weft.scratch / "wrapped", "mistyped", ranks=2)
    assert re.search(r"the MPI_Send of rank 1 at wrapped\.cpp:\d+ \(main\) sends", done.stderr), done.stderr


def test_finalize_does_what_it_does_without_the_checker(weft):
    unfinished = weft.program("unfinished")
    done = checked(weft, unfinished, "busy_thread", ranks=2)
    assert done.returncode == 1 and re.search("(?s)deadlock.*rank 0 +MPI_Finalize", done.stderr), done.stderr

    with running(weft.bin / "mpiexec", "--check", "--timeout", 50, "-n", 2, "env", "WEFT_CHECK_SKIP=requests",
                 unfinished, "freed_receive", stdin=PIPE) as job:
        assert job.stdout.readline() == "finalizes\n"
        wait_until(lambda: "MPI_Finalize" in weft.run("weft", "status", job.pid).stdout)
        assert "Rank 1 holds a request" in job.communicate("\n", 50)[1] and job.returncode == 0


@pytest.mark.parametrize("abi", ["standard", "openmpi"])
def test_unusual_but_correct_fortran_is_silent(weft, unsanitized, tmp_path, abi):
    if not (weft.build / "include/mpi_f08.mod").exists():
        pytest.skip("needs gfortran")
    program = tmp_path / "unusual_use"
    made = weft.run("mpifort", f"--abi={abi}", "-g", "-O2", HERE / "fortran/unusual_use.f90", "-o", program)
    assert made.returncode == 0, made.stderr
    check_silent(checked(weft, program, ranks=2))
    check_silent(weft.mpiexec("--timeout", 50, "-n", 2, program))


@pytest.mark.parametrize("module", ["mpi", "mpi_f08"])
def test_fortran(weft, unsanitized, tmp_path, module):
    if not (weft.build / f"include/{module}.mod").exists():
        pytest.skip("needs gfortran")
    source, program = HERE / "fortran/misuse.F90", tmp_path / "misuse"
    made = weft.run("mpifort", "-g", f"-DMODULE={module}", source, "-o", program)
    assert made.returncode == 0, made.stderr
    check_silent(checked(weft, program, "none", ranks=2))
    for fault, words in [("type", "8 MPI_INTEGER, but the MPI_Send"), ("count", "the variable numbers ends after 32"),
                         ("variable", "MPI_DOUBLE_PRECISION where the variable reals has real(kind=4)")]:
        done = checked(weft, program, fault, ranks=2)
        assert done.returncode == 1 and words in done.stderr, done.stderr
        for number, line in enumerate(source.read_text().splitlines(), 1):
            assert not line.endswith(f"! {fault}") or f"misuse.F90:{number} " in done.stderr
    done = checked(weft, program, "nested", ranks=2)
    assert re.search(r"at misuse\.F90:\d+ \(\S*broadcast\)\n  from misuse\.F90", done.stderr)


def test_across_hosts(weft, misuse, make_cluster):
    cluster = make_cluster(3)

    def run(*command):
        return weft.run("/usr/bin/env", *cluster[0].enter, weft.bin / "mpiexec", "--check", "--timeout", 50, "-hosts",
                        ",".join(cluster.names), *command,
                        env={"WEFT_TRANSPORTS": "shm,tcp", "WEFT_IFACES": "eth0", "WEFT_SSH": str(cluster.ssh)})

    check_faults(lambda case: run(misuse, case), BETWEEN_RANKS)
    check_silent(run(weft.program("unusual_use")))


def test_in_the_simulator(weft, misuse, unsanitized):
    check_faults(lambda case: weft.sim("-n", 3, misuse, case, env={"WEFT_CHECK": "1"}), BETWEEN_RANKS)
    done = weft.sim("-n", 20, weft.program("unusual_use"), env={"WEFT_CHECK": "1"})
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr
