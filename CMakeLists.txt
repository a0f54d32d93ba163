cmake_minimum_required(VERSION 3.25...4.0)
project(Tilewright VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A tile-mapping graph compiler for many-core accelerators")

option(TILEWRIGHT_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_EXAMPLES "Build the examples and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_MPI "Run across MPI ranks: ON, OFF or IF_FOUND" ON)
option(TILEWRIGHT_PYTHON "Build the Python package, which needs nanobind" OFF)
option(TILEWRIGHT_UNITY "Compile the files of a folder together, which is far quicker from scratch" ON)
option(TILEWRIGHT_WERROR "Treat warnings as errors" OFF)
set(TILEWRIGHT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O2" CACHE STRING "" FORCE)
endif()
set(CMAKE_UNITY_BUILD ${TILEWRIGHT_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers
                    $<$<BOOL:${TILEWRIGHT_WERROR}>:-Werror>)
# In a unity build GCC takes each source file for a header.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# GCC sees a read past the inline storage of Boost's small_vector, on a path that is never taken.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-stringop-overread>)
# GCC 13 sees an overrun that is not there in fmt 9's big integers.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  add_compile_options(-Wno-array-bounds -Wno-stringop-overflow)
endif()
# Clang blames std::stable_sort's callers for what libstdc++ 12 uses inside it.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)

if(TILEWRIGHT_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=${TILEWRIGHT_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${TILEWRIGHT_SANITIZE})
endif()

include(cmake/Folders.cmake)
include(cmake/Library.cmake)
add_subdirectory(cli)
include(cmake/Install.cmake)
if(TILEWRIGHT_PYTHON AND NOT TILEWRIGHT_SANITIZE)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  add_subdirectory(python)
endif()

if(TILEWRIGHT_EXAMPLES)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
if(TILEWRIGHT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
