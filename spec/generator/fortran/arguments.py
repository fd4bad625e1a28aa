"""For each C parameter: its Fortran declaration, and the C++ that converts the Fortran argument for C."""
from dataclasses import dataclass, field
from typing import Optional

from ..abi import HANDLE_TYPES
from ..rows import TableError
from .callbacks import ADDRESS, CALLBACKS, COUNT
from .calls import Call, CParameter

NUMBERS = {"int": "integer", "MPI_Aint": ADDRESS, "MPI_Count": COUNT, "MPI_Offset": "integer(kind=MPI_OFFSET_KIND)",
           "double": "real(kind=8)"}
DESCRIPTOR = "const ArrayDescriptor*"
# Kinds whose count applies to each rank's share, or to two buffers, so that no datatype can stand for a section.
COLLECTIVE = ("lazy_data", "data_pair", "v_data", "w_data", "wide_w_data")


@dataclass
class Argument:
    c_type: str  # in the entry point; empty if Fortran has no such argument
    passed: str  # to the C call
    declared: str = ""  # the Fortran type and attributes
    shape: str = ""
    intent: str = ""
    has_length: bool = False  # a hidden argument, NAME_length
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)  # these may read `code`


def number(call: Call, param: CParameter) -> Argument:
    name, is_narrow = param.name, param.base == "MPI_Aint" and "removed" in call.roles
    by_address = param.is_pointer or param.is_array
    argument = Argument(f"{param.base}*", name if by_address else f"*{name}",
                        "logical" if param.kind == "bool" else NUMBERS[param.base], "(*)" * param.is_array,
                        param.intent)
    if is_narrow:
        argument.c_type, argument.passed = "int*", converted(call, param)
    elif param.kind == "range":
        argument.shape, argument.passed = "(3, *)", f"reinterpret_cast<int(*)[3]>({name})"
    elif param.kind == "index" and param.intent == "out":
        count = call.after(param, -1).name if param.is_array else "nullptr"
        argument.after = [f"count_from_one(code, {name}, {count});"]
    elif role := min(param.roles & {"weights", "errcodes"}, default=""):
        argument.passed, argument.intent = f"as_{role}({name})", "in" * param.is_const
    elif "attribute_key" in param.roles:
        argument.passed = f"as_key(*{name})"
    elif "new_key" in param.roles:
        argument.after = [f"if (code == MPI_SUCCESS) note_fortran_key(*{name});"]
    elif "string_capacity" in param.roles:
        text = call.after(param).name
        argument.passed = f"{text}_.capacity({name})" if param.is_pointer else f"{text}_.at_most(*{name})"
    elif param.kind == "text":
        argument.after = [f"{call.after(param, -1).name}_.measure({name});"]
    return argument


def array_length(call: Call, param: CParameter) -> str:
    if param.kind == "requests":
        return f"*{param.parameter.names[0]}"
    if param.kind.endswith("w_data"):
        buffer = call.after(param, -3)
        if param.kind == "wide_w_data":
            return f"neighbor_count(*comm, Neighbors::{'send' if buffer.is_const else 'receive'})"
        return f"peer_count(*comm, {buffer.name})"
    return "at_root(*count, *root, *comm)" if param.parameter.length == "*" else f"*{param.parameter.length}"


def converted(call: Call, param: CParameter) -> str:
    """The C++ that converts between default Fortran integers and a wider C type."""
    if param.is_array:
        return f"ArrayProxy<{param.base}, {str(not param.is_const).lower()}>({param.name}, {array_length(call, param)})"
    if param.is_pointer:
        return f"IntegerProxy<{param.base}, {str(param.intent != 'out').lower()}>({param.name})"
    return f"widen<{param.base}>(*{param.name})"


