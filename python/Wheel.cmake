# What a wheel holds beside the Python source: the install component "python". It carries every
# library but the C and C++ runtimes, and MPI, which must be the one that launches the job.
set(wheel COMPONENT python EXCLUDE_FROM_ALL)
set(libraries tilewright/${CMAKE_INSTALL_LIBDIR})

set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
install(TARGETS _core DESTINATION tilewright ${wheel})
install(FILES ${package}/_core.pyi DESTINATION tilewright ${wheel})
install(TARGETS tilewright tilewright-cli RUNTIME_DEPENDENCY_SET carried
        LIBRARY DESTINATION ${libraries} ${wheel} NAMELINK_SKIP
        RUNTIME DESTINATION tilewright/bin ${wheel})
install(TARGETS tilewright-builder DESTINATION ${libraries} ${wheel})
if(TARGET tilewright-mpi)
  install(TARGETS tilewright-mpi LIBRARY DESTINATION ${libraries} ${wheel} NAMELINK_SKIP)
endif()
install(RUNTIME_DEPENDENCY_SET carried DESTINATION ${libraries} ${wheel}
        PRE_EXCLUDE_REGEXES [[^ld-linux]] [[^lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so]])

# A wheel has no links, so each library takes the name by which it is loaded.
install(CODE "set(folder \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${libraries}\")" ${wheel})
install(CODE [[
  file(GLOB names "${folder}/*")
  foreach(name IN LISTS names)
    if(IS_SYMLINK "${name}")
      file(REAL_PATH "${name}" library)
      file(RENAME "${library}" "${name}")
    endif()
  endforeach()
]] ${wheel})

# The carried libraries' notices, where the system keeps them as Debian does.
file(GLOB notices /usr/share/doc/libfmt[0-9]*/copyright /usr/share/doc/libtbb[0-9]*/copyright
                  /usr/share/doc/ocl-icd-libopencl1/copyright /usr/share/common-licenses/Apache-2.0)
foreach(notice IN LISTS notices)
  cmake_path(GET notice PARENT_PATH folder)
  cmake_path(GET folder FILENAME owner)
  install(FILES ${notice} DESTINATION tilewright/licences/${owner} ${wheel})
endforeach()
