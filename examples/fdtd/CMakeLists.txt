target_link_libraries(tilewright-fdtd PRIVATE tilewright-maxwell)
