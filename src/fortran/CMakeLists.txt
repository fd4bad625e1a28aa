# The Fortran libraries are C++ over the C calls. Only the modules need a Fortran compiler.
if(WEFT_SANITIZE) # gfortran cannot link the sanitizers of another compiler
  return()
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)

find_program(WEFT_FORTRAN_COMPILER gfortran DOC "The gfortran that builds the modules; OFF builds none")
set(version "")
if(WEFT_FORTRAN_COMPILER)
  execute_process(COMMAND ${WEFT_FORTRAN_COMPILER} --version OUTPUT_VARIABLE version)
  string(REGEX MATCH "[^\n]+" version "${version}")
  if(NOT version MATCHES "^GNU Fortran")
    message(FATAL_ERROR "WEFT_FORTRAN_COMPILER must be a gfortran or OFF. Name any other compiler in WEFT_FC when you "
                        "run mpifort, which then builds the modules for it; see docs/fortran.md.")
  endif()
else()
  message(NOTICE "Without gfortran, the modules mpi and mpi_f08 are left for mpifort to build when it first runs.")
endif()

# What mpifort needs to build the modules for another compiler.
set(kit ${PROJECT_BINARY_DIR}/lib/weft/fortran)
file(WRITE ${kit}/default-compiler "${version}\n")
configure_file(${PROJECT_SOURCE_DIR}/tools/wrappers/fortran-modules ${kit}/fortran-modules COPYONLY)
install(FILES ${kit}/default-compiler DESTINATION lib/weft/fortran)
install(PROGRAMS ${kit}/fortran-modules DESTINATION lib/weft/fortran)

function(add_modules target abi)
  set(headers ${PROJECT_BINARY_DIR}/include${WEFT_FOLDER_${abi}})
  set(modules ${headers}/weft_mpi_shared.mod ${headers}/mpi.mod ${headers}/mpi_f08.mod
              ${headers}/mpi_ext.mod ${headers}/mpi_f08_ext.mod)
  add_custom_command(
    OUTPUT ${abi}_modules.o
    BYPRODUCTS ${modules}
    COMMAND ${WEFT_FORTRAN_COMPILER} -O2 -fPIC -J ${headers} -c ${generated}/${abi}/modules.F90 -o ${abi}_modules.o
    DEPENDS ${generated}/${abi}/modules.F90
    COMMENT "Building the Fortran modules for the ${abi} ABI"
    VERBATIM)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${abi}_modules.o)
  install(FILES ${modules} DESTINATION include${WEFT_FOLDER_${abi}})
endfunction()

function(add_fortran_library target abi name version c_library)
  add_library(${target} SHARED arguments.cpp callbacks.cpp copies.cpp default_kinds.cpp sections.cpp
              sentinels.cpp shape.cpp strings.cpp ${ARGN} ${generated}/${abi}/fortran.cpp)
  place_library(${target} ${abi} ${name} ${version})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE ${c_library} weft_private_runtime ${CMAKE_DL_LIBS})
  # Not -Bsymbolic: a program's common blocks and callback addresses must override the library's.
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                      LINKER:--no-undefined LINKER:--hash-style=gnu)
  # The C library keeps the addresses of this one's callbacks, so dlclose must not unmap it.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN LINK_DEPENDS
                        ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  add_dependencies(${target} weft_generated)
  add_custom_command(OUTPUT ${kit}/${abi}.F90 DEPENDS ${generated}/${abi}/modules.F90
                     COMMAND ${CMAKE_COMMAND} -E copy ${generated}/${abi}/modules.F90 ${kit}/${abi}.F90)
  add_custom_target(${target}_module_source DEPENDS ${kit}/${abi}.F90)
  add_dependencies(${target} ${target}_module_source)
  install(FILES ${kit}/${abi}.F90 DESTINATION lib/weft/fortran)
  if(WEFT_FORTRAN_COMPILER)
    add_modules(${target} ${abi})
  endif()
endfunction()

add_fortran_library(weft_fortran standard weft_fortran 1 mpi_abi)

add_fortran_library(mpifort_mpich mpich mpifort 12 mpi_mpich mpich_modules.cpp)
add_library_name(mpifort_mpich mpich libmpichfort.so.12)

add_fortran_library(mpifort_openmpi openmpi mpi_mpifh 40 mpi_openmpi openmpi_modules.cpp)
add_library_name(mpifort_openmpi openmpi libmpi_usempif08.so.40)
add_library_name(mpifort_openmpi openmpi libmpi_usempi_ignore_tkr.so.40)
