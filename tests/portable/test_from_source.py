"""An ordinary user builds the committed sources by the README's two commands, on a machine that has a compiler,
CMake, make and Python, but no development package, no Ninja and no Fortran compiler."""
import json
import os
import re

import pytest

from commands import AS_NOBODY, NOBODY, ROOT, WITH_OWN_MOUNTS, conda_environment, run

TARGET = f"{os.uname().machine}-conda-linux-gnu"
PLATFORM = {"x86_64": "linux-64"}.get(os.uname().machine, f"linux-{os.uname().machine}")
# The packages of conda-forge, and their compilers for C and C++.
COMPILERS = {"oldest-gcc": ([f"gxx_impl_{PLATFORM}=11"], f"{TARGET}-gcc", f"{TARGET}-g++"),
             "newest-gcc": ([f"gxx_impl_{PLATFORM}"], f"{TARGET}-gcc", f"{TARGET}-g++"),
             "newest-clang": (["clangxx"], "clang", "clang++")}

# The changes to /usr are in memory, and only this namespace sees them.
REMOVING = r"""
    mount -t tmpfs none /mnt; mkdir /mnt/upper /mnt/work
    mount -t overlay none -o lowerdir=/usr,upperdir=/mnt/upper,workdir=/mnt/work /usr
    dpkg -L $1 | grep -E '^/usr/(include|bin|lib|share/cmake)/' |
      xargs -d '\n' sh -c 'find "$@" -maxdepth 0 ! -type d -delete' sh
    shift; exec "$@"
"""


def absent_packages():
    listed = " ".join(re.findall(r"^build +(.*)", (ROOT / "scripts/packages.txt").read_text(), re.M)).split()
    # Boost's listed package is empty, and depends on those of one version.
    boost = re.findall(r"^ii +([^:\s]+)", run("dpkg", "-l", "libboost*-dev"), re.M)
    return " ".join([name for name in listed if name.endswith("-dev")] + boost + ["ninja-build", "gfortran"])


@pytest.fixture(scope="module")
def repository(scratch):
    run("git", "clone", "--bare", "--no-hardlinks", ROOT, scratch / "weft.git")
    run("chown", "-R", NOBODY, scratch / "weft.git")
    return (scratch / "weft.git").as_uri()


@pytest.mark.parametrize("compiler", ["system", *COMPILERS])
def test_two_commands_give_a_running_job(scratch, repository, compiler):
    home = scratch / f"home-{compiler}"
    home.mkdir()
    os.chown(home, NOBODY, NOBODY)
    settings = [f"HOME={home}"]
    if compiler in COMPILERS:
        packages, c, cxx = COMPILERS[compiler]
        folder = conda_environment(scratch / compiler, *packages, f"sysroot_{PLATFORM}=2.28")
        settings += [f"CC={folder}/bin/{c}", f"CXX={folder}/bin/{cxx}"]

    def as_user(script, **options):
        return run(*WITH_OWN_MOUNTS, "sh", "-ec", REMOVING, "sh", absent_packages(), *AS_NOBODY, *settings,
                   "sh", "-ec", f"PATH=$HOME/installed/bin:$PATH; {script}", cwd=home, **options)

    printed = as_user(f"git clone {repository} weft; make -C weft demo", timeout=3000)
    assert re.search("on 4 ranks .* correct", printed)

    as_user("make -C weft install PREFIX=$HOME/installed; mv weft/build/heat .; rm -rf weft/build")
    left_out = json.loads(as_user("weft info --json"))["left_out"]
    assert sorted(left_out) == ["boost", "fortran", "libdw", "libfabric", "pmix"]
    assert all(f"left out, without {name}: {part}" in printed for name, part in left_out.items())
    assert re.search("on 4 ranks .* correct", as_user("WEFT_TRANSPORTS=tcp mpiexec -n 4 ./heat"))
    assert re.search("on 4 ranks .* correct",
                     as_user("mpicc -static weft/examples/heat.c -o static; mpiexec -n 4 ./static"))
    for command, words in {
        "WEFT_TRANSPORTS=ofi mpiexec -n 2 ./heat": "built without libfabric",
        "WEFT_BOOTSTRAP=pmix mpiexec ./heat": "built without PMIx",
        "mpiexec --check ./heat": "needs libdw",
        "weft sim -n 2 ./heat": "has no simulator",
        "mpicc -pthread weft/tests/tools/programs/faults.c; mpiexec -n 4 ./a.out wrong_tag": "a.out+0x",
    }.items():
        assert words in as_user(command, succeeds=False)
