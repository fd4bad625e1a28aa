"""Random communication programs, and a model of MPI that says which of them deadlock.

    random_programs.py [--threads] BUILD COUNT [FIRST_SEED]

runs COUNT correct and COUNT broken programs in `weft sim`, and lists those that Weft judges otherwise. With
--threads they run under mpiexec, in real time: a thread of its own waits for each request, and meanwhile the
script's thread blocks in one of several ways. That changes no verdict.

The model shares nothing with Weft. It runs a program twice: once letting every call return as early as the
standard allows, and once as late. A program is correct if it ends even in the second run, and broken if it
hangs even in the first; those in between are dropped. Which receive gets which message never depends on
timing, because a wildcard is used only with a tag that has one sender."""
import random
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# `peer` is a rank of the job, or ANY.
Step = namedtuple("Step", "call comm peer tag amount", defaults=(0, 0, 0, 0))
ANY = -1
SHARED_TAGS = 3
WAYS_TO_BLOCK = 8  # see scripted.c
SENDS, RECEIVES = ("send", "ssend", "isend", "issend"), ("recv", "irecv")
COLLECTIVES = ("barrier", "ibarrier", "allreduce", "iallreduce", "bcast")


def members(comm, rank, size):
    return range(rank % 2, size, 2) if comm == 2 else range(size)


def generate(rng):
    """Appends whole operations to the ranks' scripts, so that their order is a way to run them."""
    size = rng.choice([2, 2, 3, 3, 4, 4, 5, 6, 8, 11, 16, 20, 27])
    scripts = [[] for _ in range(size)]
    for number in range(rng.randint(2, 30)):
        rank, comm, kind = rng.randrange(size), rng.choice([0, 0, 1, 2]), rng.random()
        team = members(comm, rank, size)
        if kind < 0.55 and len(team) > 1:
            other = rng.choice([member for member in team if member != rank])
            tag = rng.randrange(SHARED_TAGS) if rng.random() < 0.4 else SHARED_TAGS + number
            amount = [0, 100, 200000][tag % 3]
            source = ANY if tag >= SHARED_TAGS and rng.random() < 0.4 else rank
            scripts[rank].append(Step(rng.choice(SENDS), comm, other, tag, amount))
            if rng.random() < 0.1:
                scripts[other].append(Step("probe", comm, source, tag))
            scripts[other].append(Step(rng.choice(RECEIVES), comm, source, tag, 200000))
        elif kind < 0.7:
            step = Step(rng.choice(COLLECTIVES), comm, rng.choice(team), 0, rng.choice([1, 1, 40000]))
            for member in team:
                scripts[member].append(step)
        elif kind < 0.85:
            scripts[rank].append(Step(rng.choice(["waitany", "waitall"])))
        else:
            scripts[rank].append(Step("sleep", amount=rng.choice([1, 700, 1900, 2300, 3000, 6000])))
    return [script + [Step("waitall")] for script in scripts]


def mutate(rng, scripts):
    script = rng.choice(scripts)
    if len(script) < 2:
        return
    at, kind = rng.randrange(len(script) - 1), rng.random()
    if kind < 0.2:
        del script[at]
    elif kind < 0.35 and script[at].call in SENDS + RECEIVES:
        script[at] = script[at]._replace(tag=1000 + rng.randrange(1000000))
    elif kind < 0.45 and script[at].comm < 2:
        script[at] = script[at]._replace(comm=1 - script[at].comm)
    else:
        script.insert(rng.randrange(len(script) - 1), script.pop(at))


class Model:
    def __init__(self, scripts, is_lenient):
        self.scripts, self.is_lenient = scripts, is_lenient
        self.sent, self.posted = Counter(), Counter()
        self.calls = defaultdict(lambda: defaultdict(list))  # by team and rank

    @staticmethod
    def channel(step, sender, receiver):
        return step.comm, receiver, step.tag, sender if step.tag < SHARED_TAGS else None

    def start(self, rank, step):
        """Returns a test of whether the operation may be complete."""
        if step.call in SENDS:
            channel = self.channel(step, rank, step.peer)
            self.sent[channel] += 1
            place, is_buffered = self.sent[channel], self.is_lenient and step.call in ("send", "isend")
            return lambda: is_buffered or self.posted[channel] >= place
        if step.call in RECEIVES + ("probe",):
            channel = self.channel(step, step.peer, rank)
            place = self.posted[channel] + 1
            self.posted[channel] += step.call != "probe"
            return lambda: self.sent[channel] >= place
        if step.call in COLLECTIVES:
            team = members(step.comm, rank, len(self.scripts))
            calls = self.calls[step.comm, team]
            calls[rank].append(step)
            place, needed = len(calls[rank]), [step.peer] if step.call == "bcast" and self.is_lenient else team
            return lambda: all(len(calls[member]) >= place for member in needed)
        return lambda: True

    def run_rank(self, rank):
        """Yields what the rank waits for."""
        requests, taken = [], 0
        for step in self.scripts[rank]:
            if step.call == "waitany":
                taken = min(taken + 1, len(requests))
                yield lambda: sum(is_done() for is_done in requests) >= taken
            elif step.call == "waitall":
                yield lambda: all(is_done() for is_done in requests)
                requests, taken = [], 0
            elif step.call.startswith("i"):
                requests.append(self.start(rank, step))
            else:
                yield self.start(rank, step)

    def ends(self):
        waits = {self.run_rank(rank): lambda: True for rank in range(len(self.scripts))}
        while ready := [runner for runner, is_over in waits.items() if is_over()]:
            for runner in ready:
                waits[runner] = next(runner, None)
                if waits[runner] is None:
                    del waits[runner]
        return not waits

    def agrees_on_collectives(self):
        return all(a == b for calls in self.calls.values() for steps in calls.values()
                   for a, b in zip(steps, max(calls.values(), key=len)))


