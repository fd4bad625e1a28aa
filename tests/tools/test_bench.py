"""weft bench, and the scripts that run it beside other MPIs. No test looks at how long anything took."""
import json
import os
import sys
from xml.etree import ElementTree

import pytest

QUICK = ["--time", 1]


def results(done):
    assert done.returncode == 0, done.stderr
    return {entry["name"]: entry for entry in json.loads(done.stdout)["benchmarks"]}


def sizes(entry):
    return [figure["bytes"] for figure in entry["figures"]]


@pytest.mark.parametrize("ranks, window", [(2, "allocate"), (3, "create")])
def test_every_benchmark_runs_and_finds_its_data_right(weft, tmp_path, ranks, window):
    listed = [line.split()[0] for line in weft.run("weft", "bench", "--list").stdout.splitlines()]
    found = results(weft.run("weft", "bench", "-n", ranks, "all", "--sizes", "0,70K", "--window", window, *QUICK,
                             "--json", "-", cwd=tmp_path, timeout=180))
    assert list(found) == listed and {"latency", "thread_latency", "ialltoallw", "get_lock", "write_all"} < set(listed)
    for entry in found.values():
        assert sizes(entry) in ([0, 70 << 10], [0], [8])
        for figure in entry["figures"]:
            assert 0 < figure["min_us"] <= figure["mean_us"] <= figure["max_us"] and figure["repetitions"] > 0
    assert (found["latency"]["ranks"], found["allreduce"]["ranks"]) == (2, ranks)
    assert list(tmp_path.iterdir()) == []


def test_the_overlap_group_times_every_rank_but_the_one_that_computes(weft):
    found = results(weft.run("weft", "bench", "-n", 3, "overlap", "--sizes", "12,300K", "--compute", 1, *QUICK,
                             "--json=-"))
    assert {name: (entry["ranks"], sizes(entry)) for name, entry in found.items()} == {
        "overlap_send": (2, [12, 300 << 10]), "overlap_receive": (2, [12, 300 << 10]),
        "overlap_allreduce": (3, [8, 300 << 10])}
    assert all(0 < figure["min_us"] == figure["max_us"] for figure in found["overlap_send"]["figures"])


def test_sizes_follow_the_options(weft):
    found = results(weft.run("weft", "bench", "ring", "allreduce", "alltoall", "--min", 4, "--max", 20, "--steps", 2,
                             "--buffer", 24, *QUICK, "--json=-"))
    assert [sizes(entry) for entry in found.values()] == [[4, 6, 8, 12, 16, 20], [8, 16], [4, 6, 8, 12]]


def test_under_a_launcher_it_prints_a_table_and_writes_json(weft, tmp_path):
    done = weft.mpiexec("-n", 4, weft.bin / "weft", "bench", "message_rate", "--sizes", "1K", *QUICK,
                        "--json", tmp_path / "a b.json")
    heading, row = (line.split() for line in done.stdout.splitlines()[-2:])
    assert heading[:6] == ["bytes", "repetitions", "minimum/us", "maximum/us", "mean/us", "messages/s"]
    report = json.loads((tmp_path / "a b.json").read_text())
    figure = report["benchmarks"][0]["figures"][0]
    assert report["ranks"] == 4 and report["library"].startswith("Weft")
    assert list(report) == ["library", "ranks", "thread_level", "memory", "benchmarks"] and report["memory"] == "host"
    assert "bare" not in done.stdout + str(figure)
    assert row[:2] == ["1024", str(figure["repetitions"])]
    assert figure["messages_per_s"] == pytest.approx(2e6 / figure["max_us"], rel=1e-4)


def on_the_double(weft, devices=1):
    folders = [str(weft.build / "tests/lib/cuda_double"), os.environ.get("LD_LIBRARY_PATH")]
    return {"LD_LIBRARY_PATH": ":".join(filter(None, folders)), "CUDA_DOUBLE": f"devices={devices}"}


