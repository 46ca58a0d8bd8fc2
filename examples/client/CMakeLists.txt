cmake_minimum_required(VERSION 4.4)
project(sum_labels C)

find_package(headrace REQUIRED)

add_executable(sum_labels sum_labels.c)
target_compile_features(sum_labels PRIVATE c_std_23)
target_link_libraries(sum_labels PRIVATE headrace::headrace)
