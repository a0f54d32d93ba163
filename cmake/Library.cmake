# The library. It is shared, so that its users need none of its dependencies' development files.
find_package(Boost 1.74 REQUIRED CONFIG)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(OpenCL REQUIRED)
find_package(TBB REQUIRED)

# Presets are data, compiled in so that an installed library needs no files beside it.
file(GLOB preset_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/mapping/target/presets/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${preset_files})
set(preset_texts "")
foreach(preset_file IN LISTS preset_files)
  file(READ ${preset_file} preset_text)
  string(APPEND preset_texts "R\"json(${preset_text})json\",\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/presets.inc CONTENT "@preset_texts@" @ONLY)

# So is the page of a report, with its style and scripts put inline.
set(page_folder ${PROJECT_SOURCE_DIR}/sim/report/page)
foreach(part report.css format.js report.js chip.js view.js page.js page.html)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_folder}/${part})
  file(READ ${page_folder}/${part} ${part})
endforeach()
string(CONFIGURE "${page.html}" page_text @ONLY)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/page.inc CONTENT "R\"page(@page_text@)page\"\n" @ONLY)

add_library(tilewright SHARED)
add_folders(tilewright mapping codegen graph runtime sim ops autodiff)
add_library(Tilewright::tilewright ALIAS tilewright)
set(library_version VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_target_properties(tilewright PROPERTIES ${library_version})
target_compile_features(tilewright PUBLIC cxx_std_20)
target_include_directories(
  tilewright PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
# A fused multiply-add on the host would break "the same bits everywhere".
target_compile_options(tilewright PRIVATE -ffp-contract=off -fno-math-errno
                                          -fno-semantic-interposition)
target_link_libraries(tilewright PRIVATE Boost::headers fmt::fmt nlohmann_json::nlohmann_json
                                         OpenCL::OpenCL TBB::tbb ${CMAKE_DL_LIBS})
# Or a program built without optimisation would lend the library its slow copies of inline functions.
target_link_options(tilewright PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic-functions>)
# The simulator's inner loops need the vectoriser.
set_source_files_properties(sim/exec/batch_ops.cpp sim/exec/batch_memory.cpp PROPERTIES COMPILE_OPTIONS -O3)

# The library starts this program from its own folder, to build kernels on more cores.
set(builder tilewright-builder-${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_definitions(tilewright PRIVATE TILEWRIGHT_BUILD_HELPER="${builder}")
add_executable(tilewright-builder runtime/opencl/builder/main.cpp)
set_target_properties(tilewright-builder PROPERTIES OUTPUT_NAME ${builder} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(tilewright-builder PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewright-builder PRIVATE tilewright Boost::headers fmt::fmt OpenCL::OpenCL)

# The library loads this one from its own folder when ranks are asked for, so it runs without MPI.
set(MPI_CXX_SKIP_MPICXX ON)
if(TILEWRIGHT_MPI STREQUAL IF_FOUND)
  find_package(MPI COMPONENTS CXX)
  set(TILEWRIGHT_MPI ${MPI_CXX_FOUND})
endif()
if(TILEWRIGHT_MPI)
  find_package(MPI REQUIRED COMPONENTS CXX)
  file(GLOB mpi_sources CONFIGURE_DEPENDS runtime/comm/mpi/*.cpp)
  add_library(tilewright-mpi SHARED ${mpi_sources} runtime/comm/wait.cpp)
  set_target_properties(tilewright-mpi PROPERTIES ${library_version})
  target_compile_features(tilewright-mpi PRIVATE cxx_std_20)
  target_include_directories(tilewright-mpi PRIVATE ${PROJECT_SOURCE_DIR} include)
  target_link_libraries(tilewright-mpi PRIVATE fmt::fmt MPI::MPI_CXX)
  add_dependencies(tilewright tilewright-mpi)
endif()
