# Calls a folder that was built from examples/multiply.sdfg.py, from C and, if there is a compiler, from Fortran:
#
#   sdfgtool build examples/multiply.sdfg.py -o multiply
#   cmake -S examples/cmake -B callers -DCMAKE_PREFIX_PATH="$PWD/multiply" && cmake --build callers
cmake_minimum_required(VERSION 3.16)
project(callers C)

include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
endif()

find_package(multiply CONFIG REQUIRED)

add_executable(from_c main.c)
target_link_libraries(from_c PRIVATE multiply::multiply)

if(CMAKE_Fortran_COMPILER)
  add_executable(from_fortran ../fortran/main.f90)
  target_link_libraries(from_fortran PRIVATE multiply::fortran)
endif()
