"""What the options of Open MPI's, Hydra's and Intel MPI's launchers do, on one machine."""
import os
import re
import shlex
import socket
import xml.etree.ElementTree
from pathlib import Path

import pytest

from jobs import count_cores, introductions, lines
from slurm_cluster import installed

HOST = socket.gethostname()
BOTH_STREAMS = ["sh", "-c", "echo out $PMI_RANK; echo err $PMI_RANK >&2"]


@pytest.fixture(scope="module")
def two_cores():
    """One CPU of each of two cores, in the order of the hardware."""
    def place(cpu):
        folder = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology")
        return tuple(int(re.match(r"\d+", (folder / name).read_text())[0])
                     for name in ["core_siblings_list", "thread_siblings_list"])

    cores = {place(cpu): cpu for cpu in sorted(os.sched_getaffinity(0), reverse=True)}
    if len(cores) < 2:
        pytest.skip("binding needs two cores")
    return [cores[key] for key in sorted(cores)[:2]]


@pytest.fixture
def run(weft, tmp_path):
    """Runs a line as a shell would, with Weft first on the PATH."""
    def run_line(line, *words, **options):
        return weft.run("/usr/bin/env", f"PATH={weft.bin}:{os.environ['PATH']}", *shlex.split(line), *words,
                        cwd=tmp_path, **options)
    return run_line


@pytest.fixture
def run_on_two_cores(run, two_cores):
    """In the line, {0} and {1} are the two CPUs."""
    return lambda line, *words: run(line.format(*two_cores), *words,
                                    preexec_fn=lambda: os.sched_setaffinity(0, two_cores))


@pytest.mark.parametrize("line, cores, note", [
    ("mpirun -n 2 --rankfile ranks", "1 0", ""),
    ("mpirun --map-by rankfile:FILE=ranks", "1 0", ""),
    ("mpirun -n 2 --cpu-list 1,0 --bind-to cpu-list:ordered", "1 0", ""),
    ("mpirun -n 2 --map-by pe-list=1,0:ordered", "1 0", ""),
    ("mpirun -n 2 --cpu-set 1", "1 1", ""),
    ("mpirun -n 2 --map-by core", "0 1", ""),
    ("mpirun -n 3 --map-by core --oversubscribe", "01 01 01", ""),
    ("mpirun --map-by slot:PE=2", "01", ""),
    ("mpirun -n 2 --mca hwloc_base_binding_policy core", "0 1", ""),
    ("OMPI_MCA_hwloc_base_binding_policy=core mpirun -n 2 --bind-to none", "01 01", ""),
    ("mpiexec -n 2 -bind-to user:{1},{0}+{1}", "1 01", ""),
    ("mpiexec -n 2 -cpu-bind list:{1}:{0}", "1 0", ""),
    ("mpiexec -n 2 -binding 'pin=1;map={1},{0}'", "1 0", ""),
    ("I_MPI_PIN_DOMAIN=omp OMP_NUM_THREADS=1 mpirun -n 2", "0 1", ""),
    ("I_MPI_PIN_PROCESSOR_LIST={1},{0} mpirun -n 2", "1 0", ""),
    ("I_MPI_PIN_PROCESSOR_LIST={1},{0} I_MPI_PIN=off mpirun -n 2", "01 01", ""),
    ("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST={0} mpirun -n 2", "1 1", ""),
    ("mpirun_rsh -np 2 localhost localhost MV2_CPU_MAPPING={1}:{0}", "1 0", ""),
    ("OMP_PLACES=cores mpiexec -n 2", "0 1", ""),
    ("OMP_NUM_THREADS=1 mpiexec -n 2", "01 01", ""),
    ("mpirun -n 3 --bind-to core", "0 1 0", "--bind-to core does not fit: 3 ranks would need 3 cores"),
    ("mpirun -n 3 --bind-to core:overload-allowed", "0 1 0", ""),
    ("mpirun -n 2 --map-by slot:PE=2", "01 01", "--map-by slot:PE=2 does not fit"),
    ("mpiexec -n 2 -bind-to user:{0},8000", "0 01", "rank 1 stays unbound"),
    ("OMP_NUM_THREADS=2 mpiexec -n 2", "0 1", "OMP_NUM_THREADS=2 does not fit: 2 ranks would run 4 threads"),
    ("OMP_NUM_THREADS=2 mpiexec -n 1 --bind-to core", "0", "--bind-to core gives a rank 1 CPU"),
    ("I_MPI_PIN_DOMAIN=moon mpirun -n 1", "01", "ignoring I_MPI_PIN_DOMAIN=moon"),
])
def test_binding(run_on_two_cores, two_cores, tmp_path, line, cores, note):
    (tmp_path / "ranks").write_text("rank 1=+n0 slot=0\nrank 0=localhost slot=1\n")
    done = run_on_two_cores(line, "sh", "-c", "echo $PMI_RANK $(taskset -p $$ | cut -d: -f2)")
    masks = [sum(1 << two_cores[int(core)] for core in word) for word in cores.split()]
    assert lines(done) == [f"{rank} {mask:x}" for rank, mask in enumerate(masks)]
    assert note in done.stderr and done.stderr.count("\n") == bool(note)


