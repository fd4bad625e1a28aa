"""Command lines and settings written for Open MPI, Intel MPI and MVAPICH."""
import os
import subprocess
from pathlib import Path

import pytest

from jobs import introductions, lines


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
     "-npmin 16", 8, "alltoallv -npmin 16 WEFT_TRANSPORTS=verbs,tcp", "DAPL_DBG_TYPE, I_MPI_DEBUG"),
    ("mpirun -mca btl_openib_mtu 4 -np 2 -machinefile ./nodes.txt ./bandwidth -b o", 2, "-b o WEFT_VERBS_MTU=2048", ""),
    ("mpirun_rsh -np 128 -hostfile hostfile MV2_USE_SRQ=0 MV2_NUM_PORTS=2 ./commtest", 128, "WEFT_VERBS_SRQ=0",
     "MV2_NUM_PORTS"),
    ("mpirun_rsh -ssh -np 2 localhost localhost MV2_DEFAULT_MTU=IBV_MTU_1024 MV2_IBA_HCA=a:b ./show", 2,
     "WEFT_VERBS_MTU=1024", ""),
    ("mpirun --allow-run-as-root --oversubscribe -H localhost:3 --mca btl self,vader,tcp --mca pml ob1 ./show", 3,
     "WEFT_TRANSPORTS=shm,tcp", "pml"),
    ("mpirun --map-by ppr:2:node --mca btl ^tcp -x WEFT_REPORT=1 ./show", 2,
     "WEFT_REPORT=1 WEFT_TRANSPORTS=shm,ofi,verbs,tcp", ""),
    ("mpirun -N 2 -mca btl_tcp_port_min_v4 5000 -mca btl_tcp_port_range_v4 100 ./show", 2, "WEFT_PORTS=5000-5099", ""),
    ("mpiexec -genvall -genv I_MPI_FABRICS=shm:ofa -genv I_MPI_PORT_RANGE 7000:7100 ./show", 1,
     "WEFT_PORTS=7000-7100 WEFT_TRANSPORTS=shm,verbs,tcp", ""),
    ("mpiexec -genv I_MPI_FABRICS tcp -genv WEFT_TRANSPORTS shm ./show", 1, "WEFT_TRANSPORTS=shm", ""),
    ("mpirun -n 1 -x UCX_NET_DEVICES=mlx9_9:1,eth0 --rank-by core --display-allocation -mca mtl psm2 ./show", 1,
     "WEFT_OFI_PROVIDER=psm2", "--display-allocation"),
    ("mpiexec -r rsh -membind firsttouch -genv I_MPI_OFI_PROVIDER mlx -genv UCX_NET_DEVICES all ./show", 1,
     "WEFT_SSH=rsh", "-membind, I_MPI_OFI_PROVIDER"),
    ("mpiexec -genv HYDRA_LAUNCHER rsh ./show", 1, "WEFT_SSH=rsh", ""),
    ("mpiexec -genv I_MPI_HYDRA_BOOTSTRAP rsh -genv I_MPI_HYDRA_BOOTSTRAP_EXEC pbs_tmrsh ./show", 1,
     "WEFT_SSH=pbs_tmrsh", ""),
    ("mpirun -n 2 --mca pml ucx --mca btl ^vader,tcp,openib,uct ./show", 2, "", "pml, btl"),
    ("mpirun -n 1 --mca btl self,vader --prtemca plm_ssh_no_tree_spawn 1 --xterm 0 ./show", 1,
     "WEFT_SSH_FANOUT=1048576 WEFT_TRANSPORTS=shm,ofi,verbs,tcp", "--xterm"),
])
def test_old_lines_run_as_typed(weft, folder, line, ranks, shown, ignored):
    done = weft.run(*line.split(), cwd=folder)
    assert lines(done) == [f"{ranks} {shown}".strip()] * ranks
    notes = [line for line in done.stderr.splitlines() if "without a transport" not in line]
    assert [note.partition("no use for: ")[2] for note in notes] == [ignored] * bool(ignored)


@pytest.mark.parametrize("setting", ["OMPI_MCA_btl=openib,self", "I_MPI_FABRICS=ofa", "OMPI_MCA_btl_tcp_if_include=ib9",
                                     "UCX_NET_DEVICES=mlx9_9:1", "OMPI_MCA_mtl=psm2"])
