target_link_libraries(tilewright-bend PRIVATE tilewright-maxwell)
