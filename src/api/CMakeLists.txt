# The two libraries. The bodies are compiled once; only the generated entry points and per_abi/ are
# compiled for each ABI.
set(spec ${PROJECT_SOURCE_DIR}/spec)
set(generated ${PROJECT_BINARY_DIR}/generated)

file(GLOB topics CONFIGURE_DEPENDS RELATIVE ${spec}/calls ${spec}/calls/*.api)
list(TRANSFORM topics REPLACE "\\.api$" ".cpp")
set(outputs ${generated}/api/abi_constants.hpp)
foreach(abi standard mpich)
  list(TRANSFORM topics PREPEND ${generated}/${abi}/ OUTPUT_VARIABLE ${abi}_sources)
  list(PREPEND ${abi}_sources ${generated}/${abi}/abi.cpp)
  list(APPEND outputs ${${abi}_sources} ${generated}/${abi}/mpi.h ${generated}/${abi}/fortran.cpp)
endforeach()
list(APPEND outputs ${generated}/standard/mpif.h ${generated}/standard/modules.f90)

file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ${spec}/*.py ${spec}/*.api ${spec}/*.txt ${spec}/*.in calls/*.hpp)
add_custom_command(
  OUTPUT ${generated}/stamp
  BYPRODUCTS ${outputs} ${PROJECT_BINARY_DIR}/include/mpi.h
  COMMAND Python3::Interpreter -B ${spec}/generate.py ${generated}
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${generated}/standard/mpi.h ${PROJECT_BINARY_DIR}/include/mpi.h
  COMMAND ${CMAKE_COMMAND} -E touch ${generated}/stamp
  DEPENDS ${inputs}
  COMMENT "Generating the entry points"
  VERBATIM)
add_custom_target(weft_generated DEPENDS ${generated}/stamp)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include ${generated}/mpich)

file(GLOB_RECURSE bodies CONFIGURE_DEPENDS *.cpp)
list(FILTER bodies EXCLUDE REGEX "/api/per_abi/")
add_library(weft_api OBJECT ${bodies})
target_include_directories(weft_api PUBLIC ${generated})
target_link_libraries(weft_api PUBLIC weft_engine)
add_dependencies(weft_api weft_generated)

function(add_mpi_library target include_folder)
  add_library(${target} SHARED ${ARGN})
  target_include_directories(${target} PUBLIC ${include_folder})
  target_link_libraries(${target} PRIVATE weft_api weft_private_runtime)
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                      LINKER:-Bsymbolic-functions LINKER:--hash-style=gnu LINKER:-O1)
  # Threads and handlers outlive MPI_Finalize, since a session may follow it. So dlclose must unmap nothing.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  if(NOT WEFT_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
  set_property(TARGET ${target} PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  add_dependencies(${target} weft_generated)
endfunction()

add_mpi_library(mpi_abi ${PROJECT_BINARY_DIR}/include ${standard_sources})
set_target_properties(mpi_abi PROPERTIES SOVERSION 1)

set(mpich_folder ${PROJECT_BINARY_DIR}/lib/weft/mpich)
add_mpi_library(mpi_mpich ${generated}/mpich ${mpich_sources} per_abi/mpich_extras.cpp)
set_target_properties(mpi_mpich PROPERTIES OUTPUT_NAME mpi SOVERSION 12 LIBRARY_OUTPUT_DIRECTORY ${mpich_folder})

# Another name for one of MPICH's libraries. A preloaded library matches only its own soname, and one process
# may load both names, so this is an empty library that depends on the real one.
function(add_mpich_name name target)
  set(empty ${PROJECT_BINARY_DIR}/generated/empty.c)
  set(library ${PROJECT_BINARY_DIR}/lib/weft/mpich/${name})
  file(CONFIGURE OUTPUT ${empty} CONTENT "typedef int nothing;\n")
  add_custom_command(
    TARGET ${target} POST_BUILD
    COMMAND ${CMAKE_C_COMPILER} -shared -nostdlib ${empty} -o ${library} -Wl,-soname,${name} -Wl,-rpath,$ORIGIN
            -Wl,--disable-new-dtags -Wl,--no-as-needed $<TARGET_FILE:${target}>
    BYPRODUCTS ${library}
    VERBATIM)
  install(PROGRAMS ${library} DESTINATION lib/weft/mpich)
endfunction()

add_mpich_name(libmpich.so.12 mpi_mpich) # Debian's
# MPICH's mpicxx links these into every program, though few use the C++ bindings that MPI 3.0 removed.
add_mpich_name(libmpicxx.so.12 mpi_mpich)
add_mpich_name(libmpichcxx.so.12 mpi_mpich)

install(TARGETS mpi_abi LIBRARY DESTINATION lib)
install(TARGETS mpi_mpich LIBRARY DESTINATION lib/weft/mpich)
install(FILES ${PROJECT_BINARY_DIR}/include/mpi.h DESTINATION include)
