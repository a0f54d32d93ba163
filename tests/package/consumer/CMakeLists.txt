# A separate project that uses Tilewright, installed or fetched.
cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES CXX)

if(FETCH_FROM)
  include(FetchContent)
  FetchContent_Declare(Tilewright SOURCE_DIR ${FETCH_FROM})
  FetchContent_MakeAvailable(Tilewright)
else()
  find_package(Tilewright 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE Tilewright::tilewright)
