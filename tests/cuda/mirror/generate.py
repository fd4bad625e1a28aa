#!/usr/bin/env python3
"""Writes the layer's wrapper of every call in the API table that takes a buffer. `generate.py SPEC OUT`"""
import re
import sys
from pathlib import Path

sys.path.insert(0, sys.argv[1])
from generator import kinds, table  # noqa: E402
from generator.abi import STANDARD  # noqa: E402

IN_WINDOWS_CPP = {"Win_create", "Win_attach", "Win_detach"}
NOT_MIRRORED = {
    "Get_address", "Address",  # the layer moves the addresses where they are used
    "Buffer_attach", "Comm_attach_buffer", "Session_attach_buffer",  # the library uses only the size
    "T_cvar_read", "T_cvar_write", "T_pvar_read", "T_pvar_write", "T_pvar_readreset", "T_event_read",
    "T_event_copy",  # values for a tool
}

# The function of blocks.hpp for each collective, and its arguments after the group.
BLOCKS = {
    "bcast": "bcast root", "gather": "gather root", "gatherv": "gather root", "scatter": "scatter root",
    "scatterv": "scatter root", "allgather": "allgather", "allgatherv": "allgather", "alltoall": "alltoall",
    "alltoallv": "alltoall", "alltoallw": "alltoall", "reduce": "reduce root", "allreduce": "allreduce",
    "scan": "allreduce", "exscan": "exscan sendbuf", "reduce_scatter_block": "reduce_scatter_block sendbuf",
    "reduce_scatter": "reduce_scatter sendbuf recvcounts", "neighbor_allgather": "neighbor_allgather",
    "neighbor_allgatherv": "neighbor_allgather", "neighbor_alltoall": "neighbor_alltoall",
    "neighbor_alltoallv": "neighbor_alltoall", "neighbor_alltoallw": "neighbor_alltoall",
}

# The count and the datatype of a bare `buffer`, by its call and its name.
BARE_BUFFERS = {
    ("Pack", "outbuf"): "outsize, MPI_BYTE", ("Pack_external", "outbuf"): "outsize, MPI_BYTE",
    ("Unpack", "inbuf"): "insize, MPI_BYTE", ("Unpack_external", "inbuf"): "insize, MPI_BYTE",
    ("Reduce_scatter", "sendbuf"): "blocks.sent, datatype", ("Reduce_scatter", "recvbuf"): "blocks.received, datatype",
    ("Fetch_and_op", "origin_addr"): "op != MPI_NO_OP, datatype", ("Fetch_and_op", "result_addr"): "1, datatype",
    ("Compare_and_swap", "origin_addr"): "1, datatype", ("Compare_and_swap", "compare_addr"): "1, datatype",
    ("Compare_and_swap", "result_addr"): "1, datatype",
}

USES = {"": "Use::send", "out": "Use::receive", "inout": "Use::both"}


def is_collective(function):
    return "three_forms" in function.flags


def row_name(function):
    """The name of the table's row that the call is derived from."""
    name = function.name.removesuffix("_c")
    if is_collective(function):
        forms = {parameter.kind.name for parameter in function.parameters}
        name = name[1:].capitalize() if "nonblocking_form" in forms else name.removesuffix("_init")
    return name


def is_buffer(parameter):
    return parameter.kind.name not in ("pointer", "out pointer") and re.match(r"(const )?void \*\{}", parameter.kind.c)


