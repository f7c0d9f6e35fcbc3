include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/estoc)

# The headers are exported apart, so that only those who link the library need the CUDA toolkit.
install(TARGETS estoc_headers EXPORT estoc-headers-targets)
install(EXPORT estoc-headers-targets NAMESPACE estoc:: DESTINATION ${package_folder})
install(TARGETS estoc EXPORT estoc-targets)
install(EXPORT estoc-targets NAMESPACE estoc:: DESTINATION ${package_folder})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/estoc TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

if(TARGET estoc_cli)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  if(BUILD_SHARED_LIBS)
    set_target_properties(estoc_cli PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries})
  endif()
  install(TARGETS estoc_cli)
endif()

# An export of its own, so that only those who use the simulator need Boost.
if(TARGET estoc_sim)
  install(TARGETS estoc_sim estoc_sim_hooks estoc_simulated EXPORT estoc-sim-targets)
  install(EXPORT estoc-sim-targets NAMESPACE estoc:: DESTINATION ${package_folder})
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/sim/include/estoc TYPE INCLUDE)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/sim/cuda DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/estoc/sim)
  install(FILES ${PROJECT_SOURCE_DIR}/cmake/Simulate.cmake DESTINATION ${package_folder})
endif()

configure_package_config_file(${PROJECT_SOURCE_DIR}/cmake/estoc-config.cmake.in estoc-config.cmake
  INSTALL_DESTINATION ${package_folder} NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
# No release takes away what an earlier one offered.
write_basic_package_version_file(estoc-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/estoc-config.cmake ${PROJECT_BINARY_DIR}/estoc-config-version.cmake
  DESTINATION ${package_folder})
