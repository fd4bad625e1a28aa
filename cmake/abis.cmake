# The binary interfaces, and where each has its files below include/ and lib/.
set(WEFT_ABIS standard mpich openmpi)
set(WEFT_FOLDER_standard "")
set(WEFT_FOLDER_mpich /weft/mpich)
set(WEFT_FOLDER_openmpi /weft/openmpi)

# Makes `target` the library libNAME.so.VERSION of an ABI.
function(place_library target abi name version)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib${WEFT_FOLDER_${abi}})
  install(TARGETS ${target} LIBRARY DESTINATION lib${WEFT_FOLDER_${abi}})
endfunction()

# Another soname for `target`. A preloaded library matches only its own soname, and one process may load both
# names, so this is an empty library that depends on the real one.
function(add_library_name target abi name)
  set(empty ${PROJECT_BINARY_DIR}/generated/empty.c)
  set(library ${PROJECT_BINARY_DIR}/lib${WEFT_FOLDER_${abi}}/${name})
  file(CONFIGURE OUTPUT ${empty} CONTENT "typedef int nothing;\n")
  add_custom_command(
    TARGET ${target} POST_BUILD
    COMMAND ${CMAKE_C_COMPILER} -shared -nostdlib ${empty} -o ${library} -Wl,-soname,${name} -Wl,-rpath,$ORIGIN
            -Wl,--disable-new-dtags -Wl,--no-as-needed $<TARGET_FILE:${target}>
    BYPRODUCTS ${library}
    VERBATIM)
  install(PROGRAMS ${library} DESTINATION lib${WEFT_FOLDER_${abi}})
endfunction()
