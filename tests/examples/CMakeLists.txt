target_sources(tilewright-tests PRIVATE maxwell_test.cpp)
target_link_libraries(tilewright-tests PRIVATE tilewright-maxwell)
set_source_files_properties(
  maxwell_test.cpp DIRECTORY .. PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_DEFINITIONS SCENE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
