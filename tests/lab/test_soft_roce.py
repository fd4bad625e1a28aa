"""Whole jobs over Soft-RoCE, on a sound fabric and on a bad one."""
import re
import time

import pytest

# `field sizes` moves 48 MiB.
SIZES_PACKETS = 48 * 2**20 // 4096
STREAM = "./fabric", "stream", 3


def everywhere(fault):
    return [f"{node} {rail} {fault}" for node in (0, 1) for rail in (0, 1)]


def about_the_fault(notices):
    """A guest that is busy injecting a fault may starve a connection first. Weft heals that, and says so."""
    return [said for said in notices if not said.endswith("the connection was made again.")]


def test_alltoallv_between_eight_ranks_of_one_node(lab):
    job = lab.mpiexec("./field", "alltoallv", ranks=8, hosts="node0")
    assert job.notices() == []
    assert min(job.packets) > 56 * 4 * 2**20 // 4096 // 4


def test_by_default_verbs_joins_the_nodes_and_every_rail_is_used(lab):
    job = lab.run("mpiexec", "-hosts", "node0,node1", "./fabric", "echo", 4, 2**20)
    assert job.notices() == []
    assert sum(job.packets) > 8 * 2**20 // 4096 and min(job.packets) > 200


def test_unequal_mtus_are_negotiated(lab):
    lab.shell(lab.spoil("1 0 mtu 2200", "1 1 mtu 2200"))
    job = lab.mpiexec("./field", "sizes")
    [said] = job.notices()
    assert "4096" in said and "2048" in said
    assert sum(job.packets) > 2 * SIZES_PACKETS


def test_a_switch_that_is_narrower_than_the_ports(lab):
    lab.shell(lab.spoil(*everywhere("blackhole 2200")))
    job = lab.mpiexec("./field", "sizes")
    [said] = job.notices()
    assert "an MTU of 2048" in said
    assert sum(job.packets) > 2 * SIZES_PACKETS and min(job.packets) > SIZES_PACKETS / 2


def test_no_stale_page_is_ever_sent_or_filled(lab):
    job = lab.mpiexec("./fabric", "remap")
    assert job.notices() == []
    assert sum(job.packets) > 64 * 300000 // 4096


@pytest.mark.parametrize("fault", ["1 0 drop", "0 0 down"])
def test_a_rail_dies_in_mid_transfer(lab, fault):
    job = lab.mpiexec(*STREAM, lab.spoil(fault))
    [said] = about_the_fault(job.notices())
    assert "rail rxe0:1" in said and "its traffic moved to rxe1:1" in said
    assert min(job.packets) > 200


def test_a_rail_with_a_tenth_of_the_speed_gets_no_more_than_its_share(lab):
    lab.shell(lab.spoil("1 0 rate 4", "1 1 rate 40"))
    job = lab.mpiexec("./fabric", "timed", 2, 8 * 2**20, REPORT=1)
    assert not [said for said in job.notices() if not said.startswith(("Weft ", "rank "))]
    slow, fast = map(int, re.findall(r"^weft: rank 0 .* verbs .* (\d+) bytes sent", job.errors, re.M))
    assert 0 < 10 * slow <= slow + fast, "or it would need longer than the other rail for everything"


def test_a_port_that_was_down_carries_traffic_again(lab):
    sent = "$(cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts)"
    flap = f"""{lab.spoil("0 0 down")}; sleep 2; ip link set rail0 up; before={sent}
               timeout 30 sh -c 'until [ {sent} -gt $(($0 + 200)) ]; do sleep 1; done' $before"""
    job = lab.mpiexec(*STREAM, flap)
    lab.shell("lab-rail 0 0 down")  # so that the device is made afresh for the next test
    failed, returned = about_the_fault(job.notices())
    assert "its traffic moved to rxe1:1" in failed and "rail rxe0:1" in returned and "works again" in returned


def test_both_rails_die_and_tcp_takes_over(lab):
    job = lab.mpiexec(*STREAM, lab.spoil("0 0 drop", "0 1 down"), TRANSPORTS="verbs,tcp")
    assert "moved to TCP" in job.notices()[-1]
    assert min(job.packets) > 200


def test_what_cannot_be_healed_ends_the_job_with_one_message(lab):
    began = time.monotonic()
    job = lab.mpiexec(*STREAM, lab.spoil("0 0 drop"), DEVICES="rxe0")
    assert job.status not in (0, 124) and time.monotonic() - began < 60
    assert len(about_the_fault(re.findall(r"^weft: (.*)", job.errors, re.M))) == 1, job.errors
    for words in ["rank 0 on node0", "rank 1 on node1", "rxe0:1", "status 12", "is alive", "Likely cause", "Try"]:
        assert words in job.errors


def test_one_packet_in_a_hundred_is_lost(lab):
    lab.shell(lab.spoil(*everywhere("loss 100")))
    job = lab.mpiexec(*STREAM)
    assert job.notices() == []
    # A rail that loses a packet while it is being measured counts as slow, and gets little more.
    assert sum(job.packets) > 600 and min(job.packets) > 0


def test_an_ordinary_user_with_64_kib_of_locked_memory(lab):
    job = lab.mpiexec("prlimit", "--memlock=65536", *STREAM, user="lab")
    [said] = job.notices()
    assert "limited to 64 KiB" in said
    assert sum(job.packets) > 12 * 300000 // 2048


def test_the_prebuilt_intel_benchmarks(lab, imb):
    job = lab.mpiexec(imb("IMB-MPI1"), "-iter", 1, "-msglog", "15:15")
    assert job.status == 0 and "weft:" not in job.errors, job.errors
    assert len(re.findall("^# Benchmarking", job.output, re.M)) >= 17
    assert "All processes entering MPI_Finalize" in job.output
    assert sum(job.packets) > 1000
