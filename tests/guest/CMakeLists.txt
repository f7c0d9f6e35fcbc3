# The library inside another program: that program's threads, forks, contexts, captures and memory.
find_package(OpenMP REQUIRED COMPONENTS CXX)
estoc_add_test(fork_tests SOURCES fork_test.cpp LIBRARIES estoc OpenMP::OpenMP_CXX UNSHARED_HEADERS)

add_test(NAME host.Architectures.FollowTheCardsNamedOrPresent
  COMMAND ${CMAKE_COMMAND} -DWORK=${CMAKE_CURRENT_BINARY_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/architectures_test.cmake)
set_tests_properties(host.Architectures.FollowTheCardsNamedOrPresent PROPERTIES LABELS host)

add_test(NAME host.Loads.NoneIsNonCoherentUnderPdl
  COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/loads_test.cmake)
set_tests_properties(host.Loads.NoneIsNonCoherentUnderPdl PROPERTIES LABELS host)

function(estoc_add_guest_test name)
  estoc_add_test(${name} ${ARGN})
  estoc_unity_build(${name})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
endfunction()

set(harness estoc_on_cuda estoc_test_support)
if(ESTOC_HAS_CUDA)
  estoc_add_guest_test(guest_tests_gpu SOURCES captures_test.cpp contexts_test.cpp mapping_end_test.cpp
    LIBRARIES ${harness} estoc CUDA::cudart_static LABEL gpu)
  estoc_add_guest_test(full_memory_tests_gpu SOURCES full_memory_test.cpp
    LIBRARIES ${harness} estoc CUDA::cudart_static LABEL gpu SERIAL)
endif()
if(TARGET estoc_simulated)
  estoc_add_guest_test(guest_tests_sim SOURCES captures_test.cpp contexts_test.cpp
    LIBRARIES ${harness} estoc_simulated LABEL sim)
  if(TARGET estoc_cli)
    # The command is linked to the real runtime, so its choice of a device is compiled again for the simulator's cards.
    find_package(fmt REQUIRED)
    set(cli ${PROJECT_SOURCE_DIR}/cli)
    target_sources(guest_tests_sim PRIVATE command_test.cpp ${cli}/text.cpp ${cli}/values.cpp)
    target_include_directories(guest_tests_sim PRIVATE ${cli})
    target_link_libraries(guest_tests_sim PRIVATE fmt::fmt-header-only)
  endif()
  estoc_add_test_as_card(GuestAsSm86 guest_tests_sim 86)
  estoc_add_test_as_card(GuestAsSm70 guest_tests_sim 70 Cards.*)
endif()
