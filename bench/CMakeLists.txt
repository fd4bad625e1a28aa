file(GLOB sources CONFIGURE_DEPENDS program/*.c)
add_executable(weft-bench ${sources})
target_link_libraries(weft-bench PRIVATE mpi_abi Threads::Threads rt ${CMAKE_DL_LIBS})
set_target_properties(weft-bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft
                      INSTALL_RPATH $ORIGIN/.. UNITY_BUILD OFF)
add_dependencies(weft weft-bench mpiexec)
install(TARGETS weft-bench RUNTIME DESTINATION lib/weft)
install(DIRECTORY program/ DESTINATION share/weft/bench)