def handle(call: Call, param: CParameter, f08: bool) -> Argument:
    argument = Argument("int*", converted(call, param), f"type({param.base})" if f08 else "integer",
                        "(*)" * param.is_array, param.intent)
    if param.base == "MPI_Request" and param.intent == "out":
        is_persistent = str("persistent" in param.roles).lower()
        argument.after = [f"forget_copies(code, {param.name});"]
        if f08 and any(is_choice(other) for other in call.params):
            argument.after.append(f"sections.attach_copies(code, {param.name}, {is_persistent});")
    elif param.base == "MPI_Request":
        what = min(param.roles & {"started", "freed"}, default="examined")
        count = array_length(call, param) if param.is_array else "1"
        argument.before = [f"const CopySync sync({param.name}, {count}, RequestAction::{what});"]
    return argument


def status(param: CParameter, f08: bool) -> Argument:
    is_typed = param.base == "MPI_F08_status" or (f08 and param.base == "MPI_Status")
    bounds = ["MPI_STATUS_SIZE"] * (not is_typed) + ["*"] * param.is_array
    passed = param.name if param.base == "MPI_Fint" else f"as_status({param.name})"
    # MPI_STATUS_IGNORE may be given twice, and some calls leave a field as it is.
    return Argument("int*", passed, "type(MPI_Status)" if is_typed else "integer",
                    f"({', '.join(bounds)})" if bounds else "", "in" * param.is_const)


def string(call: Call, param: CParameter) -> Argument:
    name = param.name
    both = f"{name}, {name}_length"
    argument = Argument("char*", f"{name}_.get()", "character(len=*)", intent="in", has_length=True)
    if param.kind == "arguments" and param.parameter.length:
        argument.shape = "(count, *)"
        argument.passed = f"ArgumentLists({both}, {array_length(call, param)}).get()"
    elif param.kind == "arguments":
        argument.shape = "(*)"
        count = ", at_root(*count, *root, *comm)" * ("commands" in param.roles)
        argument.passed = f"Strings({both}{count}).get()"
    elif param.is_const:
        argument.passed = f"{'without_padding' if 'verbatim' in param.roles else 'trimmed'}({both}).c_str()"
    else:
        capacity = param.parameter.length.replace("*", "0")
        argument.before = [f"OutString {name}_({both}, {capacity});"]
        argument.intent = "out" if capacity != "0" else ""
    return argument


def is_choice(param: CParameter) -> bool:
    is_other = param.roles & {"logical", "attribute", "extra_state", "request_state"}
    return param.base == "void" and not is_other and param.parameter.kind.name != "out pointer"


def is_described(call: Call, param: CParameter) -> bool:
    """True if an array section in this buffer can be passed as a derived datatype, without a copy."""
    return param.kind == "data" or (param.kind == "lazy_data" and call.has_no_request)


def choice(call: Call, param: CParameter, f08: bool) -> Argument:
    name = param.name
    is_brief = not call.find("MPI_Request") and not call.has_no_request and param.kind != "buffer"
    # Without `target`, gfortran assumes that no later call touches the buffer.
    attributes = "" if is_brief else ", target, asynchronous"
    intent = "in" if param.is_const and "address_only" not in param.roles else ""
    if not f08:
        return Argument("void*", f"as_buffer({name})", "type(*)" + attributes, "(*)", intent)
    use = f'{{"{name}", {str(not param.is_const).lower()}}}'
    if is_described(call, param):
        _, count, datatype = param.parameter.names
        may_copy = str(not call.has_no_request).lower()
        value, passed = f"sections.describe(*{name}, {use}, *{count}, *{datatype}, {may_copy})", f"{name}_.base"
    elif "address_only" in param.roles:
        value, passed = f"as_buffer({name}->base)", f"{name}_"
    else:
        way = "gather" if param.kind in COLLECTIVE or "copied" in param.roles else "whole"
        value, passed = f"sections.{way}(*{name}, {use})", f"{name}_"
    return Argument(DESCRIPTOR, passed, "type(*)" + attributes, "(..)", intent,
                    before=[f"const auto {name}_ = {value};"])