@pytest.mark.parametrize("variables", ["OMP_NUM_THREADS=1 OMP_PROC_BIND=true", ""])
def test_the_ranks_of_an_openmp_program_get_cores_of_their_own(weft, unsanitized, run_on_two_cores, two_cores,
                                                               variables):
    done = run_on_two_cores(f"env -u OMP_NUM_THREADS {variables} mpiexec -n 2",
                            weft.program("threads", "-fopenmp"))
    assert lines(done) == [f"0 1 {two_cores[0]}", f"1 1 {two_cores[1]}"] and not done.stderr


FILES = {
    "bare": "a\nb\n",
    "repeated": "a\nb\na\n",
    "counted": "a slots=2\nb slots=2\nc slots=2\n",
    "limited": "a slots=1 max_slots=1\nb max_slots=2\nc slots=1\n",
    "layout": "+n2 slots=1\n+e:1\n",
    "ranks": "rank 0=b\nrank 1=+n2 slot=0\nrank 2=b\n",
    "comments": "# no host\n",
    "logins": "a user=me port=2222 slots=1 max_slots=2\nb slots=1\n",
    "on_a": "rank 0=a\nrank 1=a\nrank 2=a\n",
    "silent": "a\nc\n",
    "ssh": '#!/bin/sh\necho Welcome!\ncase $1 in a) echo weft count 3;; b) echo weft count 2;; *) exit 255;; esac\n',
}


@pytest.fixture
def run_with_files(run, tmp_path):
    """Over ssh, a says that it has 3 cores and b that it has 2. Other hosts do not answer."""
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "ssh").chmod(0o755)
    return lambda line: run(line, "--do-not-launch", "true", env={"WEFT_SSH": str(tmp_path / "ssh")})


