"""An installed tree that has been moved, the build systems that look for it, and the packages."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

C_SOURCE = (Path(__file__).parent / "programs/version.c").read_text()
FORTRAN_SOURCE = """program hello
  use mpi_f08
  character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
  integer :: length
  call MPI_Init()
  call MPI_Get_library_version(version, length)
  print '(a)', version(:length)
  call MPI_Finalize()
end program
"""


def shell(script, *arguments, before=(), **options):
    done = subprocess.run([*before, "bash", "-euo", "pipefail", "-c", script, "bash", *map(str, arguments)],
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(weft, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    shell('cmake --install "$1" --prefix "$2"', weft.build, folder / "first")
    return (folder / "first").rename(folder / "moved with spaces")


@pytest.fixture
def build_and_run(prefix, tmp_path):
    """Runs a script that makes the programs c, cxx and fortran in out/, with the module loaded."""
    for name, text in {"a.c": C_SOURCE, "b.cpp": C_SOURCE, "c.f90": FORTRAN_SOURCE}.items():
        (tmp_path / name).write_text(text)

    def run(script):
        shell(f'export MODULEPATH="$1/share/modulefiles"; eval "$(modulecmd bash load weft)"; mkdir out; {script}',
              prefix, cwd=tmp_path)
        for name in ["c", "cxx", "fortran"]:
            assert shell('"$1"', tmp_path / "out" / name).startswith("Weft ")
            assert f"=> {prefix}/lib/" in shell('ldd "$1" | grep libmpi_abi', tmp_path / "out" / name)

    return run


def test_the_wrappers_work(build_and_run):
    build_and_run("mpicc a.c -o out/c; mpicxx b.cpp -o out/cxx; mpifort c.f90 -o out/fortran")


def test_pkg_config_finds_it(build_and_run):
    build_and_run("""eval "cc a.c -o out/c $(pkg-config --cflags --libs weft)"
        eval "c++ b.cpp -o out/cxx $(pkg-config --cflags --libs mpi-cxx)"
        eval "gfortran c.f90 -o out/fortran $(pkg-config --cflags --libs mpi-fort)" """)


def test_cmake_finds_it(build_and_run, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.20)
project(hello C CXX Fortran)
find_package(MPI 5.0 REQUIRED)
if(NOT MPI_Fortran_HAVE_F77_HEADER OR NOT MPI_Fortran_HAVE_F90_MODULE OR NOT MPI_Fortran_HAVE_F08_MODULE)
  message(FATAL_ERROR "a Fortran interface is missing")
endif()
add_executable(c a.c)
add_executable(cxx b.cpp)
add_executable(fortran c.f90)
target_link_libraries(c MPI::MPI_C)
target_link_libraries(cxx MPI::MPI_CXX)
target_link_libraries(fortran MPI::MPI_Fortran)
""")
    build_and_run("cmake -B out -G Ninja; ninja -C out")


def test_meson_finds_it(build_and_run, tmp_path):
    (tmp_path / "meson.build").write_text("""project('hello', 'c', 'cpp', 'fortran')
foreach row : [['c', 'a.c', 'c'], ['cxx', 'b.cpp', 'cpp'], ['fortran', 'c.f90', 'fortran']]
  executable(row[0], row[1], dependencies: dependency('mpi', language: row[2], method: 'config-tool'))
endforeach
""")
    build_and_run("meson setup out; ninja -C out")


def test_autoconf_finds_it(build_and_run, tmp_path):
    checks = "".join(f"AC_LANG([{language}])\nAX_MPI([], [AC_MSG_ERROR([no MPI])])\n"
                     for language in ["C", "C++", "Fortran"])
    (tmp_path / "configure.ac").write_text("m4_include([/usr/share/aclocal/ax_mpi.m4])\nAC_INIT([hello], [1])\n"
                                           f"{checks}AC_CONFIG_FILES([build])\nAC_OUTPUT\n")
    (tmp_path / "build.in").write_text(
        "@MPICC@ a.c -o out/c; @MPICXX@ b.cpp -o out/cxx; @MPIFC@ c.f90 -o out/fortran\n")
    build_and_run("autoconf; ./configure; sh -e build")


def test_the_tools_work_from_there(weft, prefix):
    assert "# barrier on 2 ranks" in weft.run(prefix / "bin/weft", "bench", "barrier", "--time", 1).stdout
    assert f"=> {prefix}/lib/" in shell('ldd "$1/lib/weft/weft-bench" | grep libmpi_abi', prefix)
    paths = shell("""find "$1" -type f -exec readelf -d {} + 2>/dev/null | grep -o 'path: .*' || true""", prefix)
    assert "$ORIGIN" in paths and str(weft.build) not in paths


def test_the_redirect_folder_moves_with_the_tree(prefix):
    for name in ["libmpi_abi.so.1", "libweft_fortran.so.1"]:
        assert (prefix / "lib/weft/redirect" / name).resolve(strict=True) == (prefix / "lib" / name).resolve()
    maps = shell('"$1/bin/mpiexec" cat /proc/self/maps', prefix)
    assert f"{prefix}/lib/weft/redirect/libweft_redirect.so" in maps


