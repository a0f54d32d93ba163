# What the two Maxwell solvers are made of, for their programs, the tests and the benchmark.
file(GLOB_RECURSE maxwell_sources CONFIGURE_DEPENDS *.cpp)
add_library(tilewright-maxwell STATIC ${maxwell_sources})
target_link_libraries(tilewright-maxwell PUBLIC tilewright-examples
                                         PRIVATE nlohmann_json::nlohmann_json)
# Optimising the JSON parser would only slow the build.
set_source_files_properties(scene/scene_file.cpp PROPERTIES COMPILE_OPTIONS -O0)