@pytest.mark.parametrize("line, hosts", [
    ("mpiexec", "L"),
    ("mpirun", "L" * count_cores()),
    ("mpiexec --oversubscribe", "L" * count_cores()),
    ("I_MPI_ROOT=/opt/intel mpiexec.hydra", "L" * count_cores()),
    ("I_MPI_ROOT=/opt/intel mpiexec", "L"),
    ("mpirun -genv A b", "L"),
    ("mpirun -host head:0,localhost:2", "LL"),
    ("mpirun -host localhost:*", "L" * count_cores()),
    ("mpirun -host a,b,a", "aab"),
    ("mpirun -host a,b -n 5", "aaabb"),
    ("mpiexec -hosts a,b -n 5", "ababa"),
    ("mpirun -hosts a,b -n 4", "abab"),
    ("mpirun -host a,b -n 4 -ppn 1", "abab"),
    ("mpirun -host a,b -n 4 -launcher ssh", "abab"),
    ("mpirun -host a,b -n 4 --launcher ssh", "aabb"),
    ("mpirun -host a,b -n 4 --map-by seq", "abab"),
    ("mpiexec --cpu-list 0 -host a,b -n 4", "abab"),
    ("mpirun --cpu-list 0", "L"),
    ("mpirun --cpu-list 0,2 -hostfile bare", "aabb"),
    ("mpirun --default-hostfile comments", "L" * count_cores()),
    ("HYDRA_HOST_FILE=comments PBS_NODEFILE=counted mpiexec", "aabbcc"),
    ("mpirun -hostfile bare -n 2 --map-by core", "aa"),
    ("mpirun -hostfile bare -n 2 --map-by slot", "aa"),
    ("mpirun -hostfile limited -host a,c -n 4", "accc"),
    ("mpiexec -f limited -host b,c,b -n 5", "bcccb"),
    ("mpirun -hostfile logins -host a,b -n 5", ["me@a", "me@a", "b", "b", "b"]),
    ("mpirun -hostfile logins -host ^a", "b"),
    ("mpirun -hostfile logins -rf on_a -n 2", ["me@a", "me@a"]),
    ("mpiexec -f bare", "ab"),
    ("mpirun -hostfile bare", "aaabb"),
    ("mpirun -hostfile bare -n 4", "aaab"),
    ("mpirun -hostfile bare -n 2", "ab"),
    ("mpirun -hostfile repeated", "aabb"),
    ("mpirun -hostfile repeated --map-by seq", "aba"),
    ("mpirun -hostfile counted --mca rmaps seq", "abc"),
    ("mpirun -hostfile counted -host c,a", "ccaa"),
    ("mpirun -hostfile counted -host ^b", "aacc"),
    ("mpirun -hostfile counted -n 4 --map-by socket:span", "aabc"),
    ("mpirun -hostfile counted -host +n1 true : -host +e", "bbaacc"),
    ("mpirun -hostfile limited -n 6", "abbccc"),
    ("mpirun -host localhost,a --nolocal -n 2", "aa"),
    ("mpirun --default-hostfile counted --add-host d -N 1", "abcd"),
    ("PBS_NODEFILE=counted mpirun -hostfile layout", "caa"),
    ("PBS_NODEFILE=counted mpirun -hostfile bare", "aabb"),
    ("mpirun -hostfile counted -rf ranks", "bcb"),
    ("mpiexec -hosts a,b,c -rankmap 2,(0,2,2) -n 6", "caabbc"),
    ("mpiexec -hosts a:2,b,c:3 -order-nodes descending", "cccaab"),
    ("I_MPI_ROOT=/opt/intel mpirun -f repeated", "aaabb"),
    ("I_MPI_ROOT=/opt/intel mpirun -machinefile repeated", "aba"),
    ("I_MPI_PERHOST=2 I_MPI_HYDRA_HOST_FILE=bare mpirun", "aabb"),
    ("I_MPI_PERHOST=1 PBS_NODEFILE=counted mpirun", "aabbcc"),
    ("HYDRA_HOST_FILE=bare PBS_NODEFILE=counted mpiexec", "ab"),
    ("OMPI_MCA_orte_default_hostfile=bare OMPI_MCA_orte_set_default_slots=2 mpirun", "aabb"),
    ("LSB_MCPU_HOSTS='a 1 b 2' mpiexec", "abb"),
    ("LSB_DJOB_HOSTFILE=repeated mpiexec", "aba"),
    ("SLURM_JOB_NODELIST=a SLURM_JOB_NODELIST_HET_GROUP_0=a SLURM_TASKS_PER_NODE_HET_GROUP_0=1 "
     "SLURM_JOB_NODELIST_HET_GROUP_1=b,c 'SLURM_TASKS_PER_NODE_HET_GROUP_1=2(x2)' mpiexec", "abbcc"),
])
def test_mapping(run_with_files, line, hosts):
    """L is this host."""
    done = run_with_files(line)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "".join(f"rank {rank} on {host.replace('L', HOST)}\n" for rank, host in enumerate(hosts))


@pytest.mark.parametrize("line, status, message", [
    ("mpirun -hostfile silent -n 4", 0, "cannot count the cores of c"),
    ("mpirun -hostfile silent -host a", 0, "cannot count the cores of c"),
    ("mpirun -hostfile silent", 1, "the number of ranks is unknown"),
    ("mpirun -hostfile comments", 2, "names no host"),
    ("mpirun -hostfile logins -host a:3 -n 3", 2, "max_slots allows 2"),
    ("mpirun -hostfile logins -rf on_a", 2, "than its max_slots of 2"),
])
def test_hosts_that_cannot_give_their_slots_are_named(run_with_files, line, status, message):
    done = run_with_files(line)
    assert done.returncode == status and message in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize("pick", ["-host a", "-rf on_a"])
def test_ssh_gets_the_login_of_a_picked_host(run, run_with_files, tmp_path, pick):
    (tmp_path / "ssh").write_text('#!/bin/sh\necho "$@" > arguments\nexit 255\n')
    run(f"WEFT_SSH=./ssh mpirun -hostfile logins {pick} -n 1 true")
    assert (tmp_path / "arguments").read_text().startswith("-p 2222 me@a ")


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("flags, names, is_copied", [
    ("--output-filename out", ["out/1/rank.{}/stdout", "out/1/rank.{}/stderr"], True),
    ("--output dir=o%r:nocopy", ["o%r/1/rank.{}/stdout", "o%r/1/rank.{}/stderr"], False),
    ("--output file=out", ["out.1.{}.out", "out.1.{}.err"], True),
    ("-outfile-pattern out.%r -errfile-pattern %h.%r", ["out.{}", HOST + ".{}"], False),
])
def test_output_goes_to_files(run, tmp_path, flags, names, is_copied):
    for _ in range(2):
        done = run(f"mpirun -n 2 {flags}", *BOTH_STREAMS)
    assert files_in(tmp_path) == {name.format(rank): f"{stream} {rank}\n"
                                  for name, stream in zip(names, ["out", "err"]) for rank in range(2)}
    assert lines(done) == ["out 0", "out 1"] * is_copied and len(done.stderr.splitlines()) == 2 * is_copied


