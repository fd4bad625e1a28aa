"""`--profile` and `--trace`, under mpiexec and in `weft sim`. Exact times are checked in the simulator."""
import json
import re
import shutil
import signal
import subprocess
from collections import Counter

import pytest

from browser import Browser
from conftest import PROGRAMS
from jobs import running
from slurm_cluster import installed

NETWORK = {"WEFT_TRANSPORTS": "shm,tcp", "WEFT_IFACES": "eth0"}
ODD_NAME = '<!--<script><img src=x onerror=document.title=1>"&amp;\\?\ufffd.c:3 (oddly_named)'


@pytest.fixture(scope="module")
def program(weft):
    return weft.program("profiled")


@pytest.fixture
def simulator(weft):
    if not (weft.build / "lib/weft/sim").exists():
        pytest.skip("builds with sanitizers have no simulator")


@pytest.fixture
def profile_of(weft, program, tmp_path):
    def run(launch, ranks, *arguments, options=()):
        done = launch(f"--profile={tmp_path}/p.json", *options, "-n", ranks, program, *arguments)
        assert (done.returncode, done.stderr) == (0, f"weft: the profile is in {tmp_path}/p.json\n")
        return json.loads((tmp_path / "p.json").read_text())
    return run


def place(comment, function):
    lines = (PROGRAMS / "profiled.c").read_text().splitlines()
    return f"profiled.c:{next(i for i, line in enumerate(lines, 1) if f'/* {comment} */' in line)} ({function})"


def sites_of(profile, call):
    return [site for site in profile["sites"] if site["call"] == call]


def per_rank(profile, figure):
    return [rank[figure] for rank in profile["ranks"]]


def events_in(path, phase):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == phase]


def messages_in(path):
    """Pairs of a flow's start and end, each of which must lie in a slice of its thread."""
    slices = {}
    for event in events_in(path, "X"):
        slices.setdefault((event["pid"], event["tid"]), []).append(event)
    starts, ends = ({event["id"]: event for event in events_in(path, phase)} for phase in "sf")
    assert starts.keys() == ends.keys()
    for event in [*starts.values(), *ends.values()]:
        assert any(0 <= event["ts"] - call["ts"] <= call["dur"] + 1e-6 for call in slices[event["pid"], event["tid"]])
    return [(starts[number], ends[number]) for number in starts]


def test_callers_bytes_and_ranks(weft, profile_of):
    profile = profile_of(weft.mpiexec, 4, "solver")
    assert (profile["format"], profile["version"], profile["size"], profile["complete"]) == ("weft-profile", 1, 4, True)
    for call in ("MPI_Isend", "MPI_Irecv"):
        by_caller = [(site["callers"][0].split()[1], site["calls"], site["bytes"]) for site in sites_of(profile, call)]
        assert sorted(by_caller) == [("(pressure)", 40, 20_000), ("(pressure)", 40, 40_000),
                                     ("(velocity)", 40, 2_000_000), ("(velocity)", 40, 4_000_000)]
    waits = sites_of(profile, "MPI_Waitall")[0]
    assert waits["at"] == place("halo waits", "halo")
    assert [caller.split()[1] for caller in waits["callers"]] == ["(pressure)", "(solver)", "(main)"]
    assert per_rank(profile, "calls") == [114] * 4
    assert per_rank(profile, "bytes_sent") == per_rank(profile, "bytes_received") == [1_515_000] * 4
    assert profile["traffic"][:2] == [{"from": 0, "to": 1, "messages": 20, "bytes": 1_010_000},
                                      {"from": 0, "to": 3, "messages": 20, "bytes": 505_000}]
    assert 2 in [finding["ranks"][0] for finding in profile["findings"] if finding["ranks"]]


def test_the_bytes_of_each_kind_of_call(weft, profile_of, tmp_path):
    profile = profile_of(weft.mpiexec, 2, "kinds", tmp_path / "data")
    expected = {"Sendrecv": 40, "Sendrecv_replace": 80, "Send": 0, "Recv": 0, "Startall": 800, "Issend": 100,
                "Imrecv": 100, "Irecv": 0, "Alltoall": 28, "Alltoallv": 120, "Allgatherv": 60, "Put": 300, "Get": 500,
                "File_write_at_all": 1200}
    assert {call: sites_of(profile, f"MPI_{call}")[0]["bytes"] for call in expected} == expected
    assert profile["traffic"] == [{"from": 0, "to": 1, "messages": 10, "bytes": 1080},
                                  {"from": 1, "to": 0, "messages": 8, "bytes": 280}]


