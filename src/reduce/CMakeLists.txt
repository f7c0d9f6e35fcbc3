target_sources(estoc_core PRIVATE axes.cpp check.cpp reduce.cpp ../reference/host_reduce.cpp)
