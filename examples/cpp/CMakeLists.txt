cmake_minimum_required(VERSION 4.4)
project(square CXX)

find_package(headrace REQUIRED)

add_library(square MODULE square.cpp)
target_compile_features(square PRIVATE cxx_std_23)
target_link_libraries(square PRIVATE headrace::plugin)
set_target_properties(square PROPERTIES PREFIX "")