@pytest.mark.parametrize("ranks, options", [(4, []), (50, ["--ranks-per-node", 7]), (96, ["--topology", "1x2x48"])])
def test_waiting_is_charged_to_the_late_rank_and_its_code(weft, simulator, profile_of, ranks, options):
    profile, late = profile_of(weft.sim, ranks, "solver", options=options), ranks * 2 // 3
    expected = [(ranks - 1) * {late: 0.35, 0: 0.1}.get(rank, 0) for rank in range(ranks)]
    assert per_rank(profile, "waited_for_seconds") == pytest.approx(expected, abs=0.012 * ranks)
    assert profile["ranks"][1]["waiting_seconds"] == pytest.approx(0.45, abs=0.02)
    code = profile["late"][0]
    assert [profile["sites"][code[end]]["at"] for end in ("after", "before")] == [
        place("halo waits", "halo"), place("solver reduces", "solver")]
    first, second, _ = profile["findings"]
    assert (first["ranks"], first["title"]) == ([late], f"Rank {late} keeps other ranks waiting")
    assert place("solver reduces", "solver") in first["detail"] and "Move work" in first["advice"]
    assert second["ranks"] == [0] and "next to no time on the other ranks" in second["advice"]


@pytest.mark.parametrize("how", ["named", "wildcard", "probe", "test", "status"])
def test_a_chain_of_waits_is_followed_to_its_end(weft, simulator, profile_of, how):
    profile = profile_of(weft.sim, 4, "chain", how)
    assert per_rank(profile, "waited_for_seconds") == pytest.approx([0, 0, 0, 0.9], abs=0.01)


def test_ranks_that_are_late_in_turn(weft, simulator, profile_of):
    profile = profile_of(weft.sim, 6, "turns")
    assert per_rank(profile, "waited_for_seconds") == pytest.approx([0.09] * 6, abs=0.01)
    assert (profile["findings"][0]["title"], profile["findings"][0]["ranks"]) == (
        "Ranks wait for each other in turn", [])


@pytest.mark.parametrize("options", [["--ranks-per-node", 8], ["--topology", "1x1x32"]])
def test_ranks_that_are_late_together_share_the_time(weft, simulator, profile_of, options):
    profile = profile_of(weft.sim, 32, "halves", options=options)
    shares = per_rank(profile, "waited_for_seconds")
    assert shares[:16] == pytest.approx([0] * 4 + [0.6] * 4 + [0] * 8, abs=0.04)
    assert sum(shares[16:]) == pytest.approx(16 * 0.2, abs=0.04)  # by the first half, in MPI_Finalize
    assert "Ranks 4-7 keep other ranks waiting" in [finding["title"] for finding in profile["findings"]]


def test_the_latency_of_messages_is_charged_to_no_rank(weft, simulator, profile_of):
    profile = profile_of(weft.sim, 2, "ping_pong", 1000, options=["--node-latency", 20])
    assert profile["waiting_seconds"] == 0
    assert (profile["findings"][0]["kind"], profile["findings"][0]["title"]) == (
        "latency", "Many small calls of MPI_Recv")


def test_the_printed_profile(weft, simulator, program):
    text = weft.sim("--profile", "-n", 12, program, "solver").stderr
    assert re.search(r"by caller +calls +time/rank +of MPI +bytes +at < called from\n", text)
    assert re.search(r"MPI_Allreduce +120 .* 960 B  profiled.c:\d+ \(solver\) < profiled.c:\d+ \(main\)\n", text)
    assert re.search(r"rank +computing +in MPI +waiting +waited for +sent +received +host\n  8 +400.0 ms", text)
    assert "\n  1. Rank 8 keeps other ranks waiting: 6" in text


def test_a_simulation_runs_the_same_with_a_profile(weft, simulator, program, tmp_path):
    def packets(*options):
        weft.sim("-n", 5, "--seed", 3, "--trace", tmp_path / "packets", *options, program, "solver")
        return (tmp_path / "packets").read_text()

    assert packets() == packets("--profile") != ""


