"""The standard ABI and MPICH's against the headers of conda-forge's MPICH, and what the libraries export."""
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

MPICH = Path(os.environ.get("MPI_PEERS", Path.home() / ".cache/mpi-peers")) / "mpich"
REFERENCES = MPICH / "include"
EXTENSIONS = Path(__file__).resolve().parents[2] / "spec/calls/extensions.api"
ABIS = ["standard", "mpich"]
LIBRARIES = {"standard": "lib/libmpi_abi.so.1", "mpich": "lib/weft/mpich/libmpi.so.12"}
TYPES = """Aint Offset Count Status Comm Group Datatype Op Win File Session Info Errhandler Request Message T_enum
    T_cvar_handle T_pvar_handle T_pvar_session T_event_registration T_event_instance T_cb_safety
    T_source_order""".split()
# What Weft adds to the standard ABI for old programs, and what only MPICH's own code uses.
NOT_IN_STANDARD_ABI = re.compile(r"MPI_([LU]B|F(08)?_STATUS(ES)?_IGNORE)$")
NOT_IN_WEFT = re.compile(r"MPI_(ABI|H_ABI|(PROTO_H_)?INCLUDED|FILE_DEFINED|AINT_FMT_\w+|COMBINER_\w+_INTEGER"
                         r"|T_\w+(?<!ERR)_INVALID|\w+_T(?<!INT\d_T)(?<!INT\d\d_T))$")

REMOVED_OR_FORTRAN = re.compile(r"MPI_(Address|Errhandler_(create|get|set)|Type_(extent|hindexed|hvector|struct|[lu]b)"
                                r"|Status_\w+2\w+)$")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def own_flags(weft, abi):
    return ["-I", weft.build / "generated" / abi]


def reference_flags(abi):
    if not (REFERENCES / "mpi_abi.h").exists():
        pytest.skip(f"no reference headers in {REFERENCES}; install conda-forge's mpich there, or set MPI_PEERS")
    return ["-I", REFERENCES, *(["-DMPI_ABI"] if abi == "standard" else [])]


def preprocess(flags, *options):
    return output_of("cc", "-E", "-P", *options, *flags, "-xc", "-", input="#include <mpi.h>\n")


def constants(flags):
    macros = re.findall(r"^#define (MPI_[A-Z0-9_]+) ", preprocess(flags, "-dM"), re.M)
    enumerators = re.findall(r"\b(MPI_[A-Z0-9_]+)\s*(?:=|,|})", preprocess(flags))
    return {*macros, *enumerators}


def prototypes(flags):
    found = re.findall(r"\b(\w+ (P?MPIX?_\w+)\([^;]*;)", preprocess(flags))
    return {name: text for text, name in found if not text.startswith("typedef")}


def exports(weft, abi):
    rows = [line.split() for line in output_of("nm", "-D", "--defined-only", weft.build / LIBRARIES[abi]).splitlines()]
    return {name: kind for _, kind, name in rows}


def evaluate(flags, expressions, folder):
    lines = "".join(f'printf("%lld\\n", (long long)({expression}));\n' for expression in expressions)
    source = ("#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\n"
              f"int main(void) {{\n{lines}}}\n")
    output_of("cc", "-w", *flags, "-xc", "-", "-o", folder / "values", input=source)
    return dict(zip(expressions, output_of(folder / "values").split()))


@pytest.mark.parametrize("abi", ABIS)
def test_every_constant_and_type_is_as_in_the_reference(weft, abi, tmp_path):
    theirs = {name for name in constants(reference_flags(abi)) if not NOT_IN_WEFT.match(name)}
    ours = {name for name in constants(own_flags(weft, abi)) if not NOT_IN_WEFT.match(name)}
    if abi == "standard":
        ours = {name for name in ours if not NOT_IN_STANDARD_ABI.match(name)}
    assert ours == theirs and len(ours) > 330

    # In MPICH these are the address of a function.
    expressions = [name for name in sorted(ours) if abi == "standard" or not name.endswith("DUP_FN")]
    expressions += [f"{measure}(MPI_{name})" for name in TYPES for measure in ("sizeof", "_Alignof")]
    expressions += [f"offsetof(MPI_Status, MPI_{field})" for field in ("SOURCE", "TAG", "ERROR")]
    assert evaluate(own_flags(weft, abi), expressions, tmp_path) == \
        evaluate(reference_flags(abi), expressions, tmp_path)


@pytest.mark.parametrize("abi", ABIS)
def test_prototypes_agree_with_the_reference(weft, abi):
    ours = prototypes(own_flags(weft, abi))
    assert {name for name in prototypes(reference_flags("standard")) if "MPIX_" not in name} <= set(ours)
    # The compiler refuses a declaration that conflicts with an earlier one.
    theirs = prototypes(reference_flags(abi))
    # MPI-1 had no const, which MPICH has not added to these two.
    theirs = {name: text for name, text in theirs.items() if not name.endswith(("Type_hindexed", "Type_struct"))}
    source = "#include <mpi.h>\n" + "\n".join(text for name, text in theirs.items() if name in ours)
    output_of("cc", "-fsyntax-only", *own_flags(weft, abi), "-xc", "-", input=source)


@pytest.mark.parametrize("compiler", [["cc", "-xc", "-std=c89"], ["c++", "-xc++", "-std=c++98"]])
def test_the_header_suits_old_languages(weft, compiler):
    output_of(*compiler, "-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-pedantic", "-I", weft.build / "include",
              "-", input="#include <mpi.h>\n")


