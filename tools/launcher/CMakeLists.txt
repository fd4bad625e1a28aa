file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
add_library(weft_launcher STATIC ${sources})
set_source_files_properties(mpir.cpp PROPERTIES COMPILE_OPTIONS -g) # for debuggers
target_include_directories(weft_launcher PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(weft_launcher PUBLIC weft_engine PRIVATE nlohmann_json::nlohmann_json)

add_executable(mpiexec main.cpp)
target_link_libraries(mpiexec PRIVATE weft_launcher weft_private_runtime)
target_compile_definitions(mpiexec PRIVATE WEFT_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
set_target_properties(mpiexec PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${WEFT_BIN})

# The dynamic loader would take a fifth of a small job's whole run. Not every system has a static libc.
check_linker_flag(CXX -static WEFT_LINKS_STATICALLY)
if(WEFT_LINKS_STATICALLY AND SODIUM_LIBRARY MATCHES "\\.a$" AND NOT WEFT_SANITIZE)
  # Before glibc 2.34, libstdc++ refers to threads weakly, which would take nothing from libpthread.a.
  target_link_options(mpiexec PRIVATE -static LINKER:--whole-archive,-lpthread,--no-whole-archive)
endif()

install(TARGETS mpiexec RUNTIME DESTINATION bin)
foreach(alias mpirun mpiexec.hydra mpirun_rsh mpiname)
  add_custom_command(TARGET mpiexec POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink mpiexec ${WEFT_BIN}/${alias})
  install(FILES ${WEFT_BIN}/${alias} DESTINATION bin)
endforeach()

# mpiexec preloads this module into programs of every kind, and puts its folder on their LD_LIBRARY_PATH.
set(redirect_folder ${PROJECT_BINARY_DIR}/lib/weft/redirect)
set(per_abi ${PROJECT_SOURCE_DIR}/src/api/per_abi)
add_library(weft_redirect MODULE redirect/redirect.c ${per_abi}/mpich_common_blocks.c ${per_abi}/openmpi_common_blocks.c)
set_target_properties(weft_redirect PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${redirect_folder})
target_compile_options(weft_redirect PRIVATE -O2 -ffreestanding -fno-stack-protector -fno-sanitize=all)
target_link_options(weft_redirect PRIVATE -nostdlib -fno-sanitize=all LINKER:-z,noseparate-code LINKER:-z,initfirst)
target_link_libraries(weft_redirect PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(weft_redirect PRIVATE ${PROJECT_BINARY_DIR}/include${WEFT_FOLDER_mpich})
add_dependencies(weft_redirect weft_generated)
add_dependencies(mpiexec weft_redirect)
install(TARGETS weft_redirect LIBRARY DESTINATION lib/weft/redirect)

# lib/ itself stays off LD_LIBRARY_PATH, as a shared prefix has other libraries there.
set(native_libraries libmpi_abi.so.1)
if(TARGET weft_fortran)
  list(APPEND native_libraries libweft_fortran.so.1)
endif()
foreach(name ${native_libraries})
  add_custom_command(TARGET weft_redirect POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -E create_symlink ../../${name} ${redirect_folder}/${name})
  install(FILES ${redirect_folder}/${name} DESTINATION lib/weft/redirect)
endforeach()
