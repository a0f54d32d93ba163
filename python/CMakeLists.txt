# The Python package. <build>/python can be imported as it stands.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3.1 CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/tilewright)
file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${bindings})
# nanobind's own files are neither written for a unity build nor ours to warn about.
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
target_include_directories(_core PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(_core PRIVATE TILEWRIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE tilewright Boost::headers fmt::fmt)

# Links, so that a change to the Python source needs no build.
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tilewright tilewright/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tilewright/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)

nanobind_add_stub(tilewright-python MODULE tilewright._core OUTPUT ${package}/_core.pyi
                  PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} DEPENDS _core INCLUDE_PRIVATE
                  PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub-patterns.txt)

include(Wheel.cmake)
