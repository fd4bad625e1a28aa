"""Reports lead to the user's own code. The jobs mostly sleep, so they run together."""
import json
import os
import re
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

from jobs import pids_by_rank, process_fields, running, wait_until
from slurm_cluster import installed
from verdicts import check_report

HERE = Path(__file__).resolve().parent
HANG = HERE / "programs/hang.py"
MPI4PY = Path(os.environ.get("MPI_PEERS", Path.home() / ".cache/mpi-peers")) / "fenicsx/bin/python"
PYENV = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
PYTHONS = [Path(sys.executable), *PYENV.glob("versions/3*/bin/python")]


def line_of(source, words):
    """A pattern for the one line that holds `words`."""
    number, = [at + 1 for at, line in enumerate((HERE / source).read_text().splitlines()) if words in line]
    return rf"{re.escape(Path(source).name)}:{number}\b"


def check_jobs(weft, jobs):
    """Takes pairs of mpiexec's arguments and the patterns that its report must hold."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        outcomes = pool.map(lambda job: weft.mpiexec("--timeout", 50, *job[0]), jobs)
    for (_, patterns), done in zip(jobs, outcomes):
        check_report(done.returncode, done.stderr[done.stderr.find("weft: "):], *patterns)


def compiled(weft, compiler, source, folder, *flags):
    done = weft.run(compiler, "-g", *flags, HERE / source, "-o", "program", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "program"


def test_cpp_fortran_and_what_is_left_undone(weft, tmp_path_factory):
    wrapped = compiled(weft, "mpicxx", "programs/wrapped.cpp", tmp_path_factory.mktemp("cpp"), "-O2", "-std=c++17")
    unfinished, sends = weft.program("unfinished"), line_of("programs/unfinished.c", "/* sends */")
    jobs = [
        (["-n", 3, wrapped, "hang"],
         [r"rank 0 +MPI_Recv .* wrapped\.cpp:201 \(heat::Grid::exchange\)",
          r"ranks 0-2 +wrapped\.cpp:\d+ \(main\)\n +rank 0 +wrapped\.cpp:201 .*\n +communicator\.hpp:103 .*receive\)\n"
          r" +ranks 1-2 +wrapped\.cpp:202"]),
        (["-n", 2, wrapped, "fail"],
         ["count is -2000000000.* probably overflowed",
          r"\n  at communicator\.hpp:103 .*\n  from wrapped\.cpp:201 .*\n  from wrapped\.cpp:\d+ \(main\)\n$"]),
        (["-n", 2, unfinished, "partition"], ["deadlock", "Rank 0 holds .* partition 1 was never marked"]),
        (["-n", 2, unfinished, "exited"], ["deadlock: rank 1 waits for a rank that has exited", "rank 0 +exited"]),
        (["-n", 2, unfinished, "send"], ["deadlock", f"Rank 1 holds a request for a send .* started at {sends}"]),
        (["-n", 2, unfinished, "freed_send"], [f"its buffer has been freed\n  at {sends}"]),
    ]
    if (weft.build / "lib/libweft_fortran.so.1").exists():
        halo = compiled(weft, "mpifort", "fortran/halo.f90", tmp_path_factory.mktemp("fortran"))
        jobs.append((["-n", 2, halo], [r"rank 1 +MPI_Recv .* halo\.f90:7 \(halo::exchange\)",
                                       r"first:\n +ranks 0-1 +halo\.f90:16 \(heat\)\n +halo\.f90:7 "]))
    check_jobs(weft, jobs)


def test_python(weft, unsanitized):
    starts, iterates, probes, receives = (line_of(HANG, f"# {word}")
                                          for word in ("starts", "iterates", "probes", "receives"))
    stack = rf"first:\n +ranks 0-1 +{starts} \(<module>\)\n +{iterates} \(with_ctypes\)\n +{probes} \(données\)\n"
    pythons = PYTHONS + [MPI4PY] * MPI4PY.exists()
    jobs = [(["-n", 2, python, HANG, weft.build / "lib/libmpi_abi.so.1"], [f"rank 1 +MPI_Probe .* {probes}", stack])
            for python in pythons]
    if MPI4PY.exists() and (weft.build / "lib/weft/mpich").exists():
        with_blas = ["-n", 2, "-bind-to", "none", "env", "OPENBLAS_NUM_THREADS=2", MPI4PY, HANG]
        jobs += [([*with_blas, "exchange"], ["deadlock", f"rank 1 +MPI_Mprobe .* {receives}"]),
                 ([*with_blas, "raises"], [f"rank 0 +MPI_Mprobe .* {receives}", "MPI_Finalize +at Python's exit"])]
    check_jobs(weft, jobs)


def test_a_crash_gives_its_address_and_stack(weft, unsanitized):
    def at(words):
        return line_of("programs/crashes.c", words)

    crashes = {
        "store": ["address 0x8 is not mapped", rf"at {at('void store')} \(store\)\n  from {at('store();')} \(main\)\n"],
        "call": ["address 0x0 is not mapped", rf"at {at('callback();')} \(main\)\n"],
        "buffer": [rf"at MPI_Send \(libmpi_abi\S+\)\n  from {at('MPI_Send')}"],
        "overflow": ["beyond the end of the stack", r"\(descend\), repeatedly"],
        "abort": [r"\(Aborted.*\n  at abort \(libc\S+\)\n  from crashes\.c"],
    }
    check_jobs(weft, [(["-n", 2, weft.program("crashes"), case], patterns) for case, patterns in crashes.items()])
    done = weft.run(weft.program("crashes"), "all")
    assert done.returncode == -signal.SIGBUS and re.search(f"from {at('SIGBUS')}", done.stderr)


def test_a_library_of_the_users_may_be_named_like_mpis(weft, unsanitized, tmp_path):
    library = compiled(weft, "mpicc", "programs/crashes.c", tmp_path, "-shared", "-fPIC")
    library.rename(tmp_path / "libmpi_heat.so")
    assert weft.run("mpicc", "-L.", "-lmpi_heat", f"-Wl,-rpath,{tmp_path}", "-o", "heat", cwd=tmp_path).returncode == 0
    check_jobs(weft, [(["-n", 2, tmp_path / "heat", "store"], [r"at crashes\.c:\d+ \(store\)\n  from crashes\.c"])])


def test_all_ranks_fail_and_debug_information_is_slow_to_read(weft, unsanitized, tmp_path):
    for folder in ("bin", "lib"):
        (tmp_path / folder).mkdir()
    library = shutil.copy(weft.build / "lib/libmpi_abi.so.1", tmp_path / "lib")
    (tmp_path / "bin/weft").write_text(f'#!/bin/sh\n/bin/sleep 4\nexec "{weft.bin}/weft" "$@"\n')
    (tmp_path / "bin/weft").chmod(0o755)
    check_jobs(weft, [(["-n", 3, "env", f"LD_PRELOAD={library}", weft.program("unfinished"), "all_fail"],
                       [f"at {line_of('programs/unfinished.c', '/* fails */')}"])])


def test_a_rank_behind_a_wrapper_lets_its_agent_trace_it(weft, unsanitized):
    done = weft.mpiexec("--timeout", 50, "-n", 2, "sh", "-c", '"$0"; echo agent $PPID',
                        weft.program("ptracer", "-rdynamic"))
    agent, = set(re.findall(r"agent (\d+)", done.stdout))
    assert re.findall(r"ptracer (\d+)", done.stdout) == [agent] * 2, done.stdout


def test_finalize_warns_once(weft):
    unfinished = weft.program("unfinished")

    def warning(case):
        done = weft.mpiexec("--timeout", 50, "-n", 4, unfinished, case)
        assert done.returncode == 0 and done.stderr.count("weft: ") == bool(done.stderr), done.stderr
        return done.stderr

    assert warning("nothing") == warning("sent_and_exited") == ""
    assert "Ranks 1-3 each hold a message from rank 0 with tag 5 (4 bytes) on MPI_COMM_WORLD" in warning("messages")
    assert re.search("Ranks 0-3 each hold a request for a message from any rank, tag 6.* never completed, started at "
                     + line_of("programs/unfinished.c", "/* posts */"), warning("receives"))

    with running(weft.bin / "mpiexec", "--timeout", 50, "-n", 2, unfinished, "freed_receive", stdin=PIPE) as job:
        assert job.stdout.readline() == "finalizes\n"
        wait_until(lambda: "MPI_Finalize" in weft.run("weft", "status", job.pid).stdout)
        assert "Rank 1 holds a request" in job.communicate("\n", 50)[1] and job.returncode == 0


WAITING, COMPUTING = r"stuck\.c:\d+ \(held_up\)", r"rank 2 +stuck\.c:\d+ \(held_up\)\n +stuck\.c:\d+ \(await_file\)"


def held_up(weft, tmp_path, *launcher):
    return running(*launcher, "-n", 4, weft.program("stuck"), "held_up", tmp_path / "go")


def await_barrier(weft, pid):
    wait_until(lambda: re.search("ranks 0-1,3 .* missing rank 2", weft.run("weft", "status", pid).stdout), 40)


def test_stacks_of_a_live_job_and_at_sigterm(weft, tmp_path):
    with held_up(weft, tmp_path, weft.bin / "mpiexec", "--timeout", 60) as job:
        pids = pids_by_rank(job, 4)
        await_barrier(weft, job.pid)
        # Without the permission, it is the job's agent that reads the stacks.
        for wrapper in ["/usr/bin/env", weft.program("no_ptrace")]:
            text = weft.run(wrapper, weft.bin / "weft", "status", job.pid, "--stacks").stdout
            assert re.search(rf"ranks 0-3 +stuck\.c:\d+ \(main\)\n +ranks 0-1,3 +{WAITING}\n +{COMPUTING}", text), text
        status, = json.loads(weft.run("weft", "status", job.pid, "--stacks", "--json").stdout)["jobs"]
        stacks = {stack["count"]: stack for stack in status["stacks"]}
        assert stacks[3]["ranks"] == [[0, 1], [3, 3]] and re.fullmatch(WAITING, stacks[3]["frames"][0])
        assert process_fields(pids[2])[0] in "RS"

        job.terminate()
        errors = job.stderr.read()
        assert re.search(f"(?s)received SIGTERM.*where the ranks were.*missing rank 2.*{COMPUTING}", errors), errors


def test_a_time_out_says_where_the_ranks_of_all_hosts_were(weft, make_cluster, tmp_path):
    cluster = make_cluster(2)
    done = weft.run("/usr/bin/env", *cluster[0].enter, weft.bin / "mpiexec", "--timeout", 3, "-hosts",
                    "node1:2,node2:2", weft.program("stuck"), "held_up", tmp_path / "go",
                    env={"WEFT_TRANSPORTS": "shm,tcp", "WEFT_IFACES": "eth0", "WEFT_SSH": str(cluster.ssh)})
    assert done.returncode == 124 and re.search(f"(?s)timed out.*ranks 0-1,3 .*MPI_Barrier.*{COMPUTING}", done.stderr)


def test_a_debugger_finds_the_ranks_before_they_pass_init(weft, unsanitized, tmp_path):
    (tmp_path / "go").touch()
    commands = ["starti", "set language c", "set var MPIR_being_debugged = 1", "break MPIR_Breakpoint", "continue",
                "set language c", r'printf "table %d %d\n", MPIR_debug_state, MPIR_proctable_size',
                r'printf "last %s %d\n", MPIR_proctable[2].executable_name, MPIR_proctable[2].pid', "continue"]
    stuck = weft.program("stuck")
    done = weft.run(installed("gdb"), "-nx", "-batch", *(word for command in commands for word in ("-ex", command)),
                    "--args", weft.bin / "mpiexec", "--timeout", 50, "-n", 3, stuck, "held_up", tmp_path / "go")
    pattern = rf"(?sm)table 1 3\nlast {re.escape(str(stuck))} (\d+)\n.*^2 \1$.*exited normally"
    assert re.search(pattern, done.stdout), done.stdout + done.stderr


def test_valgrind_finds_nothing_in_a_correct_program(weft, unsanitized):
    done = weft.mpiexec("-n", 2, installed("valgrind"), "-q", "--error-exitcode=9", "--read-inline-info=no",
                        weft.program("reads_all"), env={"WEFT_NODE_POLICY": "generic"}, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
