# Stands in for the project when a wheel is made from a finished build, so that nothing is compiled
# a second time.
cmake_minimum_required(VERSION 3.25...4.0)
project(Prebuilt NONE)
install(CODE "execute_process(COMMAND [[${CMAKE_COMMAND}]] --install [[${FINISHED_BUILD}]] --strip
                              --component python --prefix \"\${CMAKE_INSTALL_PREFIX}\"
                              COMMAND_ERROR_IS_FATAL ANY)" COMPONENT python)