def test_the_licences_are_there(prefix):
    assert sorted(path.name for path in prefix.glob("share/doc/weft/LICENSE*")) == [
        "LICENSE", *(f"LICENSE.{name}" for name in
                     ["CLI11", "fmt", "libfabric", "libsodium", "nlohmann-json", "rdma-core"])]


def test_a_link_to_the_module_file_works(prefix, tmp_path):
    (tmp_path / "mpi").symlink_to(next(prefix.glob("share/modulefiles/weft/*")))
    assert shell("""export MODULEPATH=$1; before=$PATH
        eval "$(modulecmd bash load mpi)"; command -v mpiexec
        eval "$(modulecmd bash unload mpi)"; [[ $PATH == "$before" ]]""", tmp_path) == f"{prefix}/bin/mpiexec\n"


def test_every_command_has_a_man_page(prefix):
    pages = {}
    for command in (prefix / "bin").iterdir():
        done = subprocess.run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=2000n",
                               prefix / f"share/man/man1/{command.name}.1"], capture_output=True, text=True, timeout=60)
        assert (done.returncode, done.stderr) == (0, "") and command.name in done.stdout
        pages[command.name] = done.stdout
    assert re.search(r"--timeout SECONDS\s+end the job", pages["mpirun"])
    assert "WEFT_TRANSPORTS=" in pages["weft"] and "--steps N" in pages["weft"]


@pytest.mark.parametrize("line, offered", [
    ("weft be", ["bench"]),
    ("weft info --j", ["--json"]),
    ("weft bench put_f", ["put_fence", "put_flush"]),
    ("mpiexec -n 2 --tag", ["--tag-output"]),
    ("mpirun --bind-to n", ["none", "numa"]),
    ("mpiexec -n 2 ./so", []),
])
def test_completion(prefix, line, offered):
    assert shell("""PATH=$1/bin:$PATH; source "$1/share/bash-completion/completions/$2"; shift
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
        read -ra spec < <(complete -p "$1")
        "${spec[-2]}" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """,
                 prefix, *line.split()).split() == offered


@pytest.fixture(scope="module")
def on_a_copy_of_this_machine(weft, tmp_path_factory):
    """Runs a script where the packages are in /mnt, the sources and the build are gone, and no change lasts."""
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("a private mount namespace needs root")
    packages = tmp_path_factory.mktemp("packages")
    shell('"$1/packaging/make-packages" "$2" "$3"', weft.root, weft.build, packages)
    setting_up = """
        cd "$1"; mount -t tmpfs none /mnt; cp ./* /mnt; cd /mnt
        for folder in etc usr var; do
          mkdir -p {upper,work}/$folder
          mount -t overlay none -o "lowerdir=/$folder,upperdir=upper/$folder,workdir=work/$folder" /$folder
        done
        for gone in "$2" "$3"; do [[ ! -e $gone ]] || mount -t tmpfs none "$gone"; done
        install -d -o nobody home; cd home
        as_user() { setpriv --reuid=nobody --regid=nogroup --clear-groups env -i PATH=/usr/bin:/bin bash -ec "$1"; }
    """
    return lambda script: shell(setting_up + script, packages, weft.build, weft.root,
                                before=["unshare", "--mount", "--propagation", "private"])


def test_a_user_unpacks_the_tarball_and_runs_the_example(on_a_copy_of_this_machine):
    assert re.search("on 4 ranks .* correct", on_a_copy_of_this_machine("""as_user '
        tar xf /mnt/weft-*.tar.gz; mv weft-* "my mpi"; PATH=$PWD/my\\ mpi/bin:$PATH
        mpicc -O2 my*/share/weft/examples/heat.c -o heat -lm; mpiexec -n 4 ./heat'"""))


@pytest.mark.skipif(not shutil.which("mpicc.mpich"), reason="it takes a Debian with another MPI")
def test_the_deb_installs_beside_other_mpis(on_a_copy_of_this_machine):
    printed = on_a_copy_of_this_machine("""
        chosen() { readlink -f /usr/bin/mpi{cc,fort,exec} /usr/include/*/mpi /usr/lib/*/pkgconfig/mpi.pc; }
        before=$(chosen)
        dpkg --no-triggers -i /mnt/weft_*.deb
        [[ $(chosen) == "$before" ]]
        as_user 'mpicc.weft -O2 /usr/lib/weft/share/weft/examples/heat.c -o heat -lm; mpiexec.weft -n 4 ./heat'

        update-alternatives --set mpi /usr/bin/mpicc.weft
        update-alternatives --set mpirun /usr/bin/mpirun.weft
        update-alternatives --set "mpi-$(cc -print-multiarch)" /usr/lib/weft/include
        as_user 'mpiexec --version; mpifort --showme:libs; weft bench barrier --time 1; pkg-config --libs mpi'
        zgrep -q Weft /usr/share/man/man1/mpiexec.1.gz

        dpkg --no-triggers --purge weft
        [[ $(chosen) == "$before" && ! -e /usr/lib/weft ]]""")
    assert re.search("on 4 ranks .* correct", printed)
    for words in ["mpiexec (Weft)", "weft_fortran mpi_abi", "# barrier on 2 ranks", "-L/usr/lib/weft/lib "]:
        assert words in printed
