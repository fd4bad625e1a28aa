"""The MPIs to compare: where they are, how a program is built for each, and how each is launched.

Jobs stay on the loopback interface.
"""
import argparse
import hashlib
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

PEERS_AT = Path(os.environ.get("MPI_PEERS", Path.home() / ".cache/mpi-peers"))
WEFT = "weft"

LOOPBACK = {"UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo", "UCX_WARN_UNUSED_ENV_VARS": "n"}
HYDRA = ("-iface", "lo", "-bind-to", "core")
HYDRA_TCP = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp"}


class Mpi(NamedTuple):
    prefix: Path
    flags: tuple[str, ...] = ()
    env: dict[str, str] = {}
    tcp_env: dict[str, str] = {}
    oversubscribe_flags: tuple[str, ...] = ()
    wrapper_prefix: Path | None = None

    def build(self, sources: list[Path], cache: Path) -> Path:
        """Compiles a program, unless the cache has it for these sources and this MPI."""
        key = hashlib.sha256(bytes(self.prefix) + b"".join(source.read_bytes() for source in sources))
        program = cache / f"{self.prefix.name}-{key.hexdigest()[:12]}"
        if not program.exists():
            cache.mkdir(parents=True, exist_ok=True)
            subprocess.run([(self.wrapper_prefix or self.prefix) / "bin/mpicc", "-O2", "-pthread", "-w",
                            *(source for source in sources if source.suffix == ".c"), "-o", program,
                            f"-Wl,-rpath,{self.prefix}/lib"],
                           check=True, env=os.environ | {"OMPI_CC": "cc", "MPICH_CC": "cc"})
        return program

    def run(self, ranks: int, command: list[str], tcp: bool, seconds: float) -> subprocess.CompletedProcess[str]:
        extra = self.oversubscribe_flags if is_oversubscribed(ranks) else ()
        return subprocess.run(["timeout", "-k", "2", str(seconds), str(self.prefix / "bin/mpiexec"), *self.flags,
                               *extra, "-n", str(ranks), *command],
                              env=os.environ | LOOPBACK | self.env | (self.tcp_env if tcp else {}),
                              stdin=subprocess.DEVNULL, capture_output=True, text=True)


# By the names of their conda-forge packages. Intel's runtime has no wrapper, and shares MPICH's binary interface.
PEERS = {
    "openmpi": Mpi(PEERS_AT / "openmpi", ("--allow-run-as-root",), {"OMPI_MCA_btl_tcp_if_include": "lo"},
                   {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,tcp"}, ("--oversubscribe",)),
    "mpich": Mpi(PEERS_AT / "mpich", HYDRA, {}, HYDRA_TCP),
    "mvapich": Mpi(PEERS_AT / "mvapich", HYDRA, {}, HYDRA_TCP),
    "impi_rt": Mpi(PEERS_AT / "impi_rt", ("-iface", "lo"),
                   {"I_MPI_ROOT": f"{PEERS_AT}/impi_rt", "I_MPI_FABRICS": "shm", "FI_PROVIDER": "tcp",
                    "FI_PROVIDER_PATH": f"{PEERS_AT}/impi_rt/lib", "I_MPI_HYDRA_BOOTSTRAP": "fork"},
                   {"I_MPI_FABRICS": "ofi"}, wrapper_prefix=PEERS_AT / "mpich"),
}


def is_oversubscribed(ranks: int) -> bool:
    return ranks > len(os.sched_getaffinity(0))


def is_installed(mpi: Mpi) -> bool:
    return (mpi.prefix / "bin/mpiexec").exists() and ((mpi.wrapper_prefix or mpi.prefix) / "bin/mpicc").exists()


def install(mpi: Mpi) -> None:
    for prefix in filter(None, (mpi.prefix, mpi.wrapper_prefix)):
        if not (prefix / "bin/mpiexec").exists():
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", prefix.name],
                           check=True, stdout=sys.stderr)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def rank_counts(text: str) -> list[int]:
    return [positive(count) for count in text.split(",")]


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weft", type=Path, default=Path("build"), help="its build folder or prefix (build)")
    parser.add_argument("--peers", help=f"some of {','.join(PEERS)}; by default those under {PEERS_AT}")
    parser.add_argument("--install", action="store_true", help="get missing peers from conda-forge with micromamba")
    parser.add_argument("--other", action="append", default=[], metavar="NAME=PREFIX",
                        help="one more peer, such as another build of Weft")
    parser.add_argument("--rounds", type=positive, default=3, help="runs behind each figure (3)")
    parser.add_argument("--out", type=Path, help="the folder for programs and results (WEFT/results)")
    parser.add_argument("--check", action="store_true", help="exit with 1 if Weft misses a target")


def at_prefix(prefix: Path) -> Mpi:
    return Mpi(prefix.resolve(), tcp_env={"WEFT_TRANSPORTS": "tcp", "WEFT_IFACES": "lo"})


def choose(args: argparse.Namespace) -> dict[str, Mpi]:
    """What the options ask for, with Weft last."""
    if args.peers is None:
        names = [name for name, mpi in PEERS.items() if args.install or is_installed(mpi)]
    else:
        names = [name for name in args.peers.split(",") if name]
    mpis = {}
    for name in names:
        if name not in PEERS:
            sys.exit(f"no peer is called '{name}'; there are {', '.join(PEERS)}")
        mpis[name] = PEERS[name]
        if args.install:
            install(PEERS[name])
    for other in args.other:
        name, _, prefix = other.partition("=")
        if not name or not prefix or name == WEFT:
            sys.exit(f"--other takes NAME=PREFIX with a name other than {WEFT}, not '{other}'")
        mpis[name] = at_prefix(Path(prefix))
    mpis[WEFT] = at_prefix(args.weft)
    for name, mpi in mpis.items():
        if not is_installed(mpi):
            sys.exit(f"{name}: {mpi.prefix} lacks bin/mpiexec or bin/mpicc" + "; try --install" * (name in PEERS))
    if len(mpis) == 1:
        print("There is no peer to compare with; --install gets them.", file=sys.stderr)
    return mpis


def results_folder(args: argparse.Namespace) -> Path:
    folder: Path = args.out or args.weft / "results"
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()
