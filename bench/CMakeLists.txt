file(GLOB bench_sources CONFIGURE_DEPENDS *.cpp harness/*.cpp physics/*.cpp networks/*.cpp)
add_executable(tilewright-bench ${bench_sources} mapping/networks.cpp)
target_link_libraries(tilewright-bench PRIVATE tilewright-maxwell tilewright-command OpenCL::OpenCL
                                               TBB::tbb ${CMAKE_DL_LIBS})
# Only the peers' loops are timed, and only checks run in the other files.
target_compile_options(tilewright-bench PRIVATE -O1)
set_source_files_properties(cpu_loops.cpp PROPERTIES COMPILE_OPTIONS -O3)

add_executable(tilewright-ranks-bench ranks/main.cpp)
target_link_libraries(tilewright-ranks-bench PRIVATE tilewright-examples tilewright-command)
target_compile_options(tilewright-ranks-bench PRIVATE -O0)

file(GLOB mapping_sources CONFIGURE_DEPENDS mapping/*.cpp)
add_executable(tilewright-mapping-bench ${mapping_sources} harness/timing.cpp)
target_link_libraries(tilewright-mapping-bench PRIVATE tilewright-examples tilewright-command
                                                       nlohmann_json::nlohmann_json)

add_executable(tilewright-growth-bench growth/main.cpp growth/cases.cpp)
target_link_libraries(tilewright-growth-bench PRIVATE tilewright-examples tilewright-command)
target_compile_options(tilewright-growth-bench PRIVATE -O1)

add_executable(tilewright-calls-bench calls/main.cpp harness/timing.cpp)
target_link_libraries(tilewright-calls-bench PRIVATE tilewright)
target_include_directories(tilewright-calls-bench PRIVATE ${PROJECT_SOURCE_DIR})
