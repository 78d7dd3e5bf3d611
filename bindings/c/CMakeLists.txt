# cmake -S bindings/c -B build && cmake --build build && cmake --install build --prefix PREFIX
#
# Cargo builds an archive. The linker joins what the header's functions need of it into one object, and objcopy makes
# every other symbol local. Both libraries are that object, so neither clashes with a program's own OpenSSL or Rust.
cmake_minimum_required(VERSION 3.19)

set(header "${CMAKE_CURRENT_SOURCE_DIR}/include/objring.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
file(STRINGS "${header}" version REGEX "^#define OBJRING_VERSION_")
list(TRANSFORM version REPLACE ".* " "")
list(JOIN version . version)
project(objring VERSION ${version} DESCRIPTION "S3 objects into and out of host or GPU memory" LANGUAGES C)

set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where the libraries go, below the prefix")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

get_filename_component(checkout ../.. ABSOLUTE)
find_program(OBJRING_CARGO cargo REQUIRED)
set(OBJRING_TARGET_DIR "${checkout}/target" CACHE PATH "Cargo's target folder")
set(OBJRING_CARGO_ARGUMENTS --package objring-c CACHE STRING "What cargo is to build, as a list")
set(OBJRING_CARGO_PROFILE "" CACHE STRING "Cargo's profile (default: dev for a Debug build, and otherwise release)")

string(TOLOWER "${CMAKE_BUILD_TYPE}" build_type)
if(OBJRING_CARGO_PROFILE)
  set(profile ${OBJRING_CARGO_PROFILE})
elseif(build_type STREQUAL "debug")
  set(profile dev)
else()
  set(profile release)
endif()
string(REGEX REPLACE "^dev$" debug profile_folder ${profile})
string(REGEX REPLACE "^bench$" release profile_folder ${profile_folder})
get_filename_component(archive "${OBJRING_TARGET_DIR}/${profile_folder}/libobjring_c.a" ABSOLUTE)

# It always runs, since only cargo knows what is out of date.
add_custom_target(cargo
  COMMAND "${OBJRING_CARGO}" build --locked --profile ${profile} --target-dir "${OBJRING_TARGET_DIR}"
    ${OBJRING_CARGO_ARGUMENTS}
  BYPRODUCTS "${archive}" WORKING_DIRECTORY "${checkout}" USES_TERMINAL VERBATIM)

file(STRINGS "${header}" functions REGEX "^[a-z].*[ *]objring_[a-z_]+\\(")
list(TRANSFORM functions REPLACE ".*[ *](objring_[a-z_]+)\\(.*" "\\1")
list(TRANSFORM functions PREPEND --require-defined= OUTPUT_VARIABLE roots)
list(TRANSFORM functions PREPEND --keep-global-symbol= OUTPUT_VARIABLE globals)
set(script "${CMAKE_CURRENT_SOURCE_DIR}/join.ld")
set(object "${CMAKE_CURRENT_BINARY_DIR}/objring.o")
# A local symbol in a section group would be lost to another library's group of that name, so groups are dissolved.
add_custom_command(OUTPUT "${object}"
  COMMAND "${CMAKE_LINKER}" --relocatable --gc-sections --force-group-allocation --script "${script}"
    ${roots} "${archive}" -o joined.o
  COMMAND "${CMAKE_OBJCOPY}" ${globals} joined.o "${object}"
  COMMAND "${CMAKE_COMMAND}" -E rm joined.o
  DEPENDS "${archive}" "${header}" "${script}" VERBATIM)
add_custom_target(object DEPENDS "${object}")
add_dependencies(object cargo)

# While the major version is 0, each minor version has an ABI of its own.
if(PROJECT_VERSION_MAJOR EQUAL 0)
  set(abi 0.${PROJECT_VERSION_MINOR})
  set(compatibility SameMinorVersion)
else()
  set(abi ${PROJECT_VERSION_MAJOR})
  set(compatibility SameMajorVersion)
endif()

add_library(objring SHARED "${object}")
add_library(objring_static STATIC "${object}")
foreach(library objring objring_static)
  add_dependencies(${library} object)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME objring LINKER_LANGUAGE C)
  target_include_directories(${library} INTERFACE
    "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
  target_link_libraries(${library} PRIVATE pthread dl m)
  add_library(objring::${library} ALIAS ${library})
endforeach()
set_target_properties(objring PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${abi})
# Helper threads and a fork handler outlive every handle, so dlclose must not unmap their code.
target_link_options(objring PRIVATE LINKER:-z,nodelete,-z,noexecstack,-z,relro,-z,now,--gc-sections)

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/objring")
install(FILES "${header}" TYPE INCLUDE)
install(TARGETS objring objring_static EXPORT objring)
install(EXPORT objring NAMESPACE objring:: FILE objring-config.cmake DESTINATION "${package}")
write_basic_package_version_file(objring-config-version.cmake COMPATIBILITY ${compatibility})
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/objring-config-version.cmake" DESTINATION "${package}")

# Paths are relative to the file, since the prefix may be chosen at installation.
file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
set(libraries -lobjring)
configure_file(objring.pc.in objring.pc @ONLY)
set(libraries "-l:libobjring.a -lpthread -ldl -lm")
configure_file(objring.pc.in objring-static.pc @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/objring.pc" "${CMAKE_CURRENT_BINARY_DIR}/objring-static.pc"
  DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
