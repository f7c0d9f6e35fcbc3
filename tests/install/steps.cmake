set(here ${SCRATCH}/${STEP})
file(REMOVE_RECURSE ${here})

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(configure ${CMAKE_COMMAND} -S ${SOURCE}/tests/install/consumer -G ${GENERATOR} --no-warn-unused-cli
  -DCMAKE_CXX_COMPILER=${COMPILER} "-DCMAKE_CXX_FLAGS=${FLAGS}")
# A caller needs none of what the command, the simulator and the tests do.
foreach(package Boost CLI11 fmt GTest nlohmann_json)
  list(APPEND bare_machine -DCMAKE_DISABLE_FIND_PACKAGE_${package}=ON)
endforeach()

function(build_and_run folder program)
  run(${configure} -B ${here}/${folder} ${ARGN})
  run(${CMAKE_COMMAND} --build ${here}/${folder})
  run(${here}/${folder}/${program})
endfunction()

# The prefix is moved after the installation, which shows that the package holds no absolute path to itself.
function(install_from build)
  run(${CMAKE_COMMAND} --install ${build} --prefix ${here}/first-place)
  file(RENAME ${here}/first-place ${here}/prefix)
endfunction()

function(expect_failure phrase)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  string(REGEX REPLACE "[ \n]+" " " output "${output}")
  if(status EQUAL 0 OR NOT output MATCHES "${phrase}")
    message(FATAL_ERROR "This should have failed with '${phrase}': ${ARGN}\nIt gave: ${output}")
  endif()
endfunction()

function(expect_no_sim reason)
  expect_failure("There is no estoc::sim.*${reason}" ${configure} -B ${here}/refused -DWITH_SIM=ON ${ARGN})
endfunction()

if(STEP STREQUAL "fetch_content")
  # A repository of the working tree, which need not be committed, or even be a clone.
  file(COPY ${SOURCE}/CMakeLists.txt ${SOURCE}/LICENSE ${SOURCE}/cmake ${SOURCE}/include ${SOURCE}/src
    DESTINATION ${here}/repository)
  set(git ${GIT} -C ${here}/repository -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false)
  run(${git} -c init.defaultBranch=main init --quiet)
  run(${git} add --all)
  run(${git} commit --quiet --no-verify --message "The working tree")
  build_and_run(build caller -DREPOSITORY=file://${here}/repository -DESTOC_CUDA=OFF -DESTOC_INSTALL=ON ${bare_machine}
    -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON)
elseif(STEP STREQUAL "find_package_without_cuda")
  install_from(${SCRATCH}/fetch_content/build)
  build_and_run(build caller -DCMAKE_PREFIX_PATH=${here}/prefix ${bare_machine} -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON)
  expect_no_sim(ESTOC_SIM -DCMAKE_PREFIX_PATH=${here}/prefix)
else()
  install_from(${BUILD})
  set(found -DCMAKE_PREFIX_PATH=${here}/prefix -DCUDAToolkit_ROOT=${CUDA_ROOT})
  build_and_run(build caller ${found} ${bare_machine})
  if(HAS_CLI)
    run(${here}/prefix/bin/estoc --version)
  endif()
  if(HAS_SIM)
    build_and_run(with-sim plain_kernel ${found} -DWITH_SIM=ON -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON)
    run(${here}/with-sim/races)
    run(${here}/with-sim/epilogue)
    # With the toolkit, those who ask only for the simulator get estoc::estoc too.
    run(${configure} -B ${here}/with-sim -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=OFF)
    expect_failure(must_link_estoc_simulated ${CMAKE_COMMAND} --build ${here}/with-sim --target wrong_library)
    expect_failure("ESTOC_LIBRARY .* does not agree" ${configure} -B ${here}/with-sim -DBOTH_LIBRARIES=ON)
    expect_no_sim(Boost ${found} ${bare_machine})
  endif()
endif()