def test_a_translated_setting_leaves_the_job_a_transport(weft, make_cluster, setting):
    if list(Path("/sys/class/infiniband").glob("*")):
        pytest.skip("this machine has an RDMA adapter")
    cluster = make_cluster(2)
    done = weft.run("/usr/bin/env", setting, f"WEFT_SSH={cluster.ssh}", *cluster[0].enter, weft.bin / "mpirun",
                    "-host", "node1:1,node2:1", weft.program("launched"))
    assert lines(done) == introductions(cluster.names)
    assert setting in done.stderr and done.stderr.count("\n") == 1


def test_the_users_own_remote_shell_wins_over_rsh(weft):
    done = weft.mpiexec("printenv", "WEFT_SSH", env={"HYDRA_LAUNCHER": "rsh", "WEFT_SSH": "mine"})
    assert lines(done) == ["mine"]


ABSENT_PROVIDER = {"I_MPI_OFI_PROVIDER": "cxi", "WEFT_TRANSPORTS": "ofi,tcp", "WEFT_IFACES": "lo",
                   "FABRIC_DOUBLE": "efa"}


def test_only_a_translated_provider_may_be_absent(weft, unsanitized):
    settings = ABSENT_PROVIDER | {"LD_LIBRARY_PATH": str(weft.build / "tests/lib/fabric_double")}
    program = weft.program("launched")
    for words in [["-n", 3], ["--keep-library", "-n", 3, weft.bin / "weft", "exec"]]:
        done = weft.mpiexec(*words, program, env=settings)
        assert len(lines(done)) == 3
        assert "I_MPI_OFI_PROVIDER=cxi is ignored" in done.stderr and done.stderr.count("\n") == 1
    done = weft.mpiexec("-n", 2, "env", "WEFT_OFI_PROVIDER=opx", program, env=settings)
    assert done.returncode != 0 and "no provider 'opx'" in done.stderr
    assert len(lines(weft.mpiexec(weft.program("spawning"), "loop", 1, env=settings))) == 1


@pytest.mark.parametrize("setting, double", [("UCX_NET_DEVICES=double0:1", "down1=0"),
                                             ("UCX_NET_DEVICES=double0:7", ""), ("MV2_DEFAULT_GID_INDEX=99", "")])
def test_a_translated_port_that_cannot_be_used_gives_way_to_another(weft, tmp_path, setting, double):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("making a mount namespace needs root")
    (tmp_path / "infiniband/double0").mkdir(parents=True)
    done = weft.run("/usr/bin/env", setting, "unshare", "--mount", "sh", "-ec",
                    'mount --bind "$0" /sys/class; exec "$@"', tmp_path, weft.bin / "mpiexec", "-n", 2,
                    weft.program("launched"),
                    env={"LD_LIBRARY_PATH": str(weft.build / "tests/lib/verbs_double"), "VERBS_DOUBLE": double,
                         "WEFT_TRANSPORTS": "verbs", "WEFT_IFACES": "lo"})
    assert len(lines(done)) == 2
    assert f"{setting} is ignored" in done.stderr and done.stderr.count("\n") == 1


def test_a_job_on_one_host_spawns_despite_an_absent_interface(weft, make_cluster):
    mpiexec = ["/usr/bin/env", "HYDRA_IFACE=ib9", *make_cluster(1)[0].enter, weft.bin / "mpiexec"]
    assert weft.run(*mpiexec, "true").stderr == ""
    done = weft.run(*mpiexec, weft.program("spawning"), "loop", 1)
    assert len(lines(done)) == 1 and done.stderr.count("HYDRA_IFACE=ib9") == 1


def test_a_message_names_the_setting_that_the_user_gave(weft):
    done = weft.mpiexec("-n", 2, "-iface", "lo", weft.program("launched"),
                        env={"I_MPI_FABRICS": "tcp", "I_MPI_PORT_RANGE": "9:8"})
    assert done.returncode != 0 and "WEFT_PORTS comes from I_MPI_PORT_RANGE=9:8" in done.stderr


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
    (folder / "parts").write_text(
        "# job\r\n-prepend-rank\r\n-n 1 printf '%s\\n' \"a b\"\r\n\r\n-n 1 \\\r\n./show c # end")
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
