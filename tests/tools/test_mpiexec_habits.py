"""Command lines and settings written for Open MPI, Intel MPI and MVAPICH."""
import os

import pytest

from jobs import lines


@pytest.fixture
def folder(tmp_path):
    """Holds host files, and programs that print their arguments and Weft's settings."""
    for name in ["IMB-MPI1", "bandwidth", "commtest", "show"]:
        (tmp_path / name).write_text("#!/bin/sh\necho $PMI_SIZE $* $(env | grep ^WEFT_ | grep -v ^WEFT_JOB_ | sort)\n")
        (tmp_path / name).chmod(0o755)
    for name in ["nodes.txt", "hostfile"]:
        (tmp_path / name).write_text("localhost\nlocalhost\n")
    return tmp_path


@pytest.fixture(autouse=True)
def without_settings(monkeypatch):
    for name in ["WEFT_TRANSPORTS", "WEFT_IFACES", "WEFT_NODE_POLICY", "WEFT_NODE_TUNING", "UCX_NET_DEVICES"]:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("line, ranks, shown, ignored", [
    ("mpiexec -perhost 8 -n 8 -env DAPL_DBG_TYPE 0x83 -env I_MPI_DEBUG 0 -env I_MPI_DEVICE rdma ./IMB-MPI1 alltoallv "
     "-npmin 16", 8, "alltoallv -npmin 16 WEFT_TRANSPORTS=verbs", "DAPL_DBG_TYPE, I_MPI_DEBUG"),
    ("mpirun -mca btl_openib_mtu 4 -np 2 -machinefile ./nodes.txt ./bandwidth -b o", 2, "-b o WEFT_VERBS_MTU=2048", ""),
    ("mpirun_rsh -np 128 -hostfile hostfile MV2_USE_SRQ=0 MV2_NUM_PORTS=2 ./commtest", 128, "WEFT_VERBS_SRQ=0",
     "MV2_NUM_PORTS"),
    ("mpirun_rsh -ssh -np 2 localhost localhost MV2_DEFAULT_MTU=IBV_MTU_1024 MV2_IBA_HCA=a:b ./show", 2,
     "WEFT_DEVICES=a,b WEFT_VERBS_MTU=1024", ""),
    ("mpirun --allow-run-as-root --oversubscribe -H localhost:3 --mca btl self,vader,tcp --mca pml ob1 ./show", 3,
     "WEFT_TRANSPORTS=shm,tcp", "pml"),
    ("mpirun --map-by ppr:2:node --mca btl ^tcp -x WEFT_REPORT=1 ./show", 2,
     "WEFT_REPORT=1 WEFT_TRANSPORTS=shm,ofi,verbs", ""),
    ("mpirun -N 2 -mca btl_tcp_port_min_v4 5000 -mca btl_tcp_port_range_v4 100 ./show", 2, "WEFT_PORTS=5000-5099", ""),
    ("mpiexec -genvall -genv I_MPI_FABRICS=shm:ofa -genv I_MPI_PORT_RANGE 7000:7100 ./show", 1,
     "WEFT_PORTS=7000-7100 WEFT_TRANSPORTS=shm,verbs", ""),
    ("mpiexec -genv I_MPI_FABRICS tcp -genv WEFT_TRANSPORTS shm ./show", 1, "WEFT_TRANSPORTS=shm", ""),
    ("mpirun -x UCX_NET_DEVICES=mlx5_0:1,eth0 --rank-by core --display-allocation -mca mtl psm2 ./show", 1,
     "WEFT_DEVICES=mlx5_0:1 WEFT_OFI_PROVIDER=psm2", "--display-allocation"),
    ("mpiexec -r rsh -binding pin=1 -genv I_MPI_OFI_PROVIDER mlx -genv UCX_NET_DEVICES all ./show", 1,
     "WEFT_SSH=rsh", "-binding, I_MPI_OFI_PROVIDER"),
])
def test_old_lines_run_as_typed(weft, folder, line, ranks, shown, ignored):
    done = weft.run(*line.split(), cwd=folder)
    assert lines(done) == [f"{ranks} {shown}"] * ranks
    assert done.stderr.partition("no use for: ")[2].strip() == ignored and done.stderr.count("\n") == bool(ignored)


def test_input_and_output_as_open_mpi_5_asks_for_them(weft):
    assert weft.run("mpirun", "--output", "tag", "--stdin", 0, "cat", input="a\n").stdout == "[0] a\n"
    assert lines(weft.run("mpirun", "--stdin", "none", "cat", input="a\n")) == []


def test_ranks_per_domain(weft):
    cpus = sorted(os.sched_getaffinity(0))
    done = weft.run("mpirun", "--map-by", "ppr:2:hwthread", "grep", "Cpus_allowed_list", "/proc/self/status")
    assert sorted(int(line.split()[1]) for line in lines(done)) == sorted(cpus * 2)


@pytest.mark.parametrize("name", ["MPIEXEC_TIMEOUT", "I_MPI_JOB_TIMEOUT"])
def test_a_time_limit_may_come_from_the_environment(weft, name):
    assert weft.mpiexec("sleep", 60, env={name: "0.1"}).returncode == 124
    assert weft.mpiexec("--timeout", 0, "sleep", 0.3, env={name: "0.1"}).returncode == 0
    assert f"{name} is 'soon'" in weft.mpiexec("true", env={name: "soon"}).stderr


def test_a_config_file_holds_one_part_a_line(weft, folder):
    (folder / "parts").write_text("# job\r\n-prepend-rank\r\n-n 1 printf '%s\\n' \"a b\"\r\n\r\n-n 1 ./show c # end")
    assert lines(weft.mpiexec("-configfile", "parts", cwd=folder)) == ["[0] a b", "[1] 2 c"]


@pytest.mark.parametrize("line, message", [
    ("mpirun -mca btl=tcp ./show", "as two words: -mca btl tcp"),
    ("mpirun -mca btl_openib_mtu 3000 ./show", "btl_openib_mtu=3000 cannot be honoured"),
    ("mpirun_rsh -np 2 ./show", "needs -hostfile FILE, or 2 host names"),
])
def test_a_near_miss_is_explained(weft, folder, line, message):
    done = weft.run(*line.split(), cwd=folder)
    assert done.returncode == 2 and message in done.stderr


def test_mpiname(weft):
    version = weft.run("mpiname", "-v").stdout.strip()
    assert weft.run("mpiname").stdout == "Weft\n"
    assert weft.run("mpiname", "-a").stdout.startswith(f"Weft {version}\n")
    assert version in weft.mpiexec("--version").stdout


def test_what_slurm_sets_for_other_launchers_draws_no_note(weft):
    done = weft.mpiexec("true", env={"OMPI_MCA_plm_slurm_args": "--external-launcher", "I_MPI_HYDRA_BOOTSTRAP": "slurm",
                                     "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": "--external-launcher"})
    assert (done.returncode, done.stderr) == (0, "")
