target_link_libraries(tilewright-fdfd PRIVATE tilewright-maxwell)
