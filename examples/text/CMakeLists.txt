cmake_minimum_required(VERSION 4.4)
project(text C)

find_package(headrace REQUIRED)

add_library(text MODULE coverage.c draw_negative.c known_words.c look_up_words.c plugin.c split_lines.c)
target_compile_features(text PRIVATE c_std_23)
target_link_libraries(text PRIVATE headrace::plugin)
set_target_properties(text PROPERTIES PREFIX "")
install(TARGETS text DESTINATION "${headrace_PLUGIN_DIR}")
