// Trampolines: they call the user's functions with the types of this ABI.
#pragma once

#include <limits>

#include "api/kinds/requests.hpp"
#include "api/objects/file.hpp"
#include "api/objects/op.hpp"
#include "api/per_abi/conversions.hpp"

namespace weft::api::trampolines {

// The procedure that the Fortran bindings last passed on this thread, in an ABI whose handles are not their
// own integers. It must be given the integers.
inline thread_local void (*fortran_callback)() = nullptr;

template <class Function>
bool is_fortran(Function* function) {
  return reinterpret_cast<void (*)()>(function) == fortran_callback;
}

template <class C>
ErrorFunction error_function(HandleKind object_kind, Arg<void (*)(C*, int*, ...)> given) {
  if (!given.value) reject_null(given.name);
  return {object_kind,
          [=, function = given.value, wants_int = is_fortran(given.value)](Handle object, int& code) {
            C handle = to_abi<C>(wants_int ? abi.encoding(object_kind).to_int(object) : object);
            function(&handle, &code, "", nullptr);  // handlers written for Open MPI read a text here
          }};
}

template <class C>
AttributeFunctions attribute_functions(HandleKind object_kind, int (*copy)(C, int, void*, void*, void*, int*),
                                       int (*erase)(C, int, void*, void*)) {
  AttributeFunctions functions{object_kind};
  if (reinterpret_cast<std::intptr_t>(copy) == reinterpret_cast<std::intptr_t>(MPI_COMM_DUP_FN)) {
    functions.copy = [](Handle, int, void*, void* value, void*& copied, int& keep) {
      copied = value;
      keep = 1;
      return MPI_SUCCESS;
    };
  } else if (copy) {
    functions.copy = [copy](Handle object, int key, void* extra_state, void* value, void*& copied,
                            int& keep) {
      return copy(to_abi<C>(object), key, extra_state, value, &copied, &keep);
    };
  }
  if (erase) {
    functions.erase = [erase](Handle object, int key, void* value, void* extra_state) {
      return erase(to_abi<C>(object), key, value, extra_state);
    };
  }
  return functions;
}

inline RequestFunctions request_functions(MPI_Grequest_query_function* query,
                                          MPI_Grequest_free_function* free,
                                          MPI_Grequest_cancel_function* cancel, void* extra_state) {
  return {[=](UserStatus status) {
            return query ? query(extra_state, reinterpret_cast<MPI_Status*>(status.words())) : MPI_SUCCESS;
          },
          [=] { return free ? free(extra_state) : MPI_SUCCESS; },
          [=](bool is_complete) { return cancel ? cancel(extra_state, is_complete) : MPI_SUCCESS; }};
}

template <class Count>
UserFunction user_function(Arg<void (*)(void*, void*, Count*, MPI_Datatype*)> given) {
  if (!given.value) reject_null(given.name);
  return {[function = given.value, wants_int = is_fortran(given.value)](const void* in, void* inout,
                                                                        Size count, Handle datatype) {
            auto length = static_cast<Count>(count);
            auto type = to_abi<MPI_Datatype>(wants_int ? abi.encoding(HandleKind::datatype).to_int(datatype)
                                                       : datatype);
            function(const_cast<void*>(in), inout, &length, &type);
          },
          std::numeric_limits<Count>::max()};
}

template <class Count>
using ConversionFunction = int (*)(void*, MPI_Datatype, Count, void*, MPI_Offset, void*);

template <class Count>
DatarepFunctions::Conversion conversion(ConversionFunction<Count> function, void* extra_state) {
  if (!function) return {};
  return [=](void* user, Handle datatype, Size count, void* stored, Size position) {
    return function(user, to_abi<MPI_Datatype>(datatype), static_cast<Count>(count), stored, position,
                    extra_state);
  };
}

template <class Count>
DatarepFunctions datarep_functions(ConversionFunction<Count> read, ConversionFunction<Count> write,
                                   Arg<MPI_Datarep_extent_function*> extent, void* extra_state) {
  if (!extent.value) reject_null(extent.name);
  const auto measure = [function = extent.value, extra_state](Handle datatype, Size& size) {
    MPI_Aint result = 0;
    const int code = function(to_abi<MPI_Datatype>(datatype), &result, extra_state);
    size = result;
    return code;
  };
  return {conversion(read, extra_state), conversion(write, extra_state), measure,
          std::numeric_limits<Count>::max()};
}

}  // namespace weft::api::trampolines
