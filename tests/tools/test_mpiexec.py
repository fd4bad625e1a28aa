"""mpiexec on one machine."""
import os
import pty
import signal
import socket
import sys

import pytest

from jobs import introductions, is_running, lines, parent_of, pids_by_rank, process_fields, running, wait_until

HOST = socket.gethostname()
CPUS = sorted(os.sched_getaffinity(0))
SHOW_CPUS = ["sh", "-c", "echo $PMI_RANK $(grep Cpus_allowed_list /proc/self/status | cut -f2)"]


@pytest.fixture(scope="module")
def launched(weft):
    return weft.program("launched")


def test_a_program_without_a_launcher_is_a_job_of_one(weft, launched):
    assert lines(weft.run(launched)) == introductions([HOST])


def test_several_programs_make_one_job(weft, launched):
    done = weft.run("mpirun", "-np", 2, launched, ":", "-n", 3, launched)
    assert lines(done) == introductions([HOST] * 5, apps=[0, 0, 1, 1, 1])


@pytest.mark.parametrize("wrapper", [
    ["sh", "-c", '"$0"; true'],
    [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1], check=True)"],
])
def test_ranks_may_start_through_a_wrapper(weft, launched, wrapper):
    assert lines(weft.mpiexec("-n", 3, *wrapper, launched)) == introductions([HOST] * 3)


def test_a_wrapper_may_change_the_network_namespace(weft, launched, make_cluster):
    assert lines(weft.mpiexec("-n", 2, *make_cluster(1)[0].enter, launched)) == introductions(["node1"] * 2)


def test_a_wrapper_may_run_programs_in_turn(weft, launched):
    assert lines(weft.mpiexec("-n", 3, "sh", "-ec", '"$0"; "$0"', launched)) == sorted(introductions([HOST] * 3) * 2)


def test_a_program_that_a_rank_runs_is_a_job_of_its_own(weft, launched):
    assert lines(weft.mpiexec("-n", 2, launched, "nest")) == introductions([HOST]) * 2


def test_variables_and_folders(weft, tmp_path):
    (tmp_path / "a b").mkdir()
    script = tmp_path / "show"
    script.write_text('echo "$A|$B|$C|$(pwd -P)|$PWD"\n')
    script.chmod(0o755)
    done = weft.mpiexec("-genv", "A", "all", "-env", "B", "x y", "-wdir", "a b", "./show", ":",
                        "-env", "A=own", "show", env={"C": "inherited", "PWD": str(tmp_path)}, cwd=tmp_path)
    assert lines(done) == [f"all|x y|inherited|{tmp_path}/a b|{tmp_path}/a b", f"own||inherited|{tmp_path}|{tmp_path}"]


def test_arguments_arrive_intact(weft):
    done = weft.mpiexec("printf", "<%s>", "a b", "", "'\"$x", "-n", "\\:")
    assert done.stdout == "<a b><><'\"$x><-n><:>"


def test_input_of_any_size_reaches_rank_0_only(weft):
    data = os.urandom(5_000_000)
    assert weft.mpiexec("-n", 3, "cat", input=data, text=False).stdout == data


def test_a_prompt_shows_and_the_terminal_answers(weft):
    ours, theirs = pty.openpty()
    with running("setsid", "--ctty", "--wait", weft.bin / "mpiexec", "--timeout", 20, "sh", "-c",
                 'printf "name? "; read name; echo "hello $name"', stdin=theirs) as job:
        assert job.stdout.read(6) == "name? "
        os.write(ours, b"weft\n")
        assert job.stdout.read() == "hello weft\n"
    os.close(ours)
    os.close(theirs)


def test_lines_stay_whole(weft):
    writer = """import os, time
rank = os.environ["PMI_RANK"].encode()
for length in [10, 5000, 1500000] * 2:
    os.write(1, rank * length)
    time.sleep(0.15 if length == 10 else 0)
    os.write(1, rank + b"\\n")"""
    done = weft.mpiexec("--tag-output", "-n", 3, sys.executable, "-c", writer)
    assert lines(done) == sorted(f"[{r}] " + str(r) * n for r in range(3) for n in [11, 5001, 1500001] * 2)


