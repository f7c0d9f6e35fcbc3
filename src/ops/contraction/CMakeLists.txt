estoc_sources(complex.cpp einsum.cpp folding.cpp matmul.cpp plan.cpp steps.cpp subscripts.cpp)
