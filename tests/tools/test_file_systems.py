"""The MPI tests of files that need several nodes, or a disk that really fills up."""
import subprocess

import pytest


def test_a_lustre_target_is_written_from_one_node(weft, make_cluster):
    cluster = make_cluster(2)
    done = weft.run("/usr/bin/env", *cluster[0].enter, weft.bin / "mpiexec", "--timeout", 50, "-hosts",
                    "node1:3,node2:2", "-n", 5, weft.build / "tests/bin/mpi_io_lustre",
                    env={"WEFT_SSH": str(cluster.ssh)})
    assert done.returncode == 0, done.stderr


def test_a_full_disk_under_a_mapping_is_an_error_and_no_signal(weft, tmp_path):
    with_small_disk = ["/usr/bin/env", "unshare", "--mount", "sh", "-c",
                       'mount -t tmpfs -o size=256k small "$0" && exec "$@"', tmp_path]
    if subprocess.run([*with_small_disk, "true"], capture_output=True, timeout=20).returncode != 0:
        pytest.skip("cannot mount a tmpfs in a namespace")
    done = weft.run(*with_small_disk, weft.bin / "mpiexec", "--timeout", 50, "-n", 3,
                    weft.build / "tests/bin/mpi_io_strided", "a_disk_that_really_fills_up",
                    env={"TEST_SMALL_DISK": str(tmp_path)})
    assert done.returncode == 0, done.stderr
