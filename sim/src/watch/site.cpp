#include "watch/site.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>
#include <memory>
#include <regex>
#include <unordered_map>

#include "fault.hpp"

namespace estoc::sim::detail {
namespace {

struct Call {
  Site caller;
  const void* return_address;

  friend bool operator==(const Call&, const Call&) = default;
};

struct HashOfCall {
  std::size_t operator()(const Call& call) const {
    return reinterpret_cast<std::uintptr_t>(call.return_address) * 0x9e3779b1 + static_cast<std::size_t>(call.caller);
  }
};

struct SiteTable {
  std::vector<Call> calls{{}};
  std::unordered_map<Call, Site, HashOfCall> sites;
  std::map<const void*, std::vector<SourceLine>> lines;  // Of the functions inlined at each address.

  Site site_of(const Call& call) {
    const auto [entry, is_new] = sites.try_emplace(call, static_cast<Site>(calls.size()));
    if (is_new) calls.push_back(call);
    return entry->second;
  }

  template <class Visit>
  void for_each_address(Site site, Visit visit) const {
    for (; site != Site::unknown; site = calls[static_cast<std::size_t>(site)].caller) {
      visit(calls[static_cast<std::size_t>(site)].return_address);
    }
  }
};

thread_local SiteTable site_table;

/// Asks binutils' addr2line about some addresses of one loaded file, in one run of it.
void look_up(const link_map& module, std::span<const void* const> addresses) {
  const std::string path = *module.l_name == '\0' ? text("/proc/", getpid(), "/exe") : module.l_name;
  std::string command = text("addr2line -a -i -e '", std::regex_replace(path, std::regex("'"), R"('\'')"), "'");
  // A return address may already belong to the next line.
  for (const void* address : addresses)
    command += text(' ', Hex{reinterpret_cast<std::uintptr_t>(address) - module.l_addr - 1});
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen((command + " 2>/dev/null").c_str(), "r"), pclose);
  static const std::regex file_and_line(R"(([^?].*):([1-9]\d*)( \(.*\))?\n)");
  std::size_t answered = 0;
  for (char line[4096]; output && std::fgets(line, sizeof line, output.get()) != nullptr;) {
    if (std::string_view(line).starts_with("0x")) {
      ++answered;
    } else if (std::cmatch parts; answered > 0 && std::regex_match(line, parts, file_and_line)) {
      site_table.lines[addresses[answered - 1]].push_back(
          {std::filesystem::path(parts[1].str()).lexically_normal().string(), std::stoi(parts[2])});
    }
  }
}

void look_up(std::span<const Site> sites) {
  std::map<const link_map*, std::vector<const void*>> wanted;
  for (const Site site : sites) {
    site_table.for_each_address(site, [&](const void* address) {
      if (!site_table.lines.try_emplace(address).second) return;
      Dl_info info;
      void* module = nullptr;
      if (dladdr1(address, &info, &module, RTLD_DL_LINKMAP) != 0)
        wanted[static_cast<link_map*>(module)].push_back(address);
    });
  }
  constexpr std::size_t most_in_a_command = 4096;
  for (const auto& [module, addresses] : wanted) {
    for (std::size_t first = 0; first < addresses.size(); first += most_in_a_command) {
      look_up(*module, std::span(addresses).subspan(first, std::min(addresses.size() - first, most_in_a_command)));
    }
  }
}

bool is_the_simulators(const SourceLine& line) {
  static const std::regex folders(R"(^/usr/include/c\+\+/|/include/estoc/sim/|/sim/(cuda|src)/)");
  return std::regex_search(line.file, folders);
}

bool is_in_a_part(const SourceLine& line) {
  static const std::regex folders("/include/estoc/(arch|layout|numeric|tile)/");
  return std::regex_search(line.file, folders);
}

}  // namespace

void CallStack::leave() {
  frames_.pop_back();
  numbered_ = std::min(numbered_, frames_.size());
}

Site CallStack::site(const void* return_address) {
  const auto caller = [&] { return numbered_ == 0 ? Site::unknown : frames_[numbered_ - 1].site; };
  for (; numbered_ < frames_.size(); ++numbered_) {
    frames_[numbered_].site = site_table.site_of({caller(), frames_[numbered_].return_address});
  }
  return site_table.site_of({caller(), return_address});
}

std::vector<std::vector<SourceLine>> lines_of(std::span<const Site> sites) {
  look_up(sites);
  std::vector<std::vector<SourceLine>> all;
  for (const Site site : sites) {
    std::vector<SourceLine>& lines = all.emplace_back();
    site_table.for_each_address(site, [&](const void* address) {
      std::ranges::remove_copy_if(site_table.lines[address], std::back_inserter(lines), is_the_simulators);
    });
    if (!std::ranges::all_of(lines, is_in_a_part)) std::erase_if(lines, is_in_a_part);
  }
  return all;
}

std::string at(Site site) {
  constexpr std::size_t most_lines = 3;
  const std::vector<SourceLine> lines = lines_of({&site, 1}).front();
  std::string words;
  for (std::size_t i = 0; i < std::min(lines.size(), most_lines); ++i) {
    words += text(i == 0 ? " at " : i == 1 ? ", called from " : ", from ", lines[i].file, ':', lines[i].line);
  }
  return words;
}

}  // namespace estoc::sim::detail