@pytest.mark.parametrize("launcher", ["mpiexec", "sim"])
def test_a_trace_has_each_call_and_message(weft, request, program, tmp_path, launcher):
    if launcher == "sim":
        request.getfixturevalue("simulator")
    done = getattr(weft, launcher)("--trace", "t.json", "-n", 3, program, "solver", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, f"weft: the trace is in {tmp_path}/t.json\n")
    calls = [event for event in events_in(tmp_path / "t.json", "X") if event["cat"] == "call"]
    assert Counter(call["pid"] for call in calls) == {0: 114, 1: 114, 2: 114}
    send = next(call for call in calls if call["name"] == "MPI_Isend")
    assert (send["args"]["peer"], send["args"]["tag"], send["args"]["bytes"]) == (1, 1, 1000)
    messages = messages_in(tmp_path / "t.json")
    assert len(messages) == 120
    assert all(start["ts"] <= end["ts"] and start["args"]["to"] == end["pid"] for start, end in messages)


def test_threads_and_polling_in_a_trace(weft, program, tmp_path):
    weft.mpiexec("--trace", tmp_path / "t.json", "-n", 2, program, "threads")
    exchanges = [call for call in events_in(tmp_path / "t.json", "X") if call["name"] == "MPI_Sendrecv_replace"]
    assert sorted(Counter(call["tid"] for call in exchanges).values()) == [100] * 4
    assert len(messages_in(tmp_path / "t.json")) == 400

    for how, name in [("test", "MPI_Test"), ("status", "MPI_Request_get_status")]:
        weft.mpiexec("--trace", tmp_path / "t.json", f"--profile={tmp_path}/p.json", "-n", 2, program, "chain", how)
        polls = sites_of(json.loads((tmp_path / "p.json").read_text()), name)[0]["calls"]
        assert 0 < sum(call["name"] == name for call in events_in(tmp_path / "t.json", "X")) < polls


def test_any_thread_may_make_queries(weft, profile_of):
    profile = profile_of(weft.mpiexec, 1, "queries", options=["-bind-to", "none"])
    assert [site["calls"] for site in sites_of(profile, "MPI_Is_thread_main")] == [100_000] * 2


def test_a_profile_of_a_checked_job_says_so(weft, profile_of):
    for options in ([], ["--check"]):
        notes = profile_of(weft.mpiexec, 2, "ping_pong", 10, options=options)["notes"]
        assert any("--check" in note for note in notes) == bool(options)


@pytest.mark.parametrize("abi", ["standard", "openmpi"])
def test_a_site_is_the_users_line_behind_an_inlined_wrapper(weft, unsanitized, tmp_path, abi):
    made = weft.run("mpicxx", f"--abi={abi}", "-g", "-O2", PROGRAMS / "wrapped.cpp", "-o", tmp_path / "wrapped")
    assert made.returncode == 0, made.stderr
    assert weft.mpiexec("--profile=p.json", "-n", 2, "./wrapped", "correct", cwd=tmp_path).returncode == 0
    site, = sites_of(json.loads((tmp_path / "p.json").read_text()), "MPI_Recv")
    assert (site["at"], site["bytes"]) == ("wrapped.cpp:201 (heat::Grid::exchange)", 4)
    assert [caller.split()[1] for caller in site["callers"]] == ["(main)"]


def test_a_full_trace_says_so_and_the_profile_goes_on(weft, simulator, program, tmp_path):
    done = weft.sim("--trace", tmp_path / "t.json", f"--profile={tmp_path}/p.json", "-n", 2, program, "ping_pong",
                    20000, env={"WEFT_TRACE_EVENTS": "200"})
    assert "the trace was full on 2 ranks" in done.stderr
    assert len(events_in(tmp_path / "t.json", "X")) + 2 * len(messages_in(tmp_path / "t.json")) == 200
    assert len(events_in(tmp_path / "t.json", "i")) == 2
    assert sites_of(json.loads((tmp_path / "p.json").read_text()), "MPI_Send")[0]["calls"] == 40000


