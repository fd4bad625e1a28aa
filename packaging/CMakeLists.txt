# What makes a prefix easy to find and to use. Nothing here holds the prefix's path, so that it can be moved.
set(share ${PROJECT_BINARY_DIR}/share)
set(pkgconfig ${PROJECT_BINARY_DIR}/lib/pkgconfig)

# Further arguments are its other names, as Debian and CMake's FindMPI know them.
function(add_pkg_config name abi libraries)
  set(folder ${WEFT_FOLDER_${abi}})
  if(name MATCHES "-fort$")
    set(flags " -frecord-gcc-switches")
  endif()
  if(NOT abi STREQUAL "standard") # as in the wrappers
    string(PREPEND libraries "-Wl,--disable-new-dtags ")
  endif()
  configure_file(weft.pc.in ${pkgconfig}/${name}.pc @ONLY)
  foreach(alias ${ARGN})
    file(CREATE_LINK ${name}.pc ${pkgconfig}/${alias}.pc SYMBOLIC)
  endforeach()
endfunction()

add_pkg_config(weft standard -lmpi_abi mpi mpi-c mpi-cxx)
add_pkg_config(weft-fort standard "-lweft_fortran -lmpi_abi" mpi-fort)
add_pkg_config(weft-mpich mpich -lmpi)
add_pkg_config(weft-mpich-fort mpich "-lmpifort -lmpi")
add_pkg_config(weft-openmpi openmpi -lmpi)
add_pkg_config(weft-openmpi-fort openmpi "-lmpi_mpifh -lmpi")
configure_file(modulefile.in ${share}/modulefiles/weft/${PROJECT_VERSION} @ONLY)
configure_file(completion.bash ${share}/bash-completion/completions/weft COPYONLY)
foreach(command mpiexec mpirun)
  file(CREATE_LINK weft ${share}/bash-completion/completions/${command} SYMBOLIC)
endforeach()

# The pages come from what the tools print, and sanitized tools do not run everywhere.
if(NOT WEFT_SANITIZE)
  file(GLOB pages CONFIGURE_DEPENDS man/*.in)
  add_custom_command(
    OUTPUT ${share}/man/man1/weft.1
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/man_pages.py ${PROJECT_BINARY_DIR}
    DEPENDS man_pages.py ${pages} weft weft-bench mpiexec
    COMMENT "Writing the man pages"
    VERBATIM)
  add_custom_target(man_pages ALL DEPENDS ${share}/man/man1/weft.1)
endif()

install(DIRECTORY ${pkgconfig} DESTINATION lib)
install(DIRECTORY ${share}/ DESTINATION share)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples DESTINATION share/weft)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/weft)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/weft)
install(DIRECTORY licenses/ DESTINATION share/doc/weft) # of the libraries that are compiled or linked in