@pytest.mark.parametrize("memory, ranks", [("cuda", 3), ("managed", 2), ("pinned", 2)])
def test_every_benchmark_runs_in_gpu_memory(weft, tmp_path, memory, ranks):
    listed = [line.split()[0] for line in weft.run("weft", "bench", "--list").stdout.splitlines()]
    done = weft.run("weft", "bench", "-n", ranks, "all", "--memory", memory, "--sizes", "0,70K", "--compute", 1, *QUICK,
                    "--json=-", env=on_the_double(weft, devices=2), cwd=tmp_path, timeout=180)
    found, report = results(done), json.loads(done.stdout)
    assert list(found) == listed and report["memory"] == memory
    assert report["gpus"] == {"name": "CUDA double 0", "count": 2, "first_and_last_share": ranks == 3}
    for entry in found.values():
        assert sizes(entry) in ([0, 70 << 10], [0], [8])
        for figure in entry["figures"]:
            assert ("bare_us" in figure) == (memory == "cuda" and entry["group"] == "p2p")


@pytest.mark.parametrize("devices, sharing", [(1, "The ranks share one GPU."), (2, "Each rank has its own GPU.")])
def test_the_bare_copy_stands_beside_the_figure(weft, tmp_path, devices, sharing):
    done = weft.run("weft", "bench", "p2p", "--memory", "cuda", "--sizes", "1K", "--buffer", "2G", *QUICK,
                    "--json", tmp_path / "out.json", env=on_the_double(weft, devices))
    assert f"# Buffers in cuda memory, with CUDA double 0. {sharing}\n" in done.stdout, done.stderr
    for entry in json.loads((tmp_path / "out.json").read_text())["benchmarks"]:
        figure, = entry["figures"]
        rate, amount = ("messages_per_s", 1e6) if entry["name"] == "message_rate" else ("mb_per_s", 1024)
        assert figure[f"bare_{rate}"] == pytest.approx(amount / figure["bare_us"], rel=1e-4)
        assert figure["percent_of_bare"] == pytest.approx(100 * figure[rate] / figure[f"bare_{rate}"], rel=1e-4)
    row = dict(zip(*(line.split() for line in done.stdout.splitlines()[-2:])))
    for column, key in [("bare/us", "bare_us"), ("bare-MB/s", "bare_mb_per_s"), ("%-of-bare", "percent_of_bare")]:
        assert float(row[column]) == pytest.approx(figure[key], rel=1e-4, abs=0.06)


def test_gpu_memory_is_refused_without_a_device(weft):
    done = weft.run("weft", "bench", "--memory", "cuda", env=on_the_double(weft, devices=0))
    assert (done.returncode, done.stdout, done.stderr.count("the CUDA driver finds no device")) == (1, "", 1)