def attribute(call: Call, param: CParameter) -> Argument:
    name, word = param.name, "int" if call.is_old else "MPI_Aint"
    argument = Argument(f"{word}*", f"{name}_", NUMBERS[word], intent="in")
    if param.parameter.kind.name == "out pointer":
        key, flag = call.after(param, -1).name, call.after(param).name
        argument.passed, argument.intent, argument.before = f"&{name}_", "", [f"void* {name}_ = nullptr;"]
        argument.after = [f"if (code == MPI_SUCCESS && *{flag}) "
                          f"*{name} = static_cast<{word}>(attribute_value(as_key(*{key}), {name}_));"]
    else:
        owner, key = call.after(param, -2), call.after(param, -1).name
        prefix = "P" + owner.base.replace("Datatype", "Type")
        functions = ", ".join(f"{prefix}_{each}" for each in ("create_keyval", "get_attr", "set_attr", "delete_attr"))
        argument.before = [f"const AttributeBox<{owner.base}, {functions}> {name}_(*{owner.name}, *{key}, "
                           f"*{name});"]
        argument.passed, argument.after = f"{name}_.get()", [f"{name}_.finish(code);"]
    return argument


def pointer(call: Call, param: CParameter, f08: bool) -> Argument:
    name = param.name
    if is_choice(param):
        return choice(call, param, f08)
    if "logical" in param.roles:
        return Argument("void*", name, "logical")
    if "attribute" in param.roles:
        return attribute(call, param)
    if param.roles & {"extra_state", "request_state"}:
        word = "int" if call.is_old else "MPI_Aint"
        procedures = ", ".join(other.name for other in call.params if other.base in CALLBACKS)
        if "request_state" in param.roles:
            return Argument("MPI_Aint*", f"new RequestClosure{{{procedures}, *{name}, {name}}}", ADDRESS + ", target")
        return Argument(f"{word}*", f"intern({{{{{procedures}}}, *{name}}})", NUMBERS[word], intent="in")
    if "detached" in param.roles and not f08:
        return Argument("void*", f"&{name}_", "type(*)", "(*)", before=[f"void* {name}_ = {name};"])
    after = [f"if (code == MPI_SUCCESS) translate_automatic_buffer({name});"] * ("detached" in param.roles)
    return Argument("void*", name, "type(c_ptr)" if f08 else ADDRESS, intent="out", after=after)


def callback(call: Call, param: CParameter, f08: bool) -> Argument:
    position = [other for other in call.params if other.base in CALLBACKS].index(param)
    passed = CALLBACKS[param.base].trampoline.format(type=param.base, name=param.name, position=position)
    return Argument("Procedure", passed, f"procedure({param.base})" if f08 else "external")


def described_part(call: Call, param: CParameter) -> Optional[str]:
    """What is passed for the count or the datatype of a described section."""
    buffer = next(other for other in call.params if other.parameter is param.parameter)
    if buffer is param or not is_described(call, buffer):
        return None
    return f"{buffer.name}_.type" if param.base == "MPI_Datatype" else f"{param.base}({buffer.name}_.count)"


def translate(call: Call, param: CParameter, f08: bool) -> Argument:
    if "dropped" in param.roles:
        return Argument("", "{}")
    if param.base in CALLBACKS:
        return callback(call, param, f08)
    if param.base == "void":
        return pointer(call, param, f08)
    if param.base == "char":
        return string(call, param)
    if param.kind.endswith("status"):
        return status(param, f08)
    if param.base not in HANDLE_TYPES and param.base not in NUMBERS:
        raise TableError(f"{call.function.c_name}: Fortran has no form of {param.base}; see spec/fortran")
    argument = handle(call, param, f08) if param.base in HANDLE_TYPES else number(call, param)
    argument.passed = (f08 and described_part(call, param)) or argument.passed
    return argument


def arguments_of(call: Call, f08: bool) -> dict[str, Argument]:
    return {param.name: translate(call, param, f08) for param in call.params}


def has_choice(call: Call) -> bool:
    return any(map(is_choice, call.params))


def f08_name(call: Call, has_descriptors: bool = True) -> str:
    """The specific name that the standard gives it, by which a tool can intercept it."""
    return call.function.c_name + ("_f08ts" if has_descriptors and has_choice(call) else "_f08")
