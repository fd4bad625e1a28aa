# The engine: every layer of src/ below api/. It is compiled once, for all ABIs, the tools and the tests.
set(WEFT_LAYERS base os datatype bootstrap node transport gpu p2p coll comm rma io watch runtime)

# Builds the files that follow `pattern` in place of those that match it.
function(replace_engine_sources pattern)
  get_target_property(kept weft_engine SOURCES)
  list(FILTER kept EXCLUDE REGEX ${pattern})
  set_property(TARGET weft_engine PROPERTY SOURCES ${kept} ${ARGN})
endfunction()

add_library(weft_engine STATIC)
set_target_properties(weft_engine PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(layer ${WEFT_LAYERS})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${layer}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/without_[^/]*$")
  target_sources(weft_engine PRIVATE ${sources})
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
  # A layer that needs flags or headers of its own says so beside its code.
  file(GLOB_RECURSE needs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${layer}/*.cmake)
  foreach(need ${needs})
    include(${need})
  endforeach()
endforeach()

target_include_directories(weft_engine PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_include_directories(weft_engine SYSTEM PUBLIC ${SODIUM_INCLUDE_DIR} ${FMT_INCLUDE_DIR} ${VERBS_INCLUDE_DIR})
target_compile_definitions(weft_engine PUBLIC WEFT_VERSION="${PROJECT_VERSION}" ${FMT_DEFINITIONS})
target_link_libraries(weft_engine PUBLIC ${SODIUM_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