@pytest.mark.parametrize("how, status, words", [
    ("crash", 128 + signal.SIGTRAP, f"rank 2 on {HOST} was killed by SIGTRAP"),
    ("leave", 1, f"rank 2 on {HOST} exited with status 0 without calling MPI_Finalize"),
    ("abort", 7, "MPI_Abort"),
    ("abort0", 0, "MPI_Abort"),
    ("abort256", 1, "MPI_Abort"),
])
def test_a_failure_ends_the_job_with_one_message(weft, launched, how, status, words, tmp_path):
    done = weft.mpiexec("-n", 4, launched, how, 2, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (status, "last words\n")
    assert words in done.stderr and done.stderr.count("weft:") == 1


def test_many_aborts_make_one_message(weft, launched):
    done = weft.mpiexec("-n", 6, launched, "abort")
    assert done.returncode == 7 and done.stderr.count("weft:") == 1


def test_a_wrapper_cannot_hide_a_failure(weft, launched):
    for rest in ["true", "sleep 60"]:
        done = weft.mpiexec("-n", 2, "sh", "-c", f'"$0" leave 1; {rest}', launched)
        assert done.returncode == 1 and f"rank 1 on {HOST}" in done.stderr and "MPI_Finalize" in done.stderr


def test_a_rank_that_never_joins_is_named(weft, launched):
    done = weft.mpiexec(launched, ":", "true")
    assert done.returncode == 1 and f"rank 1 on {HOST} exited without calling MPI_Init" in done.stderr


def test_a_failure_after_finalize_lets_the_others_finish(weft, launched):
    done = weft.mpiexec("-n", 2, launched, "late", 1)
    assert (done.returncode, done.stdout) == (5, "finished\n")


def test_the_first_failure_gives_the_status(weft):
    assert weft.mpiexec("sh", "-c", "sleep 60; exit 3", ":", "sh", "-c", "exit 4").returncode == 4


def test_the_time_limit_ends_even_ranks_that_ignore_it(weft):
    done = weft.mpiexec("--timeout", 0.3, "-n", 2, "sh", "-c", "trap '' TERM; echo $$; sleep 60")
    assert done.returncode == 124 and "timed out after 0.3 s" in done.stderr
    assert not any(map(is_running, done.stdout.split()))


def test_signals_are_passed_on(weft):
    script = "trap 'echo usr1' USR1; trap 'echo term; exit 0' TERM; echo $$; while :; do sleep 9 & wait; done"
    with running(weft.bin / "mpiexec", "--timeout", 20, "bash", "-c", script) as job:
        rank = int(job.stdout.readline())
        job.send_signal(signal.SIGTSTP)
        wait_until(lambda: process_fields(rank)[0] == process_fields(job.pid)[0] == "T")
        job.send_signal(signal.SIGCONT)
        job.send_signal(signal.SIGUSR1)
        assert job.stdout.readline() == "usr1\n"
        job.terminate()
        assert job.stdout.read() == "term\n" and job.wait() == 0


def test_an_interrupt_ends_ranks_that_ignore_it(weft):
    with running(weft.bin / "mpiexec", "sh", "-c", "trap '' INT; echo $$; sleep 60",
                 env={"WEFT_SIGNAL_GRACE": "0.1"}) as job:
        rank = int(job.stdout.readline())
        job.send_signal(signal.SIGINT)
        assert job.wait(20) == 130 and not is_running(rank)
        assert job.stderr.read() == "weft: mpiexec received SIGINT, which ended the job\n"


@pytest.mark.parametrize("victim", ["launcher", "group", "agent", "rank"])
def test_nothing_survives_a_sigkill(weft, victim):
    script = "setsid sh -c 'sleep 60 & echo $0 $$ $!; wait' $$ & wait"
    with running(weft.bin / "mpiexec", "-n", 2, "sh", "-c", script, start_new_session=True) as job:
        pids = [int(pid) for _ in range(2) for pid in job.stdout.readline().split()]
        pids.append(parent_of(pids[0]))
        os.kill({"launcher": job.pid, "group": -job.pid, "agent": pids[-1], "rank": pids[0]}[victim], signal.SIGKILL)
        assert job.wait(20) != 0
        wait_until(lambda: not any(map(is_running, pids)))


def test_what_a_rank_leaves_idle_is_ended_and_named(weft):
    done = weft.mpiexec("sh", "-c", "setsid sleep 600 & echo $!", env={"WEFT_BACKGROUND_TIMEOUT": "0.3"})
    assert done.returncode == 0 and not is_running(int(done.stdout))
    assert f"(pid {int(done.stdout)}), which the ranks on {HOST} left running idle" in done.stderr


def test_a_daemon_is_ended_sooner_than_a_detached_script(weft, tmp_path):
    """The job's time limit lies between the idle period of a daemon and that of other processes."""
    done = weft.mpiexec("--timeout", 9, "sh", "-c", "setsid sleep 600 >/dev/null 2>&1 & echo $!",
                        env={"WEFT_BACKGROUND_TIMEOUT": "10"})
    assert done.returncode == 0 and not is_running(int(done.stdout)) and "left running idle" in done.stderr
    done = weft.mpiexec("sh", "-c", "setsid sh -c 'sleep 1.5; echo result' >out.txt 2>&1 &", cwd=tmp_path,
                        env={"WEFT_BACKGROUND_TIMEOUT": "10"})
    assert done.returncode == 0 and (tmp_path / "out.txt").read_text() == "result\n"


def test_what_a_rank_leaves_running_may_finish_its_output(weft, tmp_path):
    done = weft.mpiexec("bash", "-c", "echo result > >(sleep 1.5; cat > out.txt; echo written)", cwd=tmp_path)
    assert lines(done) == ["written"] and (tmp_path / "out.txt").read_text() == "result\n"


def test_an_abort_spares_the_filter_behind_a_rank(weft, launched, tmp_path):
    done = weft.mpiexec("bash", "-c", 'exec "$0" abort > >(trap "" TERM; sort > out.txt)', launched, cwd=tmp_path)
    assert done.returncode == 7 and (tmp_path / "out.txt").read_text() == "last words\n"


def test_a_checkpoint_is_not_cut_off_when_the_signal_kills_its_wrapper(weft):
    program = "trap 'sleep 3.3; echo saved; exit' TERM; echo ready; while :; do sleep 9 & wait; done"
    with running(weft.bin / "mpiexec", "--timeout", 40, "sh", "-c", 'bash -c "$0"; true', program) as job:
        assert job.stdout.readline() == "ready\n"
        job.terminate()
        assert job.stdout.read() == "saved\n"


def test_output_without_newlines_is_complete(weft):
    done = weft.mpiexec("-n", 3, "sh", "-c", 'head -c 5000000 /dev/zero | tr "\\0" $PMI_RANK')
    assert [done.stdout.count(rank) for rank in "012"] == [5_000_000] * 3


def test_ranks_that_have_lost_their_variables_do_not_run_alone_in_silence(weft, launched):
    done = weft.mpiexec("-n", 2, "env", "-i", launched)
    assert done.returncode != 0 and "WEFT_JOB_* were removed" in done.stderr and not done.stdout
    assert "runs as a job of one" in weft.mpiexec("-n", 2, "sh", "-c", 'env -i "$0"; true', launched).stderr


def test_output_that_cannot_be_written_ends_the_job(weft):
    with running(weft.bin / "mpiexec", "-n", 2, "yes") as job:
        job.stdout.close()
        assert job.wait(20) == 128 + signal.SIGPIPE
    with open("/dev/full", "w") as full, running(weft.bin / "mpiexec", "echo", stdout=full) as job:
        assert job.wait(20) == 1 and "No space left" in job.stderr.read()


def test_the_agent_refuses_a_connection_without_the_secret(weft, launched):
    script = """import os, socket, sys
agent = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
agent.connect("\\0" + os.environ["WEFT_JOB_AGENT"])
ours, theirs = socket.socketpair()
agent.send(b"\\xff" * 3000)
socket.send_fds(agent, [b"cmd=connect rank=0 cpu=0 secret=" + b"0" * 32], [theirs.fileno()])
theirs.close()
assert ours.recv(100) == b""
os.execv(sys.argv[1], sys.argv[1:])"""
    assert lines(weft.mpiexec("-n", 2, sys.executable, "-c", script, launched)) == introductions([HOST] * 2)


def test_binding(weft, launched):
    with running(weft.bin / "mpiexec", launched, "wait") as job:
        assert sorted(os.sched_getaffinity(pids_by_rank(job, 1)[0])) == CPUS
    bound = weft.mpiexec("--bind-to", "hwthread", "-n", 2, *SHOW_CPUS)
    assert lines(bound) == [f"0 {CPUS[0]}", f"1 {CPUS[1 % len(CPUS)]}"]
    confined = weft.mpiexec("--bind-to=core", "-n", 2, *SHOW_CPUS,
                            preexec_fn=lambda: os.sched_setaffinity(0, CPUS[-1:]))
    assert lines(confined) == [f"0 {CPUS[-1]}", f"1 {CPUS[-1]}"]


@pytest.mark.parametrize("words, status, message", [
    ([], 2, "no program to run"),
    (["-n"], 2, "-n needs a value"),
    (["-n", "0", "true"], 2, "-n is '0', but must be a number from 1"),
    (["-n", "9000", "true"], 2, "more than 8192 ranks"),
    (["--tag-ouput", "true"], 2, "did you mean --tag-output?"),
    (["--bind-to", "moon", "true"], 2, "does not take 'moon'"),
    (["--timeout", "soon", "true"], 2, "number of seconds"),
    (["-hosts", "-oProxyCommand", "true"], 2, "is not a host name"),
    (["-genv", "WEFT_REPORT", "maybe", "-n", "3", "true"], 1, "WEFT_REPORT is 'maybe'"),
    (["-n", "3", "no-such-program"], 127, "cannot find the program 'no-such-program'"),
    (["-n", "3", "/dev/null"], 126, "cannot run '/dev/null': Permission denied"),
    (["-wdir", "/no/such", "true"], 1, "cannot enter the folder '/no/such'"),
])
def test_a_mistake_is_named_once(weft, words, status, message):
    done = weft.mpiexec(*words)
    assert done.returncode == status and message in done.stderr and done.stderr.count("\n") == 1
