# Builds rotloss._C. setup.py and scripts/build_wheels.py drive this.
cmake_minimum_required(VERSION 3.24)
project(rotloss LANGUAGES CXX)

option(ROTLOSS_SCALAR "Build the kernels without SIMD too, which otherwise only machines without it get" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
include(csrc/formulas.cmake)
if(NOT MSVC)
  # Only the multiply-adds that the formulas ask for are fused, so that a * b - b * a is 0.
  add_compile_options(-ffp-contract=off -fno-math-errno)
  # GCC spends much of its time collecting its own garbage, unless it may take a gigabyte first.
  add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=1000000>")
  # The kernels take structs of registers field by field.
  add_compile_options(-fno-strict-aliasing)
else()
  add_compile_options(/permissive- /bigobj /fp:precise)
endif()

add_library(cpu STATIC csrc/cpu/backend.cpp csrc/cpu/fusion.cpp csrc/cpu/nms.cpp csrc/cpu/ordering.cpp
  csrc/cpu/runtime.cpp csrc/cpu/scratch.cpp csrc/cpu/sparse.cpp csrc/cpu/threads.cpp)
# fusion.cpp defines macros of its own, so it cannot be joined with the others; see UNITY_BUILD below.
set_source_files_properties(csrc/cpu/fusion.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

function(add_instruction_set name)
  add_library(${name} OBJECT csrc/cpu/kernels.cpp)
  target_compile_options(${name} PRIVATE -DROTLOSS_ISA=${name} ${ARGN})
  # The kernels are unrolled by hand, so -O3 would only slow the build.
  target_compile_options(${name} PRIVATE "$<$<AND:$<NOT:$<BOOL:${MSVC}>>,$<CONFIG:Release>>:-O2;-ftree-vectorize>")
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
  # GCC's analysis of pointers takes time, and changes nothing in the formulas' loops.
  target_compile_options(${name} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-fno-tree-pta>")
  # A recent clang expands always_inline before it simplifies anything, which takes gigabytes. Its own inliner does not.
  target_compile_options(${name} PRIVATE
    "$<$<CXX_COMPILER_ID:Clang,AppleClang>:-DROTLOSS_PLAIN_INLINE;SHELL:-mllvm -inline-threshold=1000000>")
  target_sources(cpu PRIVATE $<TARGET_OBJECTS:${name}>)
  target_compile_definitions(cpu PRIVATE ROTLOSS_HAS_${name})
endfunction()

if(NOT MSVC AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  # With only 16 registers, GCC's early scheduling saves spills.
  add_instruction_set(avx2 -mavx2 -mfma -mf16c "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns$<SEMICOLON>-fsched-pressure>")
  add_instruction_set(avx512 -mavx512f -mavx512dq -mfma -mf16c)
  add_instruction_set(sse2)
elseif(NOT MSVC AND CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_instruction_set(neon)
else()
  set(ROTLOSS_SCALAR ON)
endif()
if(ROTLOSS_SCALAR)
  add_instruction_set(scalar -DROTLOSS_SCALAR)
endif()

# The CUDA kernels are compiled when they are first used. Their sources are kept in the extension, so that they always
# match the launchers that were built.
file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS csrc/*.h csrc/*.cuh)
list(FILTER device_sources EXCLUDE REGEX "/csrc/(cpu|python)/[^/]*$")
list(APPEND device_sources ${CMAKE_CURRENT_BINARY_DIR}/generated/formulas.h)
add_custom_command(OUTPUT generated/sources.cpp DEPENDS ${device_sources} csrc/embed.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DFILES=${device_sources}" -DOUTPUT=generated/sources.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/csrc/embed.cmake)

file(GLOB launchers CONFIGURE_DEPENDS csrc/cuda/*.cpp)
add_library(cuda_launchers STATIC ${launchers} generated/sources.cpp)
target_compile_definitions(cuda_launchers PUBLIC ROTLOSS_ISA=device ROTLOSS_SCALAR)
target_compile_options(cuda_launchers PUBLIC "$<$<AND:$<NOT:$<BOOL:${MSVC}>>,$<CONFIG:Release>>:-O2>")

# Most of a small file's time goes to the standard headers, so each library's files are compiled as one.
set_target_properties(cpu cuda_launchers PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

if(FOREIGN_PYTHON_INCLUDE)
  # For a Python that cannot run here, and so cannot be asked: its headers and pybind11's, its library on Windows, and
  # the ending of the module's name.
  if(APPLE)
    add_library(_C SHARED csrc/python/module.cpp)  # zig's linker crashes on a bundle, and Python loads either
  else()
    add_library(_C MODULE csrc/python/module.cpp)
  endif()
  target_include_directories(_C SYSTEM PRIVATE ${FOREIGN_PYTHON_INCLUDE})
  target_link_libraries(_C PRIVATE ${FOREIGN_PYTHON_LIBRARY})
  target_link_options(_C PRIVATE -s "$<$<PLATFORM_ID:Darwin>:SHELL:-undefined dynamic_lookup>")
  set_target_properties(_C PROPERTIES PREFIX "" SUFFIX ${FOREIGN_PYTHON_SUFFIX})
else()
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_C NO_EXTRAS csrc/python/module.cpp)
endif()
target_link_libraries(_C PRIVATE cpu cuda_launchers)