def test_many_ranks_write_to_one_file_and_to_more_files_than_stay_open(run, tmp_path):
    done = run("mpiexec -n 70 -l -outfile-pattern all -errfile-pattern e/%r", "sh", "-c",
               "printf a; printf a >&2; sleep 0.05; echo b; echo b >&2")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert sorted((tmp_path / "all").read_text().splitlines()) == sorted(f"[{rank}] ab" for rank in range(70))
    assert files_in(tmp_path / "e") == {str(rank): f"[{rank}] ab\n" for rank in range(70)}


def test_a_file_that_cannot_be_written_is_named(run):
    done = run("mpiexec -outfile-pattern /proc/none/out echo")
    assert done.returncode == 1 and "cannot write the job's output to /proc/none/out" in done.stderr


def test_output_is_merged_and_marked(run):
    assert run("mpirun -n 1 --merge-stderr-to-stdout", *BOTH_STREAMS).stdout == "out 0\nerr 0\n"
    done = run("mpirun -n 1 --tag-output", *BOTH_STREAMS)
    assert (done.stdout, done.stderr) == ("[1,0]<stdout>:out 0\n", "[1,0]<stderr>:err 0\n")
    assert re.fullmatch(r"\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}<stdout>:a\n",
                        run("mpirun -n 1 --timestamp-output echo a").stdout)
    assert run("mpiexec -prepend-pattern '%h %p %g %% %r:' echo a").stdout == f"{HOST} 0 0 % 0:a\n"
    assert run("mpiexec -n 3 -output-from 1", *BOTH_STREAMS).stdout == "out 1\n"
    root = xml.etree.ElementTree.fromstring(run("mpirun -n 1 --xml echo '<a> & b'").stdout)
    assert [(line.tag, line.get("rank"), line.text) for line in root] == [("stdout", "0", "<a> & b\n")]


@pytest.mark.parametrize("flag, readers", [("--stdin 1", [1]), ("--stdin all", [0, 1, 2]), ("-s 0,2", [0, 2]),
                                           ("--stdin none", [])])
def test_input_goes_to_the_ranks_named(run, flag, readers):
    done = run(f"mpirun -n 3 {flag}", "sh", "-c", "echo $PMI_RANK $(wc -c)", input="x" * 300_000)
    assert lines(done) == [f"{rank} {300_000 * (rank in readers)}" for rank in range(3)]


def test_a_reader_that_exits_holds_up_no_other(run):
    assert lines(run("mpirun -s all -n 1 true : -n 1 wc -c", input="x" * 300_000)) == ["300000"]


@pytest.mark.parametrize("flags, second, shown", [
    ("-x A=1", "-x A=2 -x B", ["1 b c", "2 b c"]),
    ("--unset-env B* --append-env C[:] d", "--prepend-env C[,] e", ["a c:d", "a e,c:d"]),
    ("-genvexcl A,C", "", ["b", "b"]),
    ("", "-envlist B", ["a b c", "b"]),
    ("-genvnone", "-envlist C", ["", "c"]),
    ("--mca mca_base_env_list 'A=1;B'", "", ["1 b c", "1 b c"]),
    ("--tune tuning", "", ["1 2 c", "1 2 c"]),
])
def test_variables_of_each_part(run, tmp_path, flags, second, shown):
    (tmp_path / "tuning").write_text("# site\n-x A=1\nmca_base_env_list = B=2\n")
    show = "-n 1 sh -c 'echo $PMI_RANK $A $B $C'"
    done = run(f"A=a B=b C=c mpirun {flags} {show} : {second} {show}")
    assert lines(done) == [f"{rank} {values}".strip() for rank, values in enumerate(shown)] and not done.stderr