def judge(scripts):
    """Returns "correct", "broken" or None."""
    strict, lenient = Model(scripts, False), Model(scripts, True)
    ends_somehow = lenient.ends()
    if not lenient.agrees_on_collectives():
        return None
    if not ends_somehow:
        return "broken"
    return "correct" if strict.ends() else None


def program(seed, wanted):
    rng = random.Random(f"{wanted} {seed}")
    while True:
        scripts = generate(rng)
        for _ in range(rng.randrange(4)):
            mutate(rng, scripts)
        if judge(scripts) == wanted:
            return scripts


def arguments(scripts):
    def text(step):
        peer = step.peer // 2 if step.comm == 2 and step.peer != ANY else step.peer
        return ",".join(map(str, step._replace(peer=peer)))
    return [" ".join(map(text, script)) for script in scripts]


def misjudgement(weft, scripted, seed, wanted):
    """None if Weft comes to the model's verdict, and otherwise what it did."""
    scripts, rng = program(seed, wanted), random.Random(seed)
    # Ranks that compute for an hour must not delay the verdict. Messages that take seconds must not cause one.
    bystanders = rng.choice([0, 2]) if wanted == "broken" and len(scripts) < 15 else 0
    latency = rng.choice([1, 1, 1000, 30000] + ([300000, 1000000] if wanted == "correct" else []))
    command = [weft, "sim", "-n", len(scripts) + bystanders, "--ranks-per-node", rng.choice([1, 2, 4]), "--seed", seed,
               "--latency", latency, "--faults", "delay,reorder,full,pools", scripted, *arguments(scripts)]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)
    if wanted == "correct":
        is_right = done.returncode == 0 and "deadlock" not in done.stderr.replace("no proof of a deadlock", "")
    else:
        is_right = done.returncode == 1 and "weft: deadlock:" in done.stderr and "computed" not in done.stdout
    return None if is_right else f"{wanted} program {seed}: {subprocess.list2cmdline(done.args)}\n{done.stderr}"


def threaded_program(seed, wanted):
    """A small program, in which one rank blocks for longer than a proof takes while another of its threads waits."""
    rng = random.Random(f"threads {wanted} {seed}")
    while True:
        scripts = [[step for step in script if step.call != "sleep"] for script in program(rng.random(), wanted)]
        places = [(script, at) for script in scripts for at, step in enumerate(script)
                  if step.call in ("irecv", "issend")]
        if places and len(scripts) <= 4:
            script, at = rng.choice(places)
            script.insert(at + 1, Step("sleep", tag=rng.randrange(WAYS_TO_BLOCK), amount=3000))
            return scripts


def threaded_misjudgement(mpiexec, scripted, scripts, wanted):
    command = [mpiexec, "--timeout", 50, "-n", len(scripts), scripted, "--threads", *arguments(scripts)]
    done = subprocess.run(list(map(str, command)), input="", capture_output=True, text=True, timeout=120)
    if wanted == "correct":
        is_right = (done.returncode, done.stderr) == (0, "")
    else:
        is_right = done.returncode == 1 and "weft: deadlock:" in done.stderr
    return None if is_right else f"{wanted} program: {subprocess.list2cmdline(done.args)}\n{done.stderr}"


def main(build, count, first=1, has_threads=False):
    tools, failures = Path(build).resolve() / "bin", 0
    with tempfile.TemporaryDirectory() as folder:
        scripted = Path(folder) / "scripted"
        source = Path(__file__).parent / "programs/scripted.c"
        subprocess.run([tools / "mpicc", "-pthread", source, "-o", scripted], check=True)

        def run(seed, wanted):
            if has_threads:
                return threaded_misjudgement(tools / "mpiexec", scripted, threaded_program(seed, wanted), wanted)
            return misjudgement(tools / "weft", scripted, seed, wanted)

        cases = [(seed, wanted) for seed in range(int(first), int(first) + int(count))
                 for wanted in ("correct", "broken")]
        with ThreadPoolExecutor(24 if has_threads else 1) as pool:
            for failure in filter(None, pool.map(run, *zip(*cases))):
                failures += 1
                print(failure, flush=True)
    print(f"{count} correct and {count} broken programs: {failures} misjudged")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*[word for word in sys.argv[1:] if word != "--threads"], has_threads="--threads" in sys.argv))
