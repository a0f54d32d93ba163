# The tests themselves are in python/tests/.
set(python_tests ${PROJECT_SOURCE_DIR}/python/tests)
set(pytest ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider)

function(add_python_test name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
    "${job_environment};PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1")
endfunction()

add_python_test(python ${pytest} ${python_tests} --ignore ${python_tests}/onnx)
add_python_test(python-onnx ${pytest} ${python_tests}/onnx)
set(launch "")
if(TILEWRIGHT_MPI)
  set(launch ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3)
  foreach(job launched mpi4py)
    add_python_test(python-ranks-${job} ${launch} ${Python_EXECUTABLE} ${python_tests}/ranks_job.py ${job})
  endforeach()
endif()
add_python_test(python-wheel ${CMAKE_CURRENT_SOURCE_DIR}/wheel_test.sh ${Python_EXECUTABLE}
                ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${launch})
