# The installed package. It may be moved: every path in it is relative to its own files.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
           OUTPUT_VARIABLE bin_to_lib)
set_target_properties(tilewright-cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
set_target_properties(tilewright tilewright-builder PROPERTIES INSTALL_RPATH $ORIGIN)  # for what a wheel carries

install(TARGETS tilewright EXPORT Tilewright)
install(TARGETS tilewright-cli)
install(TARGETS tilewright-builder DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(TILEWRIGHT_MPI)
  set_target_properties(tilewright-mpi PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS tilewright-mpi LIBRARY NAMELINK_SKIP)
endif()
install(DIRECTORY include/tilewright TYPE INCLUDE)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/tilewright)
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/tilewright)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Tilewright)
install(EXPORT Tilewright NAMESPACE Tilewright:: FILE TilewrightTargets.cmake
        DESTINATION ${package_folder})
write_basic_package_version_file(TilewrightConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/TilewrightConfig.cmake ${PROJECT_BINARY_DIR}/TilewrightConfigVersion.cmake
        DESTINATION ${package_folder})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
           OUTPUT_VARIABLE lib_to_include)
configure_file(cmake/tilewright.pc.in tilewright.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tilewright.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_NAME tilewright)
  set(CPACK_PACKAGE_CONTACT "The Tilewright authors")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "pocl-opencl-icd | opencl-icd")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  include(CPack)
endif()
