#include "bench/cases.hpp"

#include <set>
#include <utility>

#include "bench/gemm_trial.hpp"
#include "bench/named_attention.hpp"
#include "bench/named_case.hpp"
#include "bench/named_conv.hpp"
#include "bench/regimes.hpp"
#include "bench/shapes_file.hpp"
#include "bench/suites.hpp"
#include "text.hpp"

namespace estoc::cli {
namespace {

const Suite& suite_named(const std::string& name) {
  for (const Suite& suite : suites()) {
    if (suite.name == name) return suite;
  }
  fail<UsageError>("--suite is \"{}\", but the suites are {}", name, suite_names());
}

void add(std::vector<Case>& cases, Case added, std::string suite, Device device) {
  added.suite = std::move(suite);
  added.device = device;
  cases.push_back(std::move(added));
}

void add_suite(std::vector<Case>& cases, const Suite& suite, const std::string& device_asked) {
  const bool at_home = device_asked.empty() && suite.home;
  const Device device = parse_device(at_home ? to_string(Device{*suite.home}) : device_asked);
  for (Case& member : suite.cases(device)) add(cases, std::move(member), std::string(suite.name), device);
}

void add_shapes(std::vector<Case>& cases, const Selection& selection) {
  const Device device = parse_device(selection.device);
  std::vector<OperandType> types;
  for (const std::string& name : selection.types) types.push_back(parse_operand_type("--dtype", name));
  const std::vector<Case> from_regimes =
      regime_cases(selection.regimes, selection.random_shapes, selection.seed, types);
  const int from_models = selection.regimes.empty() ? selection.random_shapes : 0;
  if (types.empty()) types.push_back({device.kind == Device::Kind::cuda ? DType::e4m3 : DType::f32});
  const auto add_shape = [&](const Case& added, std::string_view source) {
    add(cases, added, text("{}-{}", source, added.type), device);
  };
  for (const std::string& path : selection.shape_files) {
    for (const GemmShape& shape : read_shapes(path, types)) add_shape(gemm_case(shape), "shapes");
  }
  for (const OperandType type : types) {
    // A GPU's default type, FP8, is not one that queries or a convolution's gradients can have.
    const OperandType wide = selection.types.empty() ? OperandType{DType::bf16} : type;
    for (const std::string& shape : selection.shapes) {
      if (names_conv(shape)) {
        add_shape(named_conv(shape, wide), "shapes");
      } else {
        add_shape(names_attention(shape) ? named_attention(shape, wide) : named_case(shape, type), "shapes");
      }
    }
    for (const GemmShape& shape : random_shapes(from_models, selection.seed, type)) {
      add_shape(gemm_case(shape), "random");
    }
  }
  for (const Case& drawn : from_regimes) add(cases, drawn, drawn.suite, device);
}

}  // namespace

Case labelled(Case plain, std::string_view label) {
  plain.name = text("{}:{}", plain.type, plain.name);
  append(plain.name, label, ":");
  return plain;
}

std::vector<Case> select_cases(const Selection& selection) {
  const bool has_shapes = !selection.shapes.empty() || !selection.shape_files.empty() || selection.random_shapes > 0;
  if (!has_shapes && !selection.types.empty()) {
    fail<UsageError>("--dtype applies to --shape, --shapes and --random; a suite has its own types");
  }
  const Pattern wanted = parse_pattern("--case", selection.case_pattern);
  std::vector<const Suite*> named;
  for (const std::string& name : selection.suites) named.push_back(&suite_named(name));
  if (named.empty() && !has_shapes) named.push_back(&suite_named("quick"));

  std::vector<Case> cases;
  for (const Suite* suite : named) add_suite(cases, *suite, selection.device);
  if (has_shapes) add_shapes(cases, selection);
  std::set<std::pair<std::string, std::string>> seen;
  std::vector<Case> kept;
  for (Case& listed : cases) {
    if (wanted(listed.name) && seen.emplace(listed.suite, listed.name).second) kept.push_back(std::move(listed));
  }
  if (kept.empty()) fail<UsageError>("--case is \"{}\", which matches no case", selection.case_pattern);
  return kept;
}

}  // namespace estoc::cli
