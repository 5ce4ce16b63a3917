cmake_minimum_required(VERSION 3.21...4.0)
project(cohawkes LANGUAGES CXX)

option(COHAWKES_WERROR "Treat compiler warnings as errors" OFF)
option(COHAWKES_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT APPLE)
  set(default_sets generic avx2 avx512)
else()
  set(default_sets generic)
endif()
set(COHAWKES_INSTRUCTION_SETS "${default_sets}" CACHE STRING "One module is built for each")
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)

# Without the hint CMake would take the system's Eigen in place of the build requirement's.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.metadata as m; print(m.distribution('cmeel-eigen').locate_file('cmeel.prefix'))"
  OUTPUT_VARIABLE eigen_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(Eigen3 3.4 CONFIG REQUIRED HINTS "${eigen_prefix}")

function(add_extension name)
  pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  target_include_directories(${name} PRIVATE cpp)
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wshadow -Wpedantic -ffp-contract=fast
                                         -fno-math-errno -fno-trapping-math)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC 12 reports this falsely wherever Eigen resizes a vector that could throw.
    target_compile_options(${name} PRIVATE -Wno-use-after-free)
  endif()
  if(COHAWKES_WERROR)
    target_compile_options(${name} PRIVATE -Werror)
  endif()
  if(COHAWKES_SANITIZE)
    set(sanitize -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
    target_compile_options(${name} PRIVATE ${sanitize} -O1 -g1 -fno-omit-frame-pointer)
    target_link_options(${name} PRIVATE ${sanitize})
  endif()
  install(TARGETS ${name} DESTINATION cohawkes/backend)
endfunction()

add_extension(_cpu cpp/cpu.cpp)

file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
foreach(set IN LISTS COHAWKES_INSTRUCTION_SETS)
  add_extension(_core_${set} ${bindings})
  target_compile_options(_core_${set} PRIVATE ${flags_${set}})
  target_compile_definitions(_core_${set} PRIVATE COHAWKES_MODULE=_core_${set}
                                                  EIGEN_DONT_PARALLELIZE)
  target_link_libraries(_core_${set} PRIVATE Eigen3::Eigen)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(_core_${set} PRIVATE OpenMP::OpenMP_CXX)
  endif()
endforeach()
