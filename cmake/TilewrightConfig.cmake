# The library's dependencies are private, so there are none to find.
include(${CMAKE_CURRENT_LIST_DIR}/TilewrightTargets.cmake)
