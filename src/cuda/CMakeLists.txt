target_sources(estoc PRIVATE absent.cpp)
