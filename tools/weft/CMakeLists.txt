find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp doctor/*.cpp)
add_executable(weft ${sources})
target_include_directories(weft PRIVATE ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(weft PRIVATE weft_launcher weft_private_runtime CLI11::CLI11 nlohmann_json::nlohmann_json)
find_library(LIBDW dw REQUIRED)
target_link_libraries(weft PRIVATE ${LIBDW})
# Its time goes to waiting, and these headers take long to optimise.
target_compile_options(weft PRIVATE -O0)
set_target_properties(weft PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${WEFT_BIN})
install(TARGETS weft RUNTIME DESTINATION bin)
