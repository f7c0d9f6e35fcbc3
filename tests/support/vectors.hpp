// The conformance vectors: tab-separated files in the folder that ESTOC_VECTORS names.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace estoc::test {

class VectorTest : public ::testing::Test {
 protected:
  using Row = std::vector<std::string>;

  void SetUp() override {
    const char* folder = std::getenv("ESTOC_VECTORS");
    if (folder == nullptr || *folder == '\0') GTEST_SKIP() << "ESTOC_VECTORS is not set";
    folder_ = folder;
  }

  /// The rows after the header. A file that is missing or empty fails the test.
  [[nodiscard]] std::vector<Row> read_rows(const std::string& name) const {
    std::ifstream file(folder_ + "/" + name);
    std::vector<Row> rows;
    std::string line;
    std::getline(file, line);
    while (std::getline(file, line)) {
      std::istringstream fields(line);
      Row& row = rows.emplace_back();
      for (std::string field; std::getline(fields, field, '\t');) row.push_back(field);
    }
    EXPECT_FALSE(rows.empty()) << "no rows in " << folder_ << "/" << name;
    return rows;
  }

 private:
  std::string folder_;
};

}  // namespace estoc::test