def additions(function, parameter):
    """The statements that add a buffer parameter to the Call."""
    direction, _, kind = parameter.kind.name.rpartition(" ")
    row, use, names = row_name(function), USES[direction], parameter.names
    base, rest = names[0], ", ".join(names[1:])
    blocks = "blocks.received" if direction else "blocks.sent"

    def footprint(of_use, pointer, arguments):
        return f"call.add({of_use}, &{pointer}, Footprint({pointer}, {arguments}));"

    if kind == "buffer" and row in ("Psend_init", "Precv_init"):
        return [f"call.add_partitions({use}, &{base}, partitions, count, datatype);"]
    if kind == "buffer" and (row, base) in BARE_BUFFERS:
        return [footprint(use, base, BARE_BUFFERS[row, base])]
    if kind == "data":
        return [f"call.add({use}, &{base}, {rest});"]
    if kind == "lazy_data" and row == "Bcast":
        return [f"call.add(blocks.sent ? Use::send : Use::receive, &{base}, "
                f"product({names[1]}, blocks.sent + blocks.received), {names[2]});"]
    if kind == "lazy_data" and row.lower().endswith("get_accumulate"):
        return [f"call.add({use}, &{base}, op == MPI_NO_OP ? 0 : {names[1]}, {names[2]});"]
    if kind == "data_pair" and row == "Reduce_local":
        return [footprint(of_use, name, ", ".join(names[2:]))
                for of_use, name in zip(("Use::send", "Use::both"), names)]
    if is_collective(function) and kind == "lazy_data":
        return [f"call.add({use}, &{base}, product({names[1]}, {blocks}), {names[2]});"]
    if is_collective(function) and kind in ("v_data", "w_data", "wide_w_data"):
        return [footprint(use, base, f"{blocks}, {rest}")]
    if is_collective(function) and kind == "data_pair":
        return [footprint("Use::send", names[0], f"product({names[2]}, blocks.sent), {names[3]}"),
                footprint("Use::receive", names[1], f"product({names[2]}, blocks.received), {names[3]}")]
    sys.exit(f"{__file__}: no rule gives the footprint of '{base}' in {function.c_name}")


def completion(function, names, invocation):
    request = ", request" if "request" in names else ""
    if "target_rank" in names:
        return f"call.one_sided({invocation}, win, target_rank{request})"
    if row_name(function).endswith("_begin"):
        return f"call.split_begin({invocation}, fh)"
    if function.name.removesuffix("_c").endswith("_init"):
        return f"call.persistent({invocation}{request})"
    return f"call.{'nonblocking' if request else 'blocking'}({invocation}{request})"


def statements(function):
    names = [name for parameter in function.parameters for name in parameter.names]
    invocation = f"P{function.c_name}({', '.join(names)})"
    row = row_name(function)
    if row.startswith("File_") and row.endswith("_end"):
        return [f"return split_end({invocation}, fh);"]
    lines = ["Call call;"]
    if is_collective(function):
        if row.lower() not in BLOCKS:
            sys.exit(f"{__file__}: no rule gives the blocks of {function.c_name}")
        rule, *arguments = BLOCKS[row.lower()].split()
        lines.append(f"const auto blocks = blocks::{rule}({', '.join(['blocks::Group(comm)', *arguments])});")
    if "target_disp" in names:
        lines.append("target_disp = displacement_in(win, target_rank, target_disp);")
    for parameter in filter(is_buffer, function.parameters):
        lines += additions(function, parameter)
    return [*lines, "call.replace_buffers();", f"return {completion(function, names, invocation)};"]


def main():
    known_kinds = kinds.load()
    text = "// Generated from spec/ by tests/cuda/mirror/generate.py. Do not edit.\n"
    text += "".join(f'#include "cuda/mirror/{header}.hpp"\n' for header in ("blocks", "call", "windows"))
    text += "\nusing namespace mirror;\n"
    for path in sorted(Path(sys.argv[1]).glob("calls/*.api")):
        for function in table.read(path, known_kinds):
            if (function.is_in(STANDARD) and any(map(is_buffer, function.parameters))
                    and row_name(function) not in IN_WINDOWS_CPP | NOT_MIRRORED):
                text += f"\n{function.prototype()} {{\n"
                text += "".join(f"  {line}\n" for line in statements(function)) + "}\n"
    Path(sys.argv[2]).write_text(text)


if __name__ == "__main__":
    main()
