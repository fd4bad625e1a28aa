# The Fortran libraries are C++ over the C calls. Only the modules need a Fortran compiler.
if(WEFT_SANITIZE) # gfortran cannot link the sanitizers of another compiler
  return()
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)

find_program(WEFT_FORTRAN_COMPILER gfortran DOC "The gfortran that builds the modules; OFF builds none")
if(NOT WEFT_FORTRAN_COMPILER)
  message(NOTICE "Without gfortran, Weft gets mpif.h but not the modules mpi and mpi_f08.")
endif()

function(add_modules target abi)
  set(headers ${PROJECT_BINARY_DIR}/include${WEFT_FOLDER_${abi}})
  set(modules ${headers}/weft_mpi_shared.mod ${headers}/mpi.mod ${headers}/mpi_f08.mod)
  add_custom_command(
    OUTPUT ${abi}_modules.o
    BYPRODUCTS ${modules}
    COMMAND ${WEFT_FORTRAN_COMPILER} -O2 -fPIC -J ${headers} -c ${generated}/${abi}/modules.f90 -o ${abi}_modules.o
    DEPENDS ${generated}/${abi}/modules.f90
    COMMENT "Building the Fortran modules for the ${abi} ABI"
    VERBATIM)
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${abi}_modules.o)
  install(FILES ${modules} DESTINATION include${WEFT_FOLDER_${abi}})
endfunction()

function(add_fortran_library target abi name version c_library)
  add_library(${target} SHARED arguments.cpp callbacks.cpp copies.cpp default_kinds.cpp refusal.cpp sections.cpp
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
