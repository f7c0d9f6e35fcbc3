find_package(CLI11 2.1 REQUIRED)
find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_path(ESTOC_CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(ESTOC_CSV_LIBRARY NAMES libcsv.a csv REQUIRED)

# All but the parser, so that tests can link it.
add_library(estoc_commands STATIC)
set_target_properties(estoc_commands PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

# Most of a small file's time goes on headers and on templates that its neighbours instantiate too, so each batch is
# compiled as one file. Names in anonymous namespaces must therefore be unique within a batch.
function(estoc_cli_batch name)
  target_sources(estoc_commands PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP ${name})
endfunction()

estoc_cli_batch(bench
  bench/cases.cpp bench/coverage_suite.cpp bench/cublaslt.cpp bench/expert_suites.cpp bench/formats.cpp
  bench/gemm_operands.cpp bench/gemm_shape.cpp bench/gemm_trial.cpp bench/measure.cpp bench/moe_operands.cpp
  bench/moe_shape.cpp bench/moe_trial.cpp bench/moe_verifier.cpp bench/named_case.cpp
  bench/openblas.cpp bench/peers.cpp bench/quantize_suite.cpp bench/reduce_suites.cpp bench/regimes.cpp
  bench/report.cpp bench/rerun.cpp bench/shapes_file.cpp bench/shared_library.cpp bench/storage.cpp bench/suites.cpp
  bench/sweep.cpp bench/trial.cpp bench/weights.cpp
  bench_device/bench_device.cpp bench_device/cpu_device.cpp bench_device/reference_product.cpp
  bench_device/verdict.cpp bench_device/verifier.cpp)
estoc_cli_batch(bench_sampled
  bench/host_rows.cpp bench/row_verifier.cpp bench/sampled_operands.cpp
  bench/attention_operands.cpp bench/attention_reference.cpp bench/attention_shape.cpp bench/attention_suites.cpp
  bench/named_attention.cpp
  bench/conv_operands.cpp bench/conv_reference.cpp bench/conv_shape.cpp bench/conv_suite.cpp bench/named_conv.cpp)
estoc_cli_batch(commands
  bench_command.cpp device_command.cpp gemm_command.cpp kernels_command.cpp layout_command.cpp tune_command.cpp
  text.cpp values.cpp layout/grid.cpp layout/render.cpp
  files/checkpoint.cpp files/file.cpp files/narrow_weight.cpp files/npy.cpp files/operand_file.cpp
  files/output.cpp files/owned_input.cpp files/quantization_config.cpp files/safetensors.cpp files/spreadsheet.cpp
  files/tensor.cpp files/tuning_file.cpp)
target_sources(estoc_commands PRIVATE bench/plain_read.cpp)
target_include_directories(estoc_commands PUBLIC . PRIVATE ${ESTOC_CSV_INCLUDE_DIR})
# {fmt} is compiled in and libcsv is static, so the command can be copied to a machine that lacks them.
target_link_libraries(estoc_commands PUBLIC estoc::estoc fmt::fmt-header-only
  PRIVATE estoc_checkpoint nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX ${ESTOC_CSV_LIBRARY} ${CMAKE_DL_LIBS})
# The time is spent in the library, and a first build should be short.
target_compile_options(estoc_commands PRIVATE $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-O1>)
# But a slow yardstick would flatter the library.
set_property(SOURCE bench/plain_read.cpp PROPERTY COMPILE_OPTIONS -O3)

if(ESTOC_HAS_CUDA)
  target_sources(estoc_commands PRIVATE bench_device/gpu_kernels.cu bench_device/gpu_device.cpp)
  estoc_cuda_target(estoc_commands PORTABLE)
  target_compile_definitions(estoc_commands PRIVATE ESTOC_CLI_HAS_CUDA)
  if(TARGET CUDA::cublasLt)
    target_compile_definitions(estoc_commands PRIVATE ESTOC_CLI_HAS_CUBLASLT)
  endif()
  option(ESTOC_CUB "Compile CUB's sums into the command, to time them beside estoc's" ON)
  if(ESTOC_CUB)
    target_sources(estoc_commands PRIVATE bench/cub.cu)
    target_compile_definitions(estoc_commands PRIVATE ESTOC_CLI_HAS_CUB)
  endif()
else()
  estoc_target_defaults(estoc_commands)
endif()

add_executable(estoc_cli main.cpp)
estoc_target_defaults(estoc_cli)
set_target_properties(estoc_cli PROPERTIES OUTPUT_NAME estoc RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(estoc_cli PRIVATE ESTOC_VERSION="${PROJECT_VERSION}")
target_link_libraries(estoc_cli PRIVATE estoc_commands CLI11::CLI11)
# Optimising a parser that runs once would double the longest compilation of a CPU build.
target_compile_options(estoc_cli PRIVATE -O0)
