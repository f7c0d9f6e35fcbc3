#include "bench/shared_library.hpp"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <sstream>

#include "text.hpp"

namespace estoc::cli {
namespace {

std::vector<std::string> files_at(const std::string& place) {
  if (place.find('/') == std::string::npos) return {place};
  std::vector<std::string> files;
  glob_t found{};
  if (glob(place.c_str(), 0, nullptr, &found) == 0) files.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return files;
}

}  // namespace

SharedLibrary::SharedLibrary(const char* variable, const std::vector<std::string>& places) {
  const auto load = [this](const std::string& file) {
    file_ = file;
    handle_ = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
    return handle_ != nullptr;
  };
  if (const char* chosen = std::getenv(variable); chosen != nullptr && *chosen != '\0') {
    if (!load(chosen)) fail("{} is \"{}\", which does not load: {}", variable, chosen, std::string(dlerror()));
    return;
  }
  for (const std::string& place : places) {
    for (const std::string& file : files_at(place)) {
      if (load(file)) return;
    }
  }
  fail("{} was not found; {} can name its file", places.front(), variable);
}

void SharedLibrary::reload() {
  dlclose(handle_);
  handle_ = dlopen(file_.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle_ == nullptr) fail("{} does not load a second time: {}", file_, std::string(dlerror()));
}

bool SharedLibrary::has(const std::string& symbol) const { return dlsym(handle_, symbol.c_str()) != nullptr; }

void* SharedLibrary::address(const std::string& symbol) const {
  if (!has(symbol)) fail("{} has no function {}", file_, symbol);
  return dlsym(handle_, symbol.c_str());
}

std::vector<std::string> places_in_python_packages(const std::string& file) {
  const char* const path = std::getenv("PATH");
  std::istringstream folders(path == nullptr ? "" : path);
  std::vector<std::string> places;
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (folder.starts_with('/')) places.push_back(text("{}/../lib/python3*/*-packages/{}", folder, file));
  }
  return places;
}

}  // namespace estoc::cli
