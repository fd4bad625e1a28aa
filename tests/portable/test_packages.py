"""The packages of `make portable`, where nothing else is installed."""
import json
import os
import re
import shutil

import pytest

from commands import AS_NOBODY, NOBODY, ROOT, WITH_OWN_MOUNTS, conda_environment, run

HEAT = ROOT / "examples/heat.c"
HEAT_IS_RIGHT = re.compile("on 4 ranks .* correct")


@pytest.fixture(scope="module")
def packages(request):
    return request.config.getoption("--build").resolve() / "packages"


@pytest.fixture(scope="module")
def compilers(packages):
    return packages.parent.with_name(f"{packages.parent.name}-portable") / "conda/compilers"


@pytest.fixture(scope="module")
def tree(scratch, packages):
    (scratch / "weft").mkdir()
    run("tar", "-xf", *packages.glob("*.tar.gz"), "-C", scratch / "weft", "--strip-components=1")
    return scratch / "weft"


@pytest.fixture(scope="module")
def bare_root(scratch, compilers, tree):
    """A root file system with glibc 2.28 and a static shell, and in /home some programs that were built for it."""
    root = scratch / "root"
    for name in ["bin", "lib64", "home", "proc", "dev", "sys", "tmp", "var/tmp", "etc"]:
        (root / name).mkdir(parents=True)
    (root / "lib").symlink_to("lib64")
    glibc = next(compilers.glob("*/sysroot/lib64/libc-2.28.so")).parent
    for pattern in ["ld-linux*", "libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0"]:
        shutil.copy(next(glibc.glob(pattern)), root / "lib64")
    shutil.copy(shutil.which("busybox"), root / "bin")
    for name in ["sh", "tar", "mv"]:
        (root / "bin" / name).symlink_to("busybox")
    mpicc = [tree / "bin/mpicc", f"-cc={next(compilers.glob('bin/*-gnu-gcc'))}", "-g", "-O2"]
    programs = {"heat": [HEAT, "-lm"], "static_heat": [HEAT, "-static"],
                "faults": [ROOT / "tests/tools/programs/faults.c", "-pthread"],
                "single_copies": [ROOT / "tests/portable/programs/single_copies.c"]}
    for name, words in programs.items():
        assert run(*mpicc, *words, "-o", root / "home" / name) == ""
    os.chown(root / "home", NOBODY, NOBODY)
    return root


def run_inside(root, script, **options):
    mounting = 'for folder in proc dev sys; do mount --rbind /$folder "$1/$folder"; done'
    entering = f'exec env -i PATH=/bin "$(command -v chroot)" --userspec={NOBODY}:{NOBODY} "$1" sh -ec "cd /home; $2"'
    return run(*WITH_OWN_MOUNTS, "sh", "-ec", f"{mounting}; {entering}", "sh", root, script, **options)


@pytest.fixture(scope="module")
def as_user(bare_root, packages):
    """Runs a script as an ordinary user of that root, who has unpacked the tarball."""
    shutil.copy(*packages.glob("*.tar.gz"), bare_root / "tmp")
    run_inside(bare_root, "tar xzf /tmp/weft-*.tar.gz; mv weft-* mpi")
    return lambda script, **options: run_inside(bare_root, f"PATH=/home/mpi/bin:$PATH; {script}", **options)


@pytest.mark.parametrize("command", ["mpiexec -n 4 ./heat", "WEFT_TRANSPORTS=tcp mpiexec -n 4 ./heat",
                                     "WEFT_TRANSPORTS=tcp mpiexec -n 4 ./static_heat", "mpiexec --check -n 4 ./heat",
                                     "weft sim -n 4 ./heat"])
def test_a_job_runs_with_only_glibc_and_a_shell(as_user, command):
    assert HEAT_IS_RIGHT.search(as_user(command))


def test_the_tools_run_there_too(as_user):
    assert json.loads(as_user("weft info --json"))["left_out"] == {}
    assert "# barrier on 4 ranks" in as_user("mpiexec -n 4 mpi/lib/weft/weft-bench barrier --time 1")
    assert "-lmpi_abi" in as_user("mpicc -show")
    assert re.search(r"MPI_Recv from rank 0.*faults.c:\d+", as_user("mpiexec -n 4 ./faults wrong_tag", succeeds=False))