def test_the_clocks_of_hosts_are_aligned(weft, program, make_cluster, tmp_path):
    if subprocess.run(["unshare", "--time", "true"], capture_output=True).returncode != 0:
        pytest.skip("there are no time namespaces")
    cluster = make_cluster(3)
    ssh = tmp_path / "ssh"  # node2's clock is 2,000 s ahead, and node3's 3,000 s
    ssh.write_text(f'#!/bin/sh\nexec unshare --time --fork --monotonic ${{1#node}}000 {cluster.ssh} "$@"\n')
    ssh.chmod(0o755)

    def run(*arguments):
        return weft.run("/usr/bin/env", *cluster[0].enter, weft.bin / "mpiexec", "-hosts", "node1,node2:2,node3",
                        "--trace", tmp_path / "t.json", f"--profile={tmp_path}/p.json", *arguments,
                        env=NETWORK | {"WEFT_SSH": str(ssh)})

    assert run(program, "solver").returncode == 0
    profile, messages = json.loads((tmp_path / "p.json").read_text()), messages_in(tmp_path / "t.json")
    error = profile["clock_error_seconds"]
    assert per_rank(profile, "host") == ["node1", "node2", "node2", "node3"] and 0 < error < 1
    assert len(messages) == 160 and all(-2e6 * error <= end["ts"] - start["ts"] < 30e6 for start, end in messages)

    done = run(program, "deadlock")
    profile = json.loads((tmp_path / "p.json").read_text())
    assert done.returncode == 1 and "deadlock" in done.stderr
    assert not profile["complete"] and per_rank(profile, "rank") == [0, 1, 2, 3] and profile["seconds"] < 60


def test_under_hydra(weft, program, tmp_path):
    done = weft.run(installed("mpiexec.hydra"), "-n", 3, program, "odd", env={"WEFT_PROFILE": "p.json"}, cwd=tmp_path)
    assert json.loads((tmp_path / "p.json").read_text())["complete"], done.stderr


def stopped_by_sigterm(*command):
    with running(*command) as job:
        assert job.stdout.readline() == "ready\n"
        job.send_signal(signal.SIGTERM)
        return job.communicate(timeout=30)[1], job.returncode


def test_sigterm(weft, program, tmp_path):
    _, status = stopped_by_sigterm(weft.bin / "mpiexec", f"--profile={tmp_path}/p.json", "--trace", tmp_path / "t.json",
                                   "-n", 3, program, "hang")
    profile = json.loads((tmp_path / "p.json").read_text())
    assert status == 128 + signal.SIGTERM and not profile["complete"]
    assert [(site["at"], site["unfinished"]) for site in profile["sites"] if site["unfinished"]] == [
        (place("hangs", "hang"), 2)]
    assert profile["findings"][0]["ranks"] == [1] and profile["late"][0]["before"] is None
    assert [call["pid"] for call in events_in(tmp_path / "t.json", "X") if "unfinished" in call["args"]] == [0, 2]


def test_timeout(weft, program):
    done = weft.mpiexec("--profile", "--timeout", 2, "-n", 3, program, "hang")
    assert done.returncode == 124 and done.stderr.count("weft: profile of 3 ranks") == 1, done.stderr
    assert "ended before MPI_Finalize" in done.stderr and "1. Rank 1 keeps other ranks waiting" in done.stderr


def test_a_simulation_that_is_ended(weft, simulator, program):
    done = weft.sim("--profile", "--time-limit", 3, "-n", 3, program, "hang")
    assert done.returncode == 124 and "profile of 3 ranks over 3.00 s: 67% of the time" in done.stderr
    for how in ("sleep", "spin"):
        text, status = stopped_by_sigterm(weft.bin / "weft", "sim", "--profile", "-n", 3, program, "hang", how)
        assert status == 128 + signal.SIGTERM and "1. Rank 1 keeps" in text and "SIGTERM ended the job" in text


def test_a_spawned_job_writes_a_file_of_its_own(weft, program, tmp_path):
    assert weft.mpiexec("--profile=p.json", "-n", 1, program, "spawn", cwd=tmp_path).returncode == 0
    parent, (child,) = json.loads((tmp_path / "p.json").read_text()), tmp_path.glob("p.j*.json")
    assert (parent["size"], json.loads(child.read_text())["size"]) == (1, 2)
    assert parent["traffic"] == [{"from": 0, "to": None, "messages": 1, "bytes": 5}]


@pytest.mark.parametrize("options, words", [
    (["--profile=notes.txt"], "--profile is 'notes.txt', but must name a file that ends in .json or .html"),
    (["--profile=/no/such/p.html"], "cannot write the profile to /no/such/p.html: No such file"),
    (["--trace", "/no/such/t.json"], "cannot write the trace to /no/such/t.json: No such file"),
    (["--profile=same.json", "--trace", "same.json"], "cannot both go to"),
])
def test_a_bad_file_is_refused_before_the_job_starts(weft, tmp_path, options, words):
    for launch in (weft.mpiexec, weft.sim):
        done = launch(*options, "-n", 1, "echo", "started", cwd=tmp_path)
        assert done.returncode != 0 and done.stdout == "" and words in done.stderr


