"""The Fortran entry points of one ABI. Each converts its arguments and makes one C call."""
from ..abi import BANNER, HANDLE_TYPES, MPICH, OPEN_MPI, Abi
from ..constants import Constant
from .arguments import DESCRIPTOR, array_length, arguments_of, f08_name, has_choice, is_choice
from .calls import Call
from .modules import value_of


def errhandler_call(call: Call) -> str:
    owner = next((param for param in call.params if param.parameter.kind.owner), None)
    if not owner:
        return "PMPI_Comm_call_errhandler, MPI_COMM_SELF"
    return f"P{owner.base}_call_errhandler, widen<{owner.base}>(*{owner.name})"


def kind_checks(call: Call, f08: bool) -> list[str]:
    """For the datatypes that describe a buffer or go into a new datatype. Queries about a datatype are free."""
    if not has_choice(call) and not call.find("MPI_Datatype", "out"):
        return []
    checks = []
    for param in call.params:
        if param.base != "MPI_Datatype" or param.intent != "in":
            continue
        buffers = [other.name for other in call.params
                   if f08 and other.parameter is param.parameter and is_choice(other)]
        if param.is_array:
            checks.append(f"caller->check_each({param.name}, int({array_length(call, param)}));")
        else:
            checks += [f"caller->check(*{param.name}, {buffer});" for buffer in buffers or ["nullptr"]]
    return ["if (const Caller* caller = Caller::with_changed_kinds(__builtin_return_address(0))) [[unlikely]] {",
            *(f"  {check}" for check in checks), "}"] if checks else []


def definition(call: Call, abi: Abi, f08: bool) -> str:
    """The C++ definition of an entry point, with {} in place of its name."""
    function, arguments = call.function, arguments_of(call, f08)
    parameters = [f"{argument.c_type} {name}" for name, argument in arguments.items() if argument.c_type]
    parameters += ["int* ierror"] * call.has_ierror
    parameters += [f"std::size_t {name}_length" for name, argument in arguments.items() if argument.has_length]
    lines = [line for argument in arguments.values() for line in argument.before]
    # Tools that wrap the C calls see MPICH's Fortran calls too, and not Open MPI's.
    callee = function.c_name if abi is MPICH else f"P{function.c_name}"
    made = f"{callee}({', '.join(argument.passed for argument in arguments.values())})"
    after = [line for argument in arguments.values() for line in argument.after]
    if any(argument.c_type == DESCRIPTOR for argument in arguments.values()):
        lines.insert(0, "Sections sections;")
    if call.has_ierror:
        lines = [*kind_checks(call, f08), *lines, f"const int code = {made};", *after, "if (ierror) *ierror = code;"]
        lines = ["try {", *(f"  {line}" for line in lines), "} catch (...) {",
                 f'  raise_refusal("{function.c_name}", {errhandler_call(call)}, ierror);', "}"]
    else:
        lines.append(f"return {made};" if function.result else f"{made};")
    body = "".join(f"  {line}\n" for line in lines)
    return f"{function.result_type if function.result else 'void'} {{}}({', '.join(parameters)}) {{\n{body}}}\n"


def f77_symbols(call: Call) -> list[str]:
    """Compilers add one underscore, or on request two."""
    names = [call.function.c_name.lower()]
    if any(param.parameter.kind.name == "out pointer" and not param.roles for param in call.params):
        names.append(names[0] + "_cptr")
    # Open MPI's mpi_f08, and Weft's for a compiler whose descriptors it does not know, pass buffers as mpif.h does.
    suffixes = ["_", "__"] * (not call.function.large) + ["_f08_"] * has_choice(call)
    return [prefix + name + suffix for name in names for suffix in suffixes for prefix in ("p", "")]


def f08_symbols(call: Call, abi: Abi) -> list[str]:
    if call.is_old:
        return []
    names = [f08_name(call).lower() + "_"]
    if abi is not MPICH:
        return ["p" + names[0], names[0]]
    if call.function.large:  # as MPICH 4.0 has it
        names.append(names[0].replace("_c_f08", "_f08") + "large_")
    return [name.replace("mpi", prefix, 1) for name in names for prefix in ("pmpi", "mpi", "pmpir")]


def definitions(call: Call, abi: Abi) -> str:
    """One definition serves all three bindings, unless their arguments differ in binary form."""
    symbols_by_text: dict[str, list[str]] = {}
    for f08, symbols in ((False, f77_symbols(call)), (True, f08_symbols(call, abi))):
        if symbols:
            symbols_by_text.setdefault(definition(call, abi, f08), []).extend(symbols)
    return "".join(code.replace("{}", first, 1) + "".join(f"WEFT_ALIAS({other}, {first})\n" for other in others)
                   for code, (first, *others) in symbols_by_text.items())


def handle_variables(abi: Abi, constants: list[Constant]) -> str:
    """Open MPI also exports the predefined handles of mpi_f08 as variables, each under two names."""
    return "".join(f"int {name} = {value_of(constant, abi, constants)};\n" for constant in constants
                   if abi is OPEN_MPI and constant.is_in(abi) and constant.c_type in HANDLE_TYPES
                   for name in (f"ompi_f08_{constant.name.lower().removesuffix('_t')}",
                                f"__mpi_f08_types_MOD_{constant.name.lower()}"))


def text(abi: Abi, constants: list[Constant], calls: list[Call]) -> str:
    code = "\n".join(definitions(call, abi) for call in calls if call.function.is_declared_in(abi))
    code += handle_variables(abi, constants)
    includes = "".join(f'#include "fortran/{name}.hpp"\n'
                       for name in ("attribute_box", "default_kinds", "refusal", "sections", "strings"))
    return (f"// {BANNER}\n{includes}\nusing namespace weft::fortran;\n\n#pragma GCC visibility push(default)\n"
            f'extern "C" {{\n\n{code}\n}}\n#pragma GCC visibility pop\n')
