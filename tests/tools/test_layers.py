"""Folders of src/ depend one way, and only api/ and the Fortran bindings see mpi.h."""
import json
import re

LAYERS = ["base", "os", "datatype", "bootstrap", "node", "transport", "gpu", "p2p", "coll", "comm", "rma", "io",
          "watch", "runtime", "api", "fortran"]


def includes(weft):
    for path in (weft.root / "src").rglob("*.[ch]pp"):
        layer = path.relative_to(weft.root / "src").parts[0]
        for name in re.findall(r'^#include [<"](.+?)[">]', path.read_text(), re.M):
            yield layer, path, name


def test_every_folder_has_its_place(weft):
    assert {path.name for path in (weft.root / "src").iterdir()} <= set(LAYERS)


def test_a_layer_includes_only_those_before_it(weft):
    assert [(str(path), name) for layer, path, name in includes(weft)
            if name.split("/")[0] in LAYERS[LAYERS.index(layer) + 1:]] == []


def test_only_the_api_includes_the_mpi_header(weft):
    assert {layer for layer, _, name in includes(weft) if name == "mpi.h"} <= {"api", "fortran"}


def test_only_the_runtime_includes_the_shared_memory_transport(weft):
    assert [(str(path), name) for layer, path, name in includes(weft)
            if name.startswith("transport/shm/") and layer not in ("transport", "runtime")] == []


def test_compile_commands_list_every_source_file(weft):
    listed = {entry["file"] for entry in json.loads((weft.build / "compile_commands.json").read_text())}
    sources = {str(path) for folder in ("src", "tools", "tests", "bench", "examples")
               for ending in ("c", "cpp") for path in (weft.root / folder).rglob(f"*.{ending}")}
    assert sources - listed == set()
