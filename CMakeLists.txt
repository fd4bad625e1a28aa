cmake_minimum_required(VERSION 3.25)
project(Weft VERSION 0.1.0 LANGUAGES C CXX)

option(WEFT_TESTS "Build the tests" OFF)
option(WEFT_WERROR "Treat warnings as errors" OFF)
option(WEFT_LIST_SOURCES "List each source file in compile_commands.json, and not only the unity files" ON)
set(WEFT_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/toolchain.cmake)
include(cmake/engine.cmake)
include(cmake/abis.cmake)

foreach(part src/api src/fortran tools/launcher tools/wrappers tools/weft tools/check tools/sim bench packaging)
  add_subdirectory(${part})
endforeach()

if(WEFT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(WEFT_LIST_SOURCES)
  include(cmake/compile_commands.cmake)
endif()