def test_a_profile_that_cannot_be_written_is_printed(weft, program):
    done = weft.run(program, "odd", env={"WEFT_PROFILE": "/no/such/p.json"}, errors="replace")
    assert done.returncode == 0 and "cannot write the profile to /no/such/p.json" in done.stderr
    assert "profile of 1 rank over" in done.stderr and ODD_NAME in done.stderr


def test_damaged_records_are_refused(weft):
    for records, words in [("x" * 10, "cut short"), ("x" * 10000, "damaged")]:
        done = weft.run("weft", "profile-report", input=records)
        assert done.returncode == 1 and words in done.stderr


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not shutil.which("chromium") or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("this needs Chromium, and root for a network namespace")
    started = Browser(tmp_path_factory.mktemp("chromium"))
    yield started
    started.close()


def open_page(browser, path):
    browser.open(path)
    assert browser.seen("Runtime.exceptionThrown", "Log.entryAdded") == []
    assert [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")] == [path.as_uri()]


def pixels_in_colour(browser, canvas, colour):
    return browser.evaluate(f"""(() => {{
        const canvas = byId("{canvas}"), wanted = rgb("{colour}");
        const data = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
        return data.filter((_, at) => at % 4 === 0 && wanted.every((value, i) => data[at + i] === value)).length;
    }})()""")


def tooltip_at(browser, *place):
    browser.mouse("Moved", *place)
    return browser.texts("#tooltip")[0]


def test_the_page_of_four_ranks(weft, browser, program, tmp_path):
    weft.mpiexec(f"--profile={tmp_path}/p.html", "-n", 4, program, "solver")
    open_page(browser, tmp_path / "p.html")
    findings = browser.texts("#findings h3")
    assert len(findings) == 3 and "Rank 2 keeps other ranks waiting" in findings
    assert all(pixels_in_colour(browser, "timeline", colour) > 1000 for colour in ("computing", "late", "waiting"))
    assert tooltip_at(browser, "#timeline", 0.5, 0.5).startswith("Rank 2 at ")
    assert tooltip_at(browser, "#traffic", 0.42, 0.2) == "From rank 0 to rank 1\n986 KiB in 20 messages"
    assert browser.texts("#ranks td:first-child") == ["0", "1", "2", "3"]
    browser.click("#ranks th:first-child button")
    assert browser.texts("#ranks td:first-child") == ["3", "2", "1", "0"]


def test_the_page_of_a_thousand_ranks(weft, simulator, browser, program, tmp_path):
    weft.sim(f"--profile={tmp_path}/p.html", "-n", 1000, "--connect", 0, program, "solver")
    assert (tmp_path / "p.html").stat().st_size < 2_000_000
    open_page(browser, tmp_path / "p.html")
    assert browser.texts("#findings h3")[0] == "Rank 666 keeps other ranks waiting"
    assert browser.texts("#ranks td:first-child")[:2] == ["666", "0"]
    assert pixels_in_colour(browser, "traffic", "most-traffic") > 100
    assert "waiting for rank 0\nin MPI_Bcast" in tooltip_at(browser, "#timeline", 0.9, 0.5)
    late_pixels = pixels_in_colour(browser, "timeline", "late")
    assert late_pixels > 500
    browser.mouse("Pressed", "#timeline", 0.2, 0.6)
    browser.mouse("Released", "#timeline", 0.4, 0.67)
    assert pixels_in_colour(browser, "timeline", "late") > 2 * late_pixels
    browser.click("#whole-run")
    assert pixels_in_colour(browser, "timeline", "late") == late_pixels


def test_names_stay_text(weft, browser, program, tmp_path):
    named = shutil.copy(program, tmp_path / "<b>PROFILE_DATA")
    weft.mpiexec(f"--profile={tmp_path}/p.html", "--trace", tmp_path / "t.json", "-n", 2, named, "odd")
    assert ODD_NAME in [call["args"]["at"] for call in events_in(tmp_path / "t.json", "X")]
    open_page(browser, tmp_path / "p.html")
    assert browser.evaluate("document.title") == "<b>PROFILE_DATA: MPI profile"
    assert ODD_NAME in browser.texts("#sites code") and browser.texts("img") == []
