set(launch ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})

function(add_job name)
  cmake_parse_arguments(job "" "" "COMMAND;ENVIRONMENT" ${ARGN})
  add_test(NAME ${name} COMMAND ${job_COMMAND})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 PROCESSORS 2
                                          ENVIRONMENT "${job_environment};${job_ENVIRONMENT}")
endfunction()

# Each rank builds kernels of its own, so each count of ranks takes a few seeds, and other ones.
foreach(ranks 1 2 3 4 6)
  set(suites -t distributed_engines -t reproducible_results/conjugate*
             -t indexing_by_points/an_index* -t random_programs/opencl -t random_stencils/opencl)
  if(ranks EQUAL 2)
    list(APPEND suites -t two_ranks)
  elseif(ranks EQUAL 3)
    list(APPEND suites -t several_ranks -t failing_launches -t gradients_of_formulas/opencl
                       -t adjoints/opencl)
  endif()
  add_job(ranks-${ranks} COMMAND ${launch} ${ranks} $<TARGET_FILE:tilewright-tests> ${suites}
          ENVIRONMENT TILEWRIGHT_TEST_SEED=${ranks}00 TILEWRIGHT_TEST_COUNT=1)
endforeach()

add_executable(mpi-job job.cpp)
target_compile_options(mpi-job PRIVATE -O0)
target_link_libraries(mpi-job PRIVATE tilewright MPI::MPI_CXX)
add_job(own-mpi COMMAND ${launch} 4 $<TARGET_FILE:mpi-job> own-mpi)
foreach(job funneled serialized starts-on-a-thread)
  add_job(mpi-${job} COMMAND ${launch} 2 $<TARGET_FILE:mpi-job> ${job})
endforeach()
add_job(a-rank-returns-early COMMAND ${launch} 3 $<TARGET_FILE:mpi-job> returns-early)
add_job(a-rank-dies COMMAND ${launch} 3 $<TARGET_FILE:mpi-job> dies)
set_tests_properties(a-rank-dies PROPERTIES PASS_REGULAR_EXPRESSION "[Ss]ignal.* 9")

add_job(cli-on-ranks COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cli_test.sh $<TARGET_FILE:tilewright-cli>
                             $<TARGET_FILE:cli-samples> ${launch} 4)
if(TILEWRIGHT_EXAMPLES)
  add_job(ranks-bench COMMAND ${launch} 2 $<TARGET_FILE:tilewright-ranks-bench> scaling --cells 12
                              --steps 2 --rounds 1 --solver shot)
endif()