def test_the_compilers_of_a_newer_system_can_use_it(tree, tmp_path):
    (tmp_path / "a.f90").write_text("use mpi_f08\ncall MPI_Init()\nprint '(a)', 'hello'\ncall MPI_Finalize()\nend\n")
    run(tree / "bin/mpifort", "a.f90", cwd=tmp_path)
    assert run(tree / "bin/mpiexec", "-n", 2, tmp_path / "a.out") == "hello\n" * 2
    for flag in ["-lm", "-static"]:
        assert run(tree / "bin/mpicc", "-O2", HEAT, flag, cwd=tmp_path) == ""
        assert HEAT_IS_RIGHT.search(run(tree / "bin/mpiexec", "-n", 4, tmp_path / "a.out"))


def test_the_man_page_and_completion_know_the_subcommands(tree):
    assert "\\-\\-ranks\\-per\\-node" in (tree / "share/man/man1/weft.1").read_text()
    completing = 'source "$1/share/bash-completion/completions/weft"; COMP_CWORD=1; _weft "$1/bin/weft" do'
    assert run("bash", "-c", f"{completing}; echo $COMPREPLY", "bash", tree) == "doctor\n"


def test_no_search_path_leads_out_of_the_tree(tree):
    lines = run("sh", "-c", 'find "$1" -type f -exec readelf -d {} + 2>&1 | grep PATH', "sh", tree)
    entries = [entry for path in re.findall(r"path: \[(.*)\]", lines) for entry in path.split(":")]
    assert entries and all(entry.startswith("$ORIGIN") for entry in entries)


def test_the_bundled_libraries_have_their_licences(tree):
    for name in ["elfutils", "libgcc", "libboost", "zstd"]:
        assert list((tree / "share/doc/weft/bundled" / name).iterdir())


def test_the_rpm_asks_only_for_glibc_and_a_shell_and_installs(packages, bare_root):
    package, = packages.glob("*.rpm")
    rpm = ["rpm", "--root", bare_root]
    for needed in run(*rpm, "-qp", "--requires", package).splitlines():
        assert re.match(r"(lib(c|m|dl|rt|pthread)\.so|ld-linux|rpmlib|rtld|/bin/sh$)", needed)
    assert ".so" not in run(*rpm, "-qp", "--provides", package)
    run(*rpm, "--install", "--nodeps", "--force-debian", package)
    assert HEAT_IS_RIGHT.search(run_inside(bare_root, "/usr/lib64/weft/bin/mpiexec -n 4 ./heat"))
    loading = run("env", f"MODULEPATH={bare_root}/usr/share/modulefiles", "modulecmd", "sh", "load",
                  f"mpi/weft-{os.uname().machine}")
    assert f"{bare_root}/usr/lib64/weft/bin" in loading
    run(*rpm, "--erase", "--force-debian", "weft")
    assert not (bare_root / "usr/lib64/weft").exists()


def test_conda_forges_mpi4py_runs_in_a_fresh_environment(scratch, packages, monkeypatch):
    monkeypatch.setenv("CONDA_PKGS_DIRS", str(scratch / "cache"))  # the usual one may hold an earlier build
    folder = conda_environment(scratch / "mpi4py", "weft", "mpi4py", channels=[(packages / "conda").as_uri()])
    script = "from mpi4py import MPI; print(MPI.COMM_WORLD.allreduce(1), 'Weft' in MPI.Get_library_version())"
    assert run(folder / "bin/mpiexec", "-n", 4, folder / "bin/python", "-c", script) == "4 True\n" * 4
    assert run(folder / "bin/python", "-c", script) == "1 True\n"


@pytest.fixture(scope="module")
def under_apptainer(scratch, tree, bare_root):
    """Runs two ranks under the host's mpiexec, each by a call of an Apptainer that is not setuid."""
    if os.system(" ".join([*AS_NOBODY, "unshare", "--user", "true"])) != 0:
        pytest.skip("an ordinary user can have no user namespace here")
    folder = conda_environment(scratch / "apptainer", "apptainer")
    (bare_root / tree.relative_to("/")).mkdir(parents=True)
    return lambda *options: run(
        *AS_NOBODY, f"HOME={bare_root}/home", "WEFT_REPORT=1", "WEFT_NODE_TUNING=single_copy_min=65536",
        tree / "bin/mpiexec", "-n", 2, folder / "bin/apptainer", "--silent", "exec", *options, "--bind", tree,
        bare_root, "/home/single_copies", cwd="/")


@pytest.mark.parametrize("options, copies", [(["--sharens"], "single copy"), ([], "two copies")])
def test_ranks_in_apptainer_share_memory(under_apptainer, options, copies):
    printed = under_apptainer(*options)
    assert printed.count(copies) == 2 and len(re.findall(r"rank \d on .*: shm: ", printed)) == 2, printed
    assert "tcp" not in printed
