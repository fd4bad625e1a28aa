// Trampolines for the functions of a user's data representation.
#pragma once

#include <limits>

#include "api/objects/file.hpp"
#include "api/per_abi/conversions.hpp"

namespace weft::api::trampolines {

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
