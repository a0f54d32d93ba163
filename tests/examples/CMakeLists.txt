target_sources(tilewright-tests PRIVATE maxwell_test.cpp maxwell_doubts_test.cpp
                                        maxwell_materials_test.cpp maxwell_placement_test.cpp)
target_link_libraries(tilewright-tests PRIVATE tilewright-maxwell)

# The programs, as users run them. With MPI the scripts also compare rank counts.
set(launcher "")
if(TILEWRIGHT_MPI)
  set(launcher ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})
endif()
foreach(example fdtd fdfd cnn)
  add_test(NAME ${example} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${example}_test.sh
                                   $<TARGET_FILE:tilewright-${example}> ${launcher})
  set_tests_properties(${example} PROPERTIES TIMEOUT 600 ENVIRONMENT "${job_environment}")
endforeach()

add_test(NAME inversions COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/inversions_test.sh
                                 $<TARGET_FILE:tilewright-fwi> $<TARGET_FILE:tilewright-bend>)
set_tests_properties(inversions PROPERTIES TIMEOUT 600 ENVIRONMENT "${program_environment}")

# Each of these checks its result against theory.
foreach(example adi poisson particles sparse-cg)
  add_test(NAME ${example} COMMAND tilewright-${example})
  set_tests_properties(${example} PROPERTIES TIMEOUT 600 ENVIRONMENT "${program_environment}")
endforeach()
