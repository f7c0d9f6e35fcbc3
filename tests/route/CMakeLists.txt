estoc_add_operation_tests(route SOURCES cases_test.cpp checks_test.cpp differential_test.cpp RUNTIME graph_test.cpp)
estoc_add_test_as_card(RouteAsSm80 route_tests_sim 80 *RouteCases*)
