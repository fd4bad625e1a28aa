# The Fortran libraries are C++ over the C calls. Only the modules need a Fortran compiler.
if(WEFT_SANITIZE) # gfortran cannot link the sanitizers of another compiler
  return()
endif()

set(generated ${PROJECT_BINARY_DIR}/generated)
set(headers ${PROJECT_BINARY_DIR}/include)
set(mpich_folder ${PROJECT_BINARY_DIR}/lib/weft/mpich)

function(add_fortran_library target c_library)
  add_library(${target} SHARED arguments.cpp callbacks.cpp copies.cpp default_kinds.cpp refusal.cpp sections.cpp
              shape.cpp strings.cpp ${ARGN})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE ${c_library} weft_private_runtime)
  # Not -Bsymbolic: a program's common blocks and callback addresses must override the library's.
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                      LINKER:--no-undefined LINKER:--hash-style=gnu)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN LINK_DEPENDS
                        ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  add_dependencies(${target} weft_generated)
endfunction()

add_fortran_library(weft_fortran mpi_abi ${generated}/standard/fortran.cpp)
set_target_properties(weft_fortran PROPERTIES SOVERSION 1)
install(TARGETS weft_fortran LIBRARY DESTINATION lib)

add_custom_command(
  OUTPUT ${headers}/mpif.h
  COMMAND ${CMAKE_COMMAND} -E copy ${generated}/standard/mpif.h ${headers}/mpif.h
  DEPENDS ${generated}/standard/mpif.h
  VERBATIM)
target_sources(weft_fortran PRIVATE ${headers}/mpif.h)
install(FILES ${headers}/mpif.h DESTINATION include)

find_program(WEFT_FORTRAN_COMPILER gfortran DOC "The gfortran that builds the modules; OFF builds none")
if(WEFT_FORTRAN_COMPILER)
  set(modules ${headers}/weft_mpi_shared.mod ${headers}/mpi.mod ${headers}/mpi_f08.mod)
  add_custom_command(
    OUTPUT modules.o
    BYPRODUCTS ${modules}
    COMMAND ${WEFT_FORTRAN_COMPILER} -O2 -fPIC -J ${headers} -c ${generated}/standard/modules.f90 -o modules.o
    DEPENDS ${generated}/standard/modules.f90
    COMMENT "Building the Fortran modules"
    VERBATIM)
  target_sources(weft_fortran PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/modules.o)
  install(FILES ${modules} DESTINATION include)
else()
  message(NOTICE "Without gfortran, Weft gets mpif.h but not the modules mpi and mpi_f08.")
endif()

add_fortran_library(mpifort_mpich mpi_mpich mpich_modules.cpp ${generated}/mpich/fortran.cpp)
set_target_properties(mpifort_mpich PROPERTIES OUTPUT_NAME mpifort SOVERSION 12
                      LIBRARY_OUTPUT_DIRECTORY ${mpich_folder})
install(TARGETS mpifort_mpich LIBRARY DESTINATION lib/weft/mpich)

add_mpich_name(libmpichfort.so.12 mpifort_mpich)
