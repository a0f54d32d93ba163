find_package(ZLIB REQUIRED)
target_link_libraries(tilewright-cnn PRIVATE ZLIB::ZLIB)