def test_a_wrapper_finds_its_rank_in_the_variables_of_every_mpi(weft, run):
    names = ["PMI_RANK PMI_SIZE MPI_LOCALRANKID MPI_LOCALNRANKS", "PMIX_RANK OMPI_UNIVERSE_SIZE",
             *(f"{mpi}_COMM_WORLD_{what}" for mpi in ["OMPI", "MV2"]
               for what in ["RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"]), "OMPI_COMM_WORLD_NODE_RANK"]
    show = ["sh", "-c", "echo $" + " $".join(" ".join(names).split())]
    assert lines(run("mpirun -n 2 -usize 5", *show)) == [f"{r} 2 {r} 2 {r} 5 {r} 2 {r} 2 {r} 2 {r} 2 {r}" for r in "01"]
    nested = run("mpirun -n 2 mpiexec -n 1 -usize 3", *show)
    assert (lines(nested), nested.stderr) == (["0 1 0 1 0 3 0 1 0 1 0 1 0 1 0"] * 2, "")
    through_pmi = run("mpirun -n 2 env -u WEFT_JOB_AGENT", weft.program("launched"))
    assert lines(through_pmi) == introductions([HOST] * 2)


def test_a_rank_may_run_a_job_of_open_mpi(run):
    done = run("WEFT_BOOTSTRAP=singleton OMPI_MCA_oob_tcp_if_include=lo mpiexec --keep-library -n 1",
               installed("mpirun.openmpi"), "--allow-run-as-root", "--oversubscribe", "-n", 2, "printenv",
               "OMPI_COMM_WORLD_RANK")
    assert lines(done) == ["0", "1"]


def test_gpus_are_divided_among_the_ranks(run):
    show = "sh -c 'echo $PMI_RANK $CUDA_VISIBLE_DEVICES'"
    assert lines(run(f"CUDA_VISIBLE_DEVICES= mpiexec -n 2 -gpus-per-proc 2 {show}")) == ["0 0,1", "1 2,3"]
    done = run(f"CUDA_VISIBLE_DEVICES=4,6 mpiexec -n 3 -gpus-per-proc 1 {show}")
    assert lines(done) == ["0 4", "1 6", "2 4"] and "does not fit" in done.stderr


def test_a_failure_outside_mpi_may_spare_the_other_ranks(weft, run):
    ranks = "-n 1 sh -c 'exit 3' : -n 1 sh -c 'sleep 0.4; echo done'"
    done = run(f"mpiexec -disable-auto-cleanup {ranks}")
    assert (done.returncode, done.stdout) == (3, "done\n")
    assert lines(run(f"mpirun --runtime-options error-nonzero-status=false {ranks}")) == ["done"]
    assert run("mpiexec -disable-auto-cleanup false :", weft.program("launched")).returncode == 1


def test_how_a_program_is_started(run, tmp_path):
    assert lines(run("mpirun -n 2 --index-argv-by-rank sh -c 'echo $0'")) == ["sh-0", "sh-1"]
    assert lines(run("mpirun -n 1 --exec-agent 'echo via' program")) == ["via program"]
    assert lines(run("mpirun -n 1 --report-pid pid sh -c 'cat /proc/$(cat pid)/comm'")) == ["mpirun"]
    assert run("mpirun -n 2 --timeout 0.1 --get-stack-traces sleep 60").returncode == 124
    assert run("mpirun -n 1 --runtime-options timeout=0:0.1 sleep 60").returncode == 124


@pytest.mark.parametrize("line, message", [
    ("mpirun -host a:0", "no host has a slot"),
    ("mpirun -host localhost --nolocal", "no host other than this one"),
    ("mpirun -host localhost -n 2 --nooversubscribe", "2 ranks do not fit into 1 slots"),
    ("mpirun -host +n5", "there is no host +n5"),
    ("mpirun -n 3 --rankfile ranks", "--rankfile ranks has no line for rank 1"),
    ("mpirun -n 2 --stdin 2", "rank 2 is to read the input"),
    ("mpirun --bind-to cpu-list:ordered", "needs --cpu-list"),
    ("mpirun --cpu-list 3-1", "'3-1' is not a list of numbers"),
    ("mpirun --output loud", "does not take 'loud'"),
    ("mpirun --max-restarts 2", "--max-restarts 2 cannot be honoured"),
    ("mpirun -gdb", "-gdb cannot be honoured"),
    ("OMPI_MCA_rmaps_base_mapping_policy=moon mpirun", "OMPI_MCA_rmaps_base_mapping_policy does not take 'moon'"),
])
def test_what_cannot_be_honoured_is_refused(run, tmp_path, line, message):
    (tmp_path / "ranks").write_text("rank 0=localhost slot=0\n")
    done = run(line, "true")
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1