@pytest.mark.parametrize("abi", ABIS)
def test_the_special_weights_cause_no_warning(weft, abi):
    source = """#include <mpi.h>
    void make(MPI_Comm comm, int* ranks, MPI_Comm* made) {
      MPI_Dist_graph_create(comm, 1, ranks, ranks, ranks, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, made);
      MPI_Dist_graph_create_adjacent(comm, 1, ranks, MPI_UNWEIGHTED, 0, ranks, MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 0,
                                     made);
      MPI_Dist_graph_neighbors(*made, 1, ranks, MPI_UNWEIGHTED, 1, ranks, MPI_UNWEIGHTED);
    }"""
    output_of("cc", "-O2", "-Wall", "-Werror", "-S", "-o", "-", *own_flags(weft, abi), "-xc", "-", input=source)


@pytest.mark.parametrize("abi", ABIS)
def test_a_library_exports_only_its_header_with_weak_aliases(weft, abi):
    exported = exports(weft, abi)
    declared = prototypes(own_flags(weft, abi))
    variables = set(re.findall(r"extern .* (MPI_\w+);", preprocess(own_flags(weft, abi))))
    extensions = {prefix + name for name in re.findall(r"^(\w+)\(.* mpix undeclared ", EXTENSIONS.read_text(), re.M)
                  for prefix in ("MPIX_", "PMPIX_")}
    blocks = {f"{name}_" for name in re.findall(r"/(\w+)/", (weft.root / "spec/fortran/common_blocks.in").read_text())}
    of_mpich = variables | extensions | {"MPIR_Dup_fn", "MPIR_F08_MPI_STATUS_IGNORE_OBJ",
                                         "MPIR_F08_MPI_STATUSES_IGNORE_OBJ"}
    assert set(exported) - set(declared) == blocks | (of_mpich if abi == "mpich" else set())
    functions = {name for name in exported if name in declared and name.startswith("MPI")}
    assert {(exported[name], exported.get("P" + name)) for name in functions} == {("W", "T")}


def test_all_664_functions_are_exported_and_called_by_a_test(weft):
    declared = {name for name in prototypes(own_flags(weft, "standard")) if name.startswith("MPI_")}
    assert len([name for name in declared if not REMOVED_OR_FORTRAN.match(name)]) == 664
    assert declared - set(exports(weft, "standard")) == set()
    # A test program runs all of its cases, so what it imports, it calls.
    programs = [weft.build / f"tests/bin/mpi_{source.parent.name}_{source.stem}"
                for source in (weft.root / "tests/mpi").glob("*/*.cpp")]
    assert declared - set(output_of("nm", "-D", "--undefined-only", *programs).split()) == set()


@pytest.mark.parametrize("program, case, output", [("launched", "library", "Weft 2\n" * 2),
                                                   ("field", "windows", "ok\n")])
def test_a_binary_that_mpich_built_runs_on_weft(weft, unsanitized, tmp_path, program, case, output):
    reference_flags("standard")
    source = weft.root / f"tests/tools/programs/{program}.c"
    output_of(MPICH / "bin/mpicc_abi", "-cc=cc", source, "-o", tmp_path / program)
    assert output_of(weft.bin / "mpiexec", "-n", "2", tmp_path / program, case) == output


@pytest.mark.parametrize("program, case, output", [("launched", "library", "MPIC 2\n" * 2),
                                                   ("field", "windows", "ok\n")])
def test_a_binary_that_weft_built_runs_on_mpich(weft, unsanitized, program, case, output):
    reference_flags("standard")
    environment = os.environ | {"LD_LIBRARY_PATH": str(MPICH / "lib"), "UCX_TLS": "self,sm"}
    assert output_of(MPICH / "bin/mpiexec", "-n", "2", weft.program(program), case, env=environment) == output


def test_both_names_of_the_mpich_library_lead_to_one_copy(weft, unsanitized):
    folder = weft.build / "lib/weft/mpich"
    script = f"""
import ctypes
debian, upstream = ctypes.CDLL("{folder}/libmpich.so.12"), ctypes.CDLL("{folder}/libmpi.so.12")
flag = ctypes.c_int()
debian.MPI_Init(None, None)
upstream.MPI_Initialized(ctypes.byref(flag))
code = upstream.MPI_Comm_set_errhandler(0x44000000, 0x54000001) or upstream.MPIX_Waitall_enqueue(0, None, None)
text = ctypes.create_string_buffer(512)
debian.MPI_Error_string(code, text, ctypes.byref(ctypes.c_int()))
print(flag.value, upstream.MPIX_Query_cuda_support(), text.value.decode())
debian.MPI_Finalize()
"""
    assert output_of(sys.executable, "-c", script).startswith("1 1 MPIX_Waitall_enqueue: Weft does not offer")


FAULT_TOLERANCE = "Comm_(agree|revoke|shrink|get_failed|failure_)"


def test_every_extension_of_mpich_loads_and_one_that_is_not_offered_says_its_name(weft):
    names = {name for name in prototypes(reference_flags("mpich")) if name.startswith("MPIX_")}
    assert len(names) > 10 and names <= set(exports(weft, "mpich"))
    refused = sorted(name for name in names if not re.search("uery_|enqueue|" + FAULT_TOLERANCE, name))
    script = f"""
import ctypes
mpi, world = ctypes.CDLL("{weft.build / LIBRARIES["mpich"]}"), 0x44000000
mpi.MPI_Init(None, None)
mpi.MPI_Comm_set_errhandler(world, 0x54000001)
text = ctypes.create_string_buffer(512)
for name in {refused}:
    arguments = [None, 0, 0, 0, 0, world] if name.endswith(("send", "recv", "_c")) else [world]
    mpi.MPI_Error_string(getattr(mpi, name)(*arguments), text, ctypes.byref(ctypes.c_int()))
    print(text.value.decode().partition(" does not offer")[0])
mpi.MPI_Finalize()
"""
    assert output_of(sys.executable, "-c", script).splitlines() == [f"{name}: Weft" for name in refused]
