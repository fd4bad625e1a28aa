# The simulated network is a library of its own, because the transports' conformance test runs it too.
file(GLOB network_sources CONFIGURE_DEPENDS network/*.cpp)
add_library(weft_sim_network STATIC ${network_sources})
target_include_directories(weft_sim_network PUBLIC ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(weft_sim_network PUBLIC weft_engine)

# What `weft sim` loads in place of libmpi_abi: the same objects, linked with the simulator.
if(WEFT_SANITIZE)
  return() # sanitizers cannot follow a rank whose globals come and go
endif()
if(NOT WEFT_HAS_boost)
  return()
endif()

set(mpi_exports ${PROJECT_SOURCE_DIR}/src/api/exports.map)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${mpi_exports})
file(READ ${mpi_exports} mpi_names)
string(REGEX REPLACE ".*global:(.*)local:.*" "\\1" mpi_names "${mpi_names}")
configure_file(exports.map exports.map @ONLY)

# These take the place of the engine's own, and report their accesses to the model of the node.
file(GLOB segment_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/coll/shared/*.cpp)
add_library(weft_sim_segment OBJECT ${segment_sources})
target_compile_definitions(weft_sim_segment PRIVATE WEFT_SIMULATED)
target_link_libraries(weft_sim_segment PRIVATE weft_engine)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(weft_sim SHARED ${sources} $<TARGET_OBJECTS:mpi_abi> $<TARGET_OBJECTS:weft_sim_segment>)
target_include_directories(weft_sim SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
target_link_libraries(weft_sim PRIVATE weft_api weft_sim_network weft_private_runtime ${BOOST_CONTEXT})
target_link_options(weft_sim PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map
                    LINKER:-Bsymbolic-functions LINKER:--no-undefined)
set_target_properties(weft_sim PROPERTIES OUTPUT_NAME mpi_abi SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft/sim
                      LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
add_dependencies(weft_sim mpi_abi)
install(TARGETS weft_sim LIBRARY DESTINATION lib/weft/sim NAMELINK_SKIP)
