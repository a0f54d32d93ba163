set(consumer_flags ${CMAKE_CXX_FLAGS})
if(TILEWRIGHT_SANITIZE)
  string(APPEND consumer_flags " -fsanitize=${TILEWRIGHT_SANITIZE}")
endif()
foreach(route find_package pkg-config FetchContent)
  add_test(NAME package-${route}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package_test.sh ${route} ${PROJECT_SOURCE_DIR}
                   ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
  set_tests_properties(package-${route} PROPERTIES ENVIRONMENT
    "CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=${consumer_flags};${program_environment}")
endforeach()
