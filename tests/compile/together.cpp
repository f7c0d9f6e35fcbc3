// Compiled after all the public headers. A name that one of them hides shows only when a template is instantiated.
void multiply(estoc::Operand a, estoc::Operand b, estoc::Operand d) {
  estoc::custom_gemm<estoc::DType::bf16, 64>(a, b, d, [](float value, estoc::ElementIndex) { return value; });
}
