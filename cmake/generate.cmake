# Runs spec/generate.py and installs the headers that it writes. src/api includes this, and compiles the files
# of ${abi}_sources from the folder ${generated}.
set(spec ${PROJECT_SOURCE_DIR}/spec)
set(generated ${PROJECT_BINARY_DIR}/generated)

file(GLOB topics CONFIGURE_DEPENDS RELATIVE ${spec}/calls ${spec}/calls/*.api)
list(TRANSFORM topics REPLACE "\\.api$" ".cpp")
set(outputs ${generated}/api/abi_constants.hpp ${generated}/api/standard_classes.inc)
foreach(abi ${WEFT_ABIS})
  list(TRANSFORM topics PREPEND ${generated}/${abi}/ OUTPUT_VARIABLE ${abi}_sources)
  # First, so that it shares a unit with the fast calls, and the compiler knows the constants there.
  list(PREPEND ${abi}_sources ${generated}/${abi}/abi.cpp)
  list(APPEND outputs ${${abi}_sources} ${generated}/${abi}/fortran.cpp ${generated}/${abi}/modules.F90)
  set(headers include${WEFT_FOLDER_${abi}})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${headers})
  foreach(header mpi.h mpif.h)
    list(APPEND outputs ${generated}/${abi}/${header} ${PROJECT_BINARY_DIR}/${headers}/${header})
    list(APPEND copies COMMAND ${CMAKE_COMMAND} -E copy_if_different ${generated}/${abi}/${header}
         ${PROJECT_BINARY_DIR}/${headers}/${header})
    install(FILES ${PROJECT_BINARY_DIR}/${headers}/${header} DESTINATION ${headers})
  endforeach()
  foreach(header mpi-ext.h mpif-ext.h)
    configure_file(${spec}/header/${header} ${PROJECT_BINARY_DIR}/${headers}/${header} COPYONLY)
    install(FILES ${spec}/header/${header} DESTINATION ${headers})
  endforeach()
endforeach()

file(GLOB_RECURSE inputs CONFIGURE_DEPENDS ${spec}/*.py ${spec}/*.api ${spec}/*.txt ${spec}/*.in
     ${PROJECT_SOURCE_DIR}/src/api/calls/*pp)
add_custom_command(
  OUTPUT ${generated}/stamp
  BYPRODUCTS ${outputs}
  COMMAND Python3::Interpreter -B ${spec}/generate.py ${generated}
  ${copies}
  COMMAND ${CMAKE_COMMAND} -E touch ${generated}/stamp
  DEPENDS ${inputs}
  COMMENT "Generating the entry points"
  VERBATIM)
add_custom_target(weft_generated DEPENDS ${generated}/stamp)
