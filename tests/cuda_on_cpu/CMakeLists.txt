# The CUDA kernels of ROTLOSS_SOURCES, built for the host by GCC. simulated.py drives this.
cmake_minimum_required(VERSION 3.24)
project(cuda_on_cpu LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
include(${ROTLOSS_SOURCES}/formulas.cmake)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB kernels CONFIGURE_DEPENDS ${ROTLOSS_SOURCES}/cuda/*.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
  "-O1;-fsanitize=thread;--param=tsan-instrument-func-entry-exit=0")
set_source_files_properties(fibers.cpp races.cpp PROPERTIES COMPILE_OPTIONS -O2)

pybind11_add_module(cuda_on_cpu_kernels NO_EXTRAS ${kernels} fibers.cpp races.cpp module.cpp)
target_include_directories(cuda_on_cpu_kernels BEFORE PRIVATE .)
target_compile_definitions(cuda_on_cpu_kernels PRIVATE ROTLOSS_ISA=device ROTLOSS_SCALAR)
target_compile_options(cuda_on_cpu_kernels PRIVATE -ffp-contract=off -fno-math-errno -fno-strict-aliasing)
