# Builds rotloss._C. setup.py drives this; docs/install.md describes the switches.
cmake_minimum_required(VERSION 3.24)
project(rotloss LANGUAGES CXX)

set(ROTLOSS_CUDA AUTO CACHE STRING "AUTO, ON or OFF")
option(ROTLOSS_PYTHON "Build the Python module, not only the kernels" ON)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
include_directories(csrc)
if(NOT MSVC)
  # Only the multiply-adds that the formulas ask for are fused, so every back end rounds alike.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-Wall;-Wno-unknown-pragmas>")
  # With type-based alias analysis and shared stack slots, GCC 12 for Arm gets the sampled JIoU wrong.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-strict-aliasing>")
endif()

add_library(cpu STATIC csrc/cpu/backend.cpp csrc/cpu/nms.cpp csrc/cpu/runtime.cpp)

function(add_instruction_set name)
  add_library(${name} OBJECT csrc/cpu/kernels.cpp)
  target_compile_options(${name} PRIVATE -DROTLOSS_ISA=${name} ${ARGN})
  target_sources(cpu PRIVATE $<TARGET_OBJECTS:${name}>)
  target_compile_definitions(cpu PRIVATE ROTLOSS_HAS_${name})
endfunction()

add_instruction_set(scalar -DROTLOSS_SCALAR)
if(NOT MSVC AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  add_instruction_set(sse2)
  add_instruction_set(avx2 -mavx2 -mfma)
  add_instruction_set(avx512 -mavx512f -mavx512dq -mfma)
elseif(NOT MSVC AND CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_instruction_set(neon)
endif()

# On Linux OpenMP shares torch's threads. Elsewhere a second OpenMP runtime beside torch's can abort the process.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  find_package(OpenMP COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(cpu PRIVATE OpenMP::OpenMP_CXX)
  endif()
endif()

if(NOT ROTLOSS_PYTHON)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_C NO_EXTRAS csrc/bindings.cpp)
target_link_libraries(_C PRIVATE cpu)

if(ROTLOSS_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  set(ROTLOSS_CUDA ${CMAKE_CUDA_COMPILER})
endif()
if(ROTLOSS_CUDA)
  enable_language(CUDA)
  target_sources(_C PRIVATE csrc/cuda/loss.cu csrc/cuda/nms.cu csrc/cuda/pairwise.cu csrc/cuda/polar.cu)
  target_compile_definitions(_C PRIVATE ROTLOSS_CUDA_VERSION="${CMAKE_CUDA_COMPILER_VERSION}")
  target_compile_options(_C PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:-DROTLOSS_ISA=device;-DROTLOSS_SCALAR;--fmad=false;--threads=2;-Xfatbin=-compress-all>")
  set_target_properties(_C PROPERTIES CUDA_RUNTIME_LIBRARY Static)
endif()
