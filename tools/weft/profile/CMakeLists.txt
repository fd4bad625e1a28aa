# Unlike the rest of `weft`, this is optimised: it goes through millions of samples and events.
foreach(part html css js)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.${part})
  file(READ page.${part} page_${part})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT page_template.cpp @ONLY CONTENT [[
#include <string_view>
namespace weft::tool::profile {
extern const std::string_view page_template = R"page(@page@)page";
}
]])

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(weft_profile OBJECT ${sources} ${CMAKE_CURRENT_BINARY_DIR}/page_template.cpp)
set_source_files_properties(json.cpp ${CMAKE_CURRENT_BINARY_DIR}/page_template.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(json.cpp PROPERTIES COMPILE_OPTIONS -Og)
target_include_directories(weft_profile PRIVATE ${PROJECT_SOURCE_DIR}/tools)
target_link_libraries(weft_profile PRIVATE weft_engine nlohmann_json::nlohmann_json)
