# mypy: ignore-errors
# (Spack's modules exist only inside Spack.)
from pathlib import Path

from spack.package import conflicts, depends_on, find_libraries, license, provides, requires, version
from spack_repo.builtin.build_systems.cmake import CMakePackage

WRAPPERS = {"mpicc": "mpicc", "mpicxx": "mpicxx", "mpif77": "mpif77", "mpif90": "mpif90", "mpifc": "mpifort"}


class Weft(CMakePackage):
    """An MPI 5.0 library for shared memory, verbs, libfabric and TCP, with the standard, MPICH and Open MPI ABIs."""

    # The clone that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT")
    version("main", branch="main")
    provides("mpi@:5.0")

    requires("platform=linux")
    conflicts("%gcc@:11", msg="Weft needs C++20 as GCC 12 has it")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build")
    depends_on("cmake@3.25:", type="build")
    depends_on("python@3.9:", type="build")
    depends_on("cli11@2")
    depends_on("fmt@9")
    depends_on("nlohmann-json@3")
    depends_on("elfutils")
    depends_on("libsodium")
    depends_on("boost+context")
    # Loaded on demand, through the run path that Spack gives the library.
    depends_on("rdma-core")
    depends_on("libfabric")
    depends_on("pmix@4:")

    def cmake_args(self):
        return [self.define("WEFT_FORTRAN_COMPILER", self["fortran"].fortran)]

    @property
    def libs(self):
        return find_libraries(["libweft_fortran", "libmpi_abi"], root=self.prefix.lib, shared=True)

    def setup_run_environment(self, env):
        for role, wrapper in WRAPPERS.items():
            env.set(role.upper(), self.prefix.bin.join(wrapper))
        env.set("WEFT_CC", self["c"].cc)
        env.set("WEFT_CXX", self["cxx"].cxx)
        env.set("WEFT_FC", self["fortran"].fortran)

    def setup_dependent_build_environment(self, env, dependent_spec):
        for setting, compiler in {"WEFT_CC": "spack_cc", "WEFT_CXX": "spack_cxx", "WEFT_FC": "spack_fc"}.items():
            if path := getattr(dependent_spec.package.module, compiler, None):
                env.set(setting, path)

    def setup_dependent_package(self, module, dependent_spec):
        for role in ("mpicc", "mpicxx", "mpif77", "mpifc"):
            setattr(self.spec, role, self.prefix.bin.join(WRAPPERS[role]))
