find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS unit_test_framework)

add_executable(tilewright-tests fuzz/readers.cpp)
add_folders(tilewright-tests support graph ops mapping autodiff sim codegen runtime)
target_include_directories(tilewright-tests PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewright-tests PRIVATE tilewright Boost::unit_test_framework fmt::fmt
                                               nlohmann_json::nlohmann_json OpenCL::OpenCL)
target_compile_definitions(tilewright-tests PRIVATE BOOST_TEST_DYN_LINK
                           TEST_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
# Tests spend their time in the compiler and the library, not in their own code. Their plain loops
# must round as the library does.
target_compile_options(tilewright-tests PRIVATE -O0 -ffp-contract=off)

if(TILEWRIGHT_SANITIZE MATCHES fuzzer)
  add_executable(tilewright-fuzzer fuzz/fuzzer.cpp fuzz/readers.cpp)
  target_include_directories(tilewright-fuzzer PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(tilewright-fuzzer PRIVATE TEST_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(tilewright-fuzzer PRIVATE tilewright fmt::fmt)
  target_link_options(tilewright-fuzzer PRIVATE -fsanitize=fuzzer)
endif()

set(time_limit 600)
if(TILEWRIGHT_SANITIZE)
  set(time_limit 3600)
endif()
# CTest asks the binary for its suites each time it runs, so none can be forgotten.
file(GENERATE OUTPUT suites-$<CONFIG>.cmake CONTENT "
set(test_binary [[$<TARGET_FILE:tilewright-tests>]])
set(time_limit ${time_limit})
set(cache_folder [[${PROJECT_BINARY_DIR}/cache]])
include([[${CMAKE_CURRENT_SOURCE_DIR}/support/AddSuites.cmake]])
")
if(CMAKE_CONFIGURATION_TYPES)
  set(configuration "\${CTEST_CONFIGURATION_TYPE}")
else()
  set(configuration "${CMAKE_BUILD_TYPE}")
endif()
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES
             ${CMAKE_CURRENT_BINARY_DIR}/suites-${configuration}.cmake)

# Tests of whole programs.
set(program_environment TILEWRIGHT_CACHE=${PROJECT_BINARY_DIR}/cache/kernels
                        POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/cache/pocl)
# Jobs on this machine alone: shared memory, and as many ranks as asked whatever the cores.
# Open MPI 5's launcher has PRTE_ settings, and refuses to start if it is held to the loopback.
set(job_environment ${program_environment}
    OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1 OMPI_MCA_oob_tcp_if_include=lo
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)
add_test(NAME two-devices COMMAND tilewright-tests -t random_programs/opencl -t random_stencils/opencl)
set_tests_properties(two-devices PROPERTIES TIMEOUT 600 ENVIRONMENT
                     "${program_environment};TILEWRIGHT_TEST_DEVICES=0,0;TILEWRIGHT_TEST_COUNT=3")
add_test(NAME faults-in-gpu-form COMMAND tilewright-tests -t faults)
set_tests_properties(faults-in-gpu-form PROPERTIES TIMEOUT 600 ENVIRONMENT
                     "${program_environment};TILEWRIGHT_TEST_BACKENDS=opencl;TILEWRIGHT_TEST_GPU_FORM=1")
add_subdirectory(cli)
add_subdirectory(docs)
if(TILEWRIGHT_MPI)
  add_subdirectory(mpi)
endif()
add_subdirectory(package)
if(TARGET tilewright-python)
  add_subdirectory(python)
endif()
if(TILEWRIGHT_EXAMPLES)
  add_subdirectory(examples)
endif()
