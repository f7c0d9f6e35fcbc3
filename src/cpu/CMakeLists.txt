target_sources(estoc_core PRIVATE entries.cpp info.cpp ../reference/host.cpp)
