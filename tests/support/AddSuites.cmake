# Read by CTest: adds one test for each top-level suite of `test_binary`.
execute_process(COMMAND ${test_binary} --list_content ERROR_VARIABLE listing RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  add_test(tilewright-tests ${test_binary})  # fails, and shows why
  return()
endif()

# Enabled units end in a star, and nested ones are indented.
string(REGEX MATCHALL "\n[A-Za-z0-9_]+\\*" suites "\n${listing}")
foreach(suite IN LISTS suites)
  string(REGEX REPLACE "[\n*]" "" suite "${suite}")
  add_test(${suite} ${test_binary} --run_test=${suite})
  set(pocl_cache ${cache_folder}/pocl)
  if(suite STREQUAL "kernel_cache")  # it asks PoCL for binaries, which no other process may disturb
    set(pocl_cache ${cache_folder}/pocl-binaries)
  endif()
  set_tests_properties(${suite} PROPERTIES TIMEOUT ${time_limit} SKIP_REGULAR_EXPRESSION "SKIPPED:" ENVIRONMENT
                       "TILEWRIGHT_CACHE=${cache_folder}/kernels;POCL_CACHE_DIR=${pocl_cache}")
endforeach()
