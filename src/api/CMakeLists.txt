# One library for each ABI. The bodies are compiled once; only the generated entry points and per_abi/ are
# compiled for each.
include(${PROJECT_SOURCE_DIR}/cmake/generate.cmake)

file(GLOB_RECURSE bodies CONFIGURE_DEPENDS *.cpp)
list(FILTER bodies EXCLUDE REGEX "/api/per_abi/")
add_library(weft_api OBJECT ${bodies})
target_include_directories(weft_api PUBLIC ${generated})
target_link_libraries(weft_api PUBLIC weft_engine)
add_dependencies(weft_api weft_generated)

add_library(weft_link_marker MODULE link_marker.c)
set_target_properties(weft_link_marker PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft)
target_link_options(weft_link_marker PRIVATE -nostdlib LINKER:-z,noseparate-code LINKER:-z,norelro) # fewer mappings
install(TARGETS weft_link_marker LIBRARY DESTINATION lib/weft)

function(add_mpi_library target abi name version)
  add_library(${target} SHARED ${${abi}_sources} ${ARGN})
  place_library(${target} ${abi} ${name} ${version})
  target_include_directories(${target} PUBLIC ${PROJECT_BINARY_DIR}/include${WEFT_FOLDER_${abi}})
  target_link_libraries(${target} PRIVATE weft_api weft_private_runtime)
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                      LINKER:-Bsymbolic-functions LINKER:--hash-style=gnu LINKER:-O1)
  # Threads and handlers outlive MPI_Finalize, since a session may follow it. So dlclose must unmap nothing.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  if(NOT WEFT_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_property(TARGET ${target} PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  add_dependencies(${target} weft_generated weft_link_marker)
endfunction()

add_mpi_library(mpi_abi standard mpi_abi 1 per_abi/mpich_common_blocks.c)

add_mpi_library(mpi_mpich mpich mpi 12 per_abi/mpich_extras.cpp per_abi/mpich_common_blocks.c)
add_library_name(mpi_mpich mpich libmpich.so.12) # Debian's
# MPICH's mpicxx links these into every program, though few use the C++ bindings that MPI 3.0 removed.
add_library_name(mpi_mpich mpich libmpicxx.so.12)
add_library_name(mpi_mpich mpich libmpichcxx.so.12)

add_mpi_library(mpi_openmpi openmpi mpi 40 per_abi/openmpi_extras.cpp per_abi/openmpi_common_blocks.c)
add_library(mpi_cxx_openmpi SHARED per_abi/openmpi_cxx.cpp)
place_library(mpi_cxx_openmpi openmpi mpi_cxx 40)
target_link_libraries(mpi_cxx_openmpi PRIVATE mpi_openmpi)
set_target_properties(mpi_cxx_openmpi PROPERTIES INSTALL_RPATH $ORIGIN)
