# cmake -S examples/c -B build-examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build-examples
cmake_minimum_required(VERSION 3.19)
project(objring-examples LANGUAGES C)

option(LINK_STATIC "Link libobjring.a, and not libobjring.so" OFF)
option(AS_CXX "Compile as C++11, and not as C11" OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 11)
set(CMAKE_CXX_EXTENSIONS OFF)
if(AS_CXX)
  enable_language(CXX)
endif()

find_package(objring 0.1 REQUIRED)

foreach(example get-version get-object put-object many-objects)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE $<IF:$<BOOL:${LINK_STATIC}>,objring::objring_static,objring::objring>)
  if(AS_CXX)
    set_source_files_properties(${example}.c PROPERTIES LANGUAGE CXX)
  endif()
endforeach()
