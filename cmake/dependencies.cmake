# The libraries that Weft uses. A required one is fetched if the system lacks it or has too old a version.
# Without an optional one, a part of Weft is left out.
include(${CMAKE_CURRENT_LIST_DIR}/fetch.cmake)

find_package(Threads REQUIRED)
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)

# Sets `result` to the first group of `pattern` in the first of the files that has it, or to 0.
function(find_in_headers result pattern)
  set(${result} 0 PARENT_SCOPE)
  foreach(header ${ARGN})
    if(EXISTS ${header})
      file(STRINGS ${header} lines REGEX "${pattern}")
      if(lines MATCHES "${pattern}")
        set(${result} ${CMAKE_MATCH_1} PARENT_SCOPE)
        return()
      endif()
    endif()
  endforeach()
endfunction()

# Required. Headers are the same for every processor, so they all come from linux-64.

find_path(FMT_INCLUDE_DIR fmt/core.h)
find_in_headers(fmt_version "define FMT_VERSION ([0-9]+)" ${FMT_INCLUDE_DIR}/fmt/base.h ${FMT_INCLUDE_DIR}/fmt/core.h)
if(fmt_version LESS 90000)
  fetch_package(fetched "fmt 9 or later" linux-64/fmt-12.2.0-h76c4fd7_1.conda
                022af33b6414620813d13c072251e96af68549657fa149fc41fbb4e71d99f115)
  set(FMT_INCLUDE_DIR ${fetched}/include)
endif()
if(EXISTS ${FMT_INCLUDE_DIR}/fmt/base.h) # since version 11
  # The first keeps fmt::format in fmt/core.h. base/format.cpp gives the reason for the second.
  set(FMT_DEFINITIONS FMT_DEPRECATED_HEAVY_CORE FMT_USE_LOCALE=0)
endif()

# libsodium does all of Weft's cryptography. It is linked in, so that no job spends time loading it.
find_path(SODIUM_INCLUDE_DIR sodium.h)
find_library(SODIUM_LIBRARY NAMES libsodium.a sodium)
if(NOT SODIUM_INCLUDE_DIR OR NOT SODIUM_LIBRARY)
  # Later packages have no static library.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    fetch_package(fetched libsodium linux-64/libsodium-1.0.18-h36c2ea0_1.tar.bz2
                  53da0c8b79659df7b53eebdb80783503ce72fb4b10ed6e9e05cc0e9e4207a130)
  elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    fetch_package(fetched libsodium linux-aarch64/libsodium-1.0.18-hb9de7d4_1.tar.bz2
                  9ee442d889242c633bc3ce3f50ae89e6d8ebf12e04d943c371c0a56913fa069b)
  else()
    message(FATAL_ERROR "Weft needs libsodium, and can fetch none for ${CMAKE_SYSTEM_PROCESSOR}. Install it.")
  endif()
  set(SODIUM_INCLUDE_DIR ${fetched}/include)
  set(SODIUM_LIBRARY ${fetched}/lib/libsodium.a)
endif()

# Only the headers: libibverbs and librdmacm are loaded by the jobs that use them.
find_path(VERBS_INCLUDE_DIR infiniband/verbs.h)
find_in_headers(newest_verb "(ibv_is_fork_initialized)" ${VERBS_INCLUDE_DIR}/infiniband/verbs.h)
if(NOT newest_verb OR NOT EXISTS ${VERBS_INCLUDE_DIR}/rdma/rdma_cma.h)
  fetch_package(fetched "the headers of rdma-core 35 or later" linux-64/rdma-core-65.0-h7b4f2e6_0.conda
                2da73957fc57eb46efc0d42bb8d73fa3bf36ea98c02a31ce17de06a40d2a1884)
  set(VERBS_INCLUDE_DIR ${fetched}/include)
endif()

find_package(nlohmann_json 3.11 QUIET)
if(NOT nlohmann_json_FOUND)
  fetch_package(fetched "nlohmann-json 3.11 or later" linux-64/nlohmann_json-3.12.0-h54a6638_2.conda
                8f8b554c74b032b3e63a8828fb0ecc7ae4f5c5a6bd0afcf75423d5ff79290cb0)
  find_package(nlohmann_json REQUIRED PATHS ${fetched} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
endif()

find_package(CLI11 2.1 QUIET)
if(NOT CLI11_FOUND)
  fetch_package(fetched "CLI11 2.1 or later" linux-64/cli11-2.7.2-h54a6638_1.conda
                0520c8c4c7746e80ec53972a363e74cfc10914e0026432b32eb2ddf19f7c7ae8)
  find_package(CLI11 REQUIRED PATHS ${fetched} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
endif()

# Optional. A source file named without_*.cpp takes the place of those that need the library.

# Only the headers of these two: the libraries are loaded by the jobs that use them.
find_path(FABRIC_INCLUDE_DIR rdma/fabric.h)
optional_part(libfabric "the transport for Omni-Path, EFA and Slingshot" FABRIC_INCLUDE_DIR)
find_path(PMIX_INCLUDE_DIR pmix.h PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/include)
optional_part(pmix "starting under srun --mpi=pmix and Open MPI's mpirun" PMIX_INCLUDE_DIR)

find_path(LIBDW_INCLUDE_DIR elfutils/libdwfl.h)
find_library(LIBDW dw)
optional_part(libdw "mpiexec --check, and source lines and stacks in reports" LIBDW_INCLUDE_DIR LIBDW)

find_path(BOOST_INCLUDE_DIR boost/context/fiber.hpp)
find_library(BOOST_CONTEXT NAMES libboost_context.a boost_context)
optional_part(boost "weft sim" BOOST_INCLUDE_DIR BOOST_CONTEXT)
