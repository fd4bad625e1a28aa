# libmpi_abi.a, for `mpicc -static`: the objects of libmpi_abi.so, with the same private copies of other libraries.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a OUTPUT_VARIABLE cxx_runtime
                OUTPUT_STRIP_TRAILING_WHITESPACE)
if(EXISTS "${cxx_runtime}" AND SODIUM_LIBRARY MATCHES "\\.a$")
  set(has_static_libraries ON)
endif()
optional_part(static-libraries "mpicc -static, which needs libstdc++.a and libsodium.a" has_static_libraries
              CMAKE_OBJCOPY CMAKE_NM)
if(NOT WEFT_HAS_static-libraries OR WEFT_SANITIZE)
  return()
endif()

add_library(weft_static_loader OBJECT tools/wrappers/static_loader.cpp)
target_include_directories(weft_static_loader PRIVATE tools)
target_link_libraries(weft_static_loader PRIVATE weft_engine)

set(archive ${PROJECT_BINARY_DIR}/lib/libmpi_abi.a)
set(script ${CMAKE_CURRENT_LIST_DIR}/static_library.py)
set(objects $<TARGET_OBJECTS:mpi_abi> $<TARGET_OBJECTS:weft_api> $<TARGET_OBJECTS:weft_static_loader>)
add_custom_command(
  OUTPUT ${archive}
  COMMAND Python3::Interpreter -B ${script} --compiler ${CMAKE_CXX_COMPILER} --nm ${CMAKE_NM} --objcopy ${CMAKE_OBJCOPY}
          --ar ${CMAKE_AR} --exports ${PROJECT_SOURCE_DIR}/src/api/exports.map --output ${archive}
          ${objects} $<TARGET_FILE:weft_engine> ${SODIUM_LIBRARY} ${cxx_runtime}
  DEPENDS ${script} mpi_abi weft_static_loader $<TARGET_OBJECTS:weft_static_loader>
  COMMENT "Linking the static library"
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(mpi_abi_static ALL DEPENDS ${archive})
install(FILES ${archive} DESTINATION lib)