def test_gpu_memory_is_refused_without_a_driver(weft):
    if weft.run(sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')").returncode == 0:
        pytest.skip("this machine has a CUDA driver")
    done = weft.run("weft", "bench", "--memory", "pinned")
    assert (done.returncode, done.stdout, done.stderr.count("the CUDA driver cannot be loaded")) == (1, "", 1)


@pytest.mark.parametrize("words, message", [
    (["latencyy"], "no benchmark or group is called 'latencyy'"),
    (["--max", "2G"], "--max takes a size up to 1G"),
    (["--buffer", "2049M"], "--buffer takes a size up to 2G"),
    (["--memory", "rocm"], "--memory takes host, cuda, managed or pinned, not 'rocm'"),
    (["--sizes", "8,,9"], "--sizes takes a size"),
    (["--min", "2K", "--max", "1K"], "--min 2048 is above --max 1024"),
    (["--time"], "--time needs a value"),
    (["overlap", "--compute", "0"], "--compute takes a whole number"),
    (["--fast"], "there is no option --fast"),
    (["-n", "1"], "at least 2 ranks"),
    (["--json", "/no/such/file"], "cannot write /no/such/file"),
    (["write_all", "--directory", "/no/such"], "cannot make a file in '/no/such'"),
])
def test_a_mistake_is_named(weft, words, message):
    done = weft.run("weft", "bench", *words)
    assert done.returncode != 0 and message in done.stderr


def test_it_builds_with_one_command_and_notices_wrong_data(weft, tmp_path):
    lossy = tmp_path / "lossy"
    built = weft.run("mpicc", "-pthread", *weft.root.glob("bench/program/*.c"),
                     weft.root / "tests/tools/programs/lossy.c", "-o", lossy)
    assert built.returncode == 0, built.stderr
    for name in ["bandwidth", "allreduce", "put_flush", "write_all", "overlap_send", "overlap_receive"]:
        done = weft.mpiexec("-n", 2, lossy, name, "--sizes", 1024, *QUICK, cwd=tmp_path)
        assert done.returncode == 3 and f"wrong data after {name} of 1024 bytes" in done.stderr
    # A buffer on a GPU is checked in pieces, and only the last is wrong.
    for name in ["bandwidth", "allreduce", "put_flush"]:
        done = weft.mpiexec("-n", 2, lossy, name, "--memory", "cuda", "--sizes", "5M", *QUICK, env=on_the_double(weft))
        assert done.returncode == 3 and f"wrong data after {name} of {5 << 20} bytes" in done.stderr


@pytest.mark.parametrize("memory", ["host", "cuda"])
def test_a_buffer_of_several_pieces_is_found_right(weft, memory):
    found = results(weft.run("weft", "bench", "alltoall", "reduce_scatter", "--memory", memory, "--sizes", "5M", *QUICK,
                             "--json=-", env=on_the_double(weft)))
    assert [sizes(entry) for entry in found.values()] == [[5 << 20]] * 2


def script(weft, name, folder, *words):
    done = weft.run(sys.executable, "-B", weft.root / "bench" / name, "--weft", weft.build, "--out", folder, "--peers=",
                    "--other", f"a<b={weft.build}", "--rounds", 1, *words, timeout=180)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_sweep_gives_ratios_and_curves(weft, tmp_path):
    assert "over 2 sizes" in script(weft, "sweep.py", tmp_path, "latency", "--sizes", "0,1K", *QUICK)
    for point in json.loads((tmp_path / "latency-n2.json").read_text()):
        assert point["ratio"] == pytest.approx(point["us"]["weft"] / point["us"]["a<b"])
    picture = ElementTree.parse(tmp_path / "latency-n2.svg")
    assert len(picture.findall("{*}polyline")) == 3
    assert {"Weft", "a<b", "1K"} < {label.text for label in picture.findall("{*}text")}


def test_the_speed_table_has_a_line_for_each_row(weft, tmp_path):
    _, row, summary = script(weft, "table.py", tmp_path, "start/startup/0/n2").splitlines()
    name, unit, theirs, ours, ratio = row.replace("?", "").split()[:5]
    assert (name, unit) == ("start/startup/0/n2", "ms") and "of 1 rows on target" in summary
    assert float(ratio) == pytest.approx(float(ours) / float(theirs), rel=0.01, abs=0.01)
    assert f"geometric mean {ratio}, median {ratio};" in summary


def test_the_kernels_of_the_speed_table_find_their_data_right(weft, tmp_path):
    sources, program = weft.root / "bench/yardstick", tmp_path / "yardstick"
    built = weft.run("mpicc", "-pthread", sources / "yardstick.c", "-o", program)
    assert built.returncode == 0, built.stderr
    rows = [line.split() for line in (sources / "rows.txt").read_text().splitlines()[1:]]
    for kernel in sorted({kernel for group, kernel, *_ in rows if group == "app"} | {"threads_own_comms"}):
        done = weft.mpiexec("--timeout", 50, "-n", 2, program, kernel, 4096)
        assert done.returncode == 0 and done.stdout.startswith("figure "), (kernel, done.stderr)


def test_only_runs_at_one_distance_are_compared(weft, monkeypatch):
    monkeypatch.syspath_prepend(weft.root / "bench")
    from rounds import Run, compare

    def replay(*runs):
        left = list(runs)
        return lambda _: {8: left.pop(0) if len(left) > 1 else left[0]}

    moving, far = Run(0.1, 60, 280), Run(0.4, 280, 290)
    point = compare({"peer": replay(Run(0.2, 60, 60), Run(0.8, 270, 280)), "broken": lambda _: {},
                     "weft": replay(moving, far)}, rounds=1)[8]
    assert (point.figures, point.ratio, point.is_fair) == ({"peer": 0.8, "weft": 0.4}, 0.5, True)
    assert not compare({"peer": replay(Run(0.2, 60, 60)), "weft": replay(far)}, rounds=1)[8].is_fair
