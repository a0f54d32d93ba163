add_executable(cli-samples samples.cpp)
target_compile_options(cli-samples PRIVATE -O0)
target_link_libraries(cli-samples PRIVATE tilewright)
add_test(NAME cli COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cli_test.sh $<TARGET_FILE:tilewright-cli>
                          $<TARGET_FILE:cli-samples>)
set(tests cli)

if(TILEWRIGHT_EXAMPLES)
  add_test(NAME demo COMMAND tilewright-demo --cells 21 --steps 7)
  # A case of each kind, small. What counts here is that their checks pass, not their times.
  add_test(NAME bench COMMAND tilewright-bench --scale 0.001 --only dot --only fused/softmax
                              --only random/00 --only yee-source --only shapes/nt
                              --only resnet-input-grad/14-512-512-k3s2)
  list(APPEND tests demo bench)
endif()
set_tests_properties(${tests} PROPERTIES TIMEOUT 600 ENVIRONMENT "${program_environment}")
