# The files here are graph builders that the examples, the benchmark and the tests share. Their
# plain loops must round as the library does.
file(GLOB shared_sources CONFIGURE_DEPENDS *.cpp)
add_library(tilewright-examples STATIC ${shared_sources})
target_compile_options(tilewright-examples PUBLIC -ffp-contract=off -fopenmp-simd)
# Sanitizers keep Clang from vectorising them.
target_compile_options(tilewright-examples PUBLIC $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
target_include_directories(tilewright-examples PUBLIC ${PROJECT_SOURCE_DIR})
find_package(PNG REQUIRED)
target_link_libraries(tilewright-examples PUBLIC tilewright fmt::fmt PRIVATE PNG::PNG)

set_source_files_properties(engine_flags.cpp PROPERTIES COMPILE_DEFINITIONS
                                                        BUILT_WITH_MPI=$<BOOL:${TILEWRIGHT_MPI}>)
add_subdirectory(maxwell)

# Each folder with a main.cpp is a program, tilewright-<folder>, made of its .cpp files. A CMakeLists.txt in the
# folder may add to that target.
file(GLOB mains CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */main.cpp)
foreach(main IN LISTS mains)
  cmake_path(GET main PARENT_PATH example)
  file(GLOB sources CONFIGURE_DEPENDS ${example}/*.cpp)
  add_executable(tilewright-${example} ${sources})
  target_link_libraries(tilewright-${example} PRIVATE tilewright-examples tilewright-command)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${example}/CMakeLists.txt)
    add_subdirectory(${example})
  endif()
endforeach()
