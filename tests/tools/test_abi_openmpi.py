"""Open MPI's ABI against the headers and libraries of conda-forge's Open MPI 5, and of Debian's 4 if it is there."""
import re
import sysconfig
from pathlib import Path

import pytest

from test_abi import TYPES, constants, evaluate, output_of, preprocess, prototypes
from test_launchers import PEERS

DEBIAN = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH") / "openmpi"
# What MPI 3.0 removed and the header refuses, and what only Open MPI's own code uses.
PRIVATE = re.compile(r"MPI_(COMBINER_\w+_INTEGER|ATTR_PREDEFINED_KEY_MAX|INFO_KEY_SESSION_PSET_SIZE)$")
OLD_NAMES = ["-DOMPI_OMIT_MPI1_COMPAT_DECLS=0"]


@pytest.fixture(params=[PEERS / "openmpi", DEBIAN], ids=["5", "4"])
def prefix(request):
    if not (request.param / "include/mpi.h").exists():
        pytest.skip(f"no Open MPI in {request.param}")
    return request.param


@pytest.fixture
def theirs(prefix):
    return ["-I", prefix / "include", *OLD_NAMES]


@pytest.fixture
def ours(weft):
    return ["-I", weft.build / "include/weft/openmpi"]


def symbols_named(flags, names):
    """The exported object or function that each constant stands for, if any."""
    text = output_of("cc", "-E", "-P", *flags, "-xc", "-",
                     input="#include <mpi.h>\n" + "".join(f"@ {name}\n" for name in names))
    found = [re.search(r"\b(?:ompi|OMPI_C)_\w+|\bMPI_F\w+_IGNORE", line) for line in text.split("@")[1:]]
    return {name: symbol[0] for name, symbol in zip(names, found) if symbol}


def exports(*libraries):
    """The size of each symbol."""
    rows = [line.split() for line in output_of("nm", "-DS", "--defined-only", *libraries).splitlines()]
    return {row[3]: int(row[1], 16) for row in rows if len(row) == 4}


def test_every_constant_and_type_is_as_in_open_mpi(ours, theirs, tmp_path):
    names = sorted(name for name in constants(theirs) if not PRIVATE.match(name))
    names += re.findall(r"\bOMPI_COMM_TYPE_\w+", preprocess(theirs))
    symbols = symbols_named(theirs, names)
    assert symbols_named(ours, names) == symbols and len(symbols) > 110

    expressions = [name for name in names if name not in symbols]
    expressions += [f"{measure}(MPI_{name})" for name in TYPES for measure in ("sizeof", "_Alignof")
                    if re.search(rf"\bMPI_{name};", preprocess(theirs))]
    expressions += [f"offsetof(MPI_Status, {field})"
                    for field in ("MPI_SOURCE", "MPI_TAG", "MPI_ERROR", "_cancelled", "_ucount")]
    assert evaluate(ours, expressions, tmp_path) == evaluate(theirs, expressions, tmp_path)
    assert len(expressions) > 220


def test_every_exported_object_has_open_mpis_size(weft, prefix, theirs):
    objects = symbols_named(theirs, sorted(constants(theirs))).values()
    reference, own = exports(prefix / "lib/libmpi.so"), exports(weft.build / "lib/weft/openmpi/libmpi.so.40")
    assert set(objects) <= set(own)
    sizes = {name: reference[name] for name in objects if not name.startswith("OMPI_C_")}
    assert {name: own[name] for name in sizes} == sizes and len(sizes) > 90


def test_every_function_is_there_with_open_mpis_prototype(weft, ours, theirs):
    declared = prototypes(theirs)
    assert set(declared) <= set(exports(weft.build / "lib/weft/openmpi/libmpi.so.40")) and len(declared) > 800
    # The compiler refuses a declaration that conflicts with an earlier one. Open MPI's lack some consts.
    known = prototypes(ours)
    source = "\n".join(re.sub(r"__attribute__.*", ";", text, flags=re.S)
                       for name, text in declared.items() if name in known).replace("const ", "")
    header = preprocess(ours).replace("const ", "")
    output_of("cc", "-w", "-fsyntax-only", "-xc", "-", input=header + source)


def test_cpp_functions_get_the_same_names(ours, theirs):
    source = """#include <mpi.h>
    void use(MPI_Comm, MPI_Group, MPI_Datatype, MPI_Op, MPI_Win, MPI_File, MPI_Info, MPI_Errhandler, MPI_Request,
             MPI_Message, MPI_Status, MPI_Aint, MPI_Offset, MPI_Count, MPI_Fint, MPI_User_function*) {}"""
    names = [set(re.findall(r"_Z3use\w+", output_of("c++", "-DOMPI_SKIP_MPICXX", *flags, "-xc++", "-S", "-o", "-",
                                                    "-", input=source))) for flags in (ours, theirs)]
    assert names[0] == names[1] and names[0]


def test_every_fortran_constant_is_as_in_open_mpi(weft, prefix):
    text = "".join(path.read_text() for path in prefix.glob("include/mpif-*.h"))
    reference = {name: int(value) - bool(less) for name, value, less in
                 re.findall(r"parameter *\((\w+) *= *(-?\d+)(-1)?\)", text, re.I)
                 if not PRIVATE.match(name) and not re.match(r"MPI_T_|MPIX_|OMPI_(?!COMM_TYPE)", name)}
    own = dict(re.findall(r"parameter :: (\w+) = (-?\d+)", (weft.build / "include/weft/openmpi/mpif.h").read_text()))
    assert {name: int(own[name]) for name in reference} == reference and len(reference) > 250


def test_every_fortran_procedure_and_common_block_is_there(weft, prefix):
    reference = exports(*(prefix / f"lib/libmpi_{name}.so" for name in ("mpifh", "usempif08", "usempi_ignore_tkr")))
    own = exports(*(weft.build / f"lib/weft/openmpi/{name}.so.40" for name in ("libmpi", "libmpi_mpifh")))
    wanted = {name for name in reference
              if re.fullmatch(r"p?mpix?_\w*[a-z0-9]_|__mpi_\w+_MOD_o?mpi_\w+|ompi_f08_mpi_\w+", name)}
    wanted.discard("pmpi_ineighbor_alltoallv_init_f08_")  # a misspelling, which no interface names
    assert wanted - set(own) == set() and len(wanted) > 1500
    blocks = [name for name in wanted if name.startswith("mpi_fortran_")]
    assert [own[name] for name in blocks] == [reference[name] for name in blocks] and len(blocks) == 9
