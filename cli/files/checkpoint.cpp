#include "files/checkpoint.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <vector>

#include "bench_device/elements.hpp"
#include "checkpoint/configured_block.hpp"
#include "checkpoint/packed_names.hpp"
#include "checkpoint/scale_names.hpp"
#include "files/narrow_weight.hpp"
#include "files/safetensors.hpp"
#include "text.hpp"
#include "values.hpp"

namespace estoc::cli {
namespace {

namespace fs = std::filesystem;

/// diffusers puts a variant before the ending, as in "model.safetensors.index.fp8.json".
const Pattern& is_index_name() {
  static const Pattern matches = pattern("^[^.].*\\.safetensors\\.index(\\.[^.]+)?\\.json$");
  return matches;
}

/// In order of name. A folder that cannot be listed has none.
std::vector<std::string> files_in(const fs::path& folder, const Pattern& wanted) {
  std::vector<std::string> files;
  std::error_code unused;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.empty() ? "." : folder, unused)) {
    if (wanted(entry.path().filename())) files.push_back(folder / entry.path().filename());
  }
  std::sort(files.begin(), files.end());
  return files;
}

std::string only_checkpoint_in(const std::string& folder) {
  std::vector<std::string> files = files_in(folder, is_index_name());
  if (files.empty()) files = files_in(folder, pattern("^[^.].*\\.safetensors$"));
  if (files.empty()) fail("{} is a folder with no .safetensors file and no index of them", folder);
  if (files.size() > 1) fail("{} is a folder that holds both {} and {}, so name one", folder, files[0], files[1]);
  return files.front();
}

std::vector<std::string> names_in(const ShardMap& shards) {
  std::vector<std::string> names;
  for (const auto& [name, shard] : shards) names.push_back(name);
  return names;
}

/// The codes, if all the tensors are of one layer that has scales.
std::optional<std::string> only_packed_weight(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const std::optional<detail::PackedName> packed = detail::packed_name(name);
    if (!packed || std::ranges::count(names, packed->scales) == 0) continue;
    if (detail::names_in_layer(names, packed->layer).size() == names.size()) return name;
    break;
  }
  return std::nullopt;
}

/// The stored form of `name` or, for no name, the only tensor.
std::string resolve(const std::string& path, std::vector<std::string> names, const std::string& name) {
  const detail::TensorNames known(names);
  if (const auto stored = known.stored_name(name)) return *stored;
  for (const std::string& codes : detail::packed_spellings(name)) {
    // A layer's name stands for its plain `weight` only if that is quantised.
    const bool plain = codes.ends_with(".weight") && std::ranges::count(names, codes + "_scale") == 0 &&
                       std::ranges::count(names, codes + "_scale_inv") == 0;
    if (!plain && std::ranges::count(names, codes) > 0) return codes;
  }
  if (const auto codes = name.empty() ? only_packed_weight(names) : std::nullopt) return *codes;
  if (names.size() > 1) {
    std::erase_if(names, [&](const std::string& other) { return known.is_scale(other) || detail::is_unused(other); });
  }
  if (names.empty()) fail("{} holds no tensors", path);
  if (name.empty() && names.size() == 1) return names.front();

  constexpr std::size_t most_listed = 6;
  std::stable_partition(names.begin(), names.end(),
                        [&](const std::string& other) { return other.find(name) != std::string::npos; });
  std::string listed;
  for (std::size_t index = 0; index < std::min(names.size(), most_listed); ++index) {
    append(listed, excerpt(names[index], 100));
  }
  if (names.size() > most_listed) listed += text(" and {} more", names.size() - most_listed);
  if (name.empty()) fail("{0} holds several tensors, so name one as {0}:TENSOR; it has {1}", path, listed);
  fail("{} has no tensor \"{}\"; it has {}", path, name, listed);
}

/// The files of a checkpoint, of which only those that are needed are opened.
class Shards {
 public:
  explicit Shards(const std::string& path) : path_(path) {
    if (lower_case(path).ends_with(".json")) {
      shard_of_ = read_shard_index(path);
      files_.push_back(path);
      offered_ = names_in(shard_of_);
    } else {
      offered_ = open(path).names();
      join_index_beside();
    }
  }

  [[nodiscard]] StoredTensor read(const std::string& name, const std::string& config, bool block_is_stated) {
    const std::string weight = resolve(path_, offered_, name);
    if (const std::optional<std::string> layer = narrow_layer(weight, name)) return read_narrow(*layer, weight, config);
    StoredTensor stored{{read(weight, TensorRole::operand)}};
    const DType type = stored.operand.type();
    detail::WeightCompanions companions = companions_of(weight, type);
    const bool lacks_scales = !companions.scales && (is_fp8(type) || is_integer(type));
    if (lacks_scales) {
      open_all();  // An index that was edited may have lost the scales' line.
      companions = companions_of(weight, type);
    }
    if (lacks_scales && !companions.scales && !doubt_.empty()) {
      fail("{}:{} may have scales in another shard, but {}", path_, weight, doubt_);
    }
    for (const detail::NeutralTensor& neutral : companions.neutral) require_neutral(neutral);
    note_unused(companions.unused, weight);
    if (companions.scales) {
      stored.scales = read(*companions.scales, TensorRole::scales);
      stored.scales_name = text("{}:{}", shard_of_.at(*companions.scales), *companions.scales);
    }
    // Activations may lie beside a model's config too, so it holds only for tensors that are named as a model's are.
    const bool is_of_model = weight.find('.') != std::string::npos || weight.ends_with("weight");
    if (is_fp8(type) && is_of_model && !block_is_stated) apply_config(settings_from(config), weight, stored);
    stored.operand.checkpoint_files = files_;
    return stored;
  }

 private:
  [[nodiscard]] std::optional<ConfigFile> settings_from(const std::string& config) {
    std::optional<ConfigFile> settings = config.empty() ? config_beside(path_) : read_config(config);
    if (settings) files_.push_back(settings->path);
    return settings;
  }

  void apply_config(const std::optional<ConfigFile>& settings, const std::string& weight, StoredTensor& stored) const {
    if (!settings) return;
    const Dims& shape = stored.operand.values.view().shape();
    if (!stored.scales && weight.ends_with("weight")) {
      fail("{}:{} is FP8 and has no scales, but {} says that it is quantised", path_, weight, settings->path);
    }
    if (!stored.scales || shape.size() < 2) return;
    try {
      stored.block = detail::configured_block(detail::Config(&settings->root), shape, stored.scales->view().shape());
    } catch (const Error& refusal) {
      fail("{}:{}, read by {}: {}", path_, weight, settings->path, excerpt(refusal.what(), 1000));
    }
  }

  /// The layer of which `weight` is the integer or FP4 codes. Bytes that were asked for by name and have no scales are
  /// only integers, whatever that name is.
  [[nodiscard]] std::optional<std::string> narrow_layer(const std::string& weight, const std::string& asked) {
    const std::optional<detail::PackedName> packed = detail::packed_name(weight);
    if (!packed) return std::nullopt;
    const DType type = file_of(weight).entry(weight, TensorRole::any).type;
    if (!is_integer(type)) return std::nullopt;
    open_all();
    const bool renamed = !asked.empty() && asked != weight && packed->member != "weight";
    const bool narrow = shard_of_.contains(packed->scales) || renamed || type == DType::s32;
    return narrow ? std::optional(packed->layer) : std::nullopt;
  }

  [[nodiscard]] StoredTensor read_narrow(const std::string& layer, const std::string& weight,
                                         const std::string& config) {
    const std::optional<ConfigFile> settings = settings_from(config);
    const auto holder = [this](const std::string& name) -> const SafetensorsFile& { return file_of(name); };
    const std::vector<std::string> names = detail::names_in_layer(names_in(shard_of_), layer);
    StoredTensor stored{read_narrow_weight(text("{}:{}", path_, weight), names, holder, settings)};
    stored.operand.checkpoint_files = files_;
    return stored;
  }

  /// What a shard really holds counts for more than what an index says of it.
  const SafetensorsFile& open(const std::string& path) {
    const auto [place, is_new] = open_.try_emplace(path, path);
    if (is_new) {
      files_.push_back(path);
      for (const std::string& name : place->second.names()) shard_of_.try_emplace(name, path);
    }
    return place->second;
  }

  /// Only a part of a checkpoint may have been fetched, so a shard that is absent is taken at the index's word.
  void open_all() {
    std::set<std::string> paths;
    for (const auto& [name, path] : shard_of_) paths.insert(path);
    std::error_code unused;
    for (const std::string& path : paths) {
      if (fs::exists(path, unused)) open(path);
    }
  }

  void join_index_beside() {
    static const Pattern is_one_of_several = pattern("-[0-9]+-of-0*([2-9]|[1-9][0-9]+)\\.[^/]*$");
    const fs::path own_name = fs::path(path_).filename();
    if (is_one_of_several(own_name)) doubt_ = "no index beside it lists this one";
    for (const std::string& index : files_in(fs::path(path_).parent_path(), is_index_name())) {
      try {
        ShardMap listed = read_shard_index(index);
        const auto is_here = [&](const auto& entry) { return fs::path(entry.second).filename() == own_name; };
        if (std::none_of(listed.begin(), listed.end(), is_here)) continue;
        shard_of_.merge(listed);
        files_.push_back(index);
        doubt_.clear();
        return;
      } catch (const std::runtime_error& damage) {
        doubt_ = damage.what();
      }
    }
  }

  [[nodiscard]] const SafetensorsFile& file_of(const std::string& name) {
    const std::string shard = shard_of_.at(name);
    try {
      return open(shard);
    } catch (const std::runtime_error& cause) {
      fail("the index puts {} in another file: {}", name, cause.what());
    }
  }

  [[nodiscard]] Tensor read(const std::string& name, TensorRole role) { return file_of(name).read(name, role); }

  [[nodiscard]] detail::WeightCompanions companions_of(const std::string& weight, DType type) const {
    try {
      return detail::TensorNames(names_in(shard_of_)).companions(weight, type);
    } catch (const Error& refusal) {
      fail("{}: {}", path_, excerpt(refusal.what(), 1000));
    }
  }

  void require_neutral(const detail::NeutralTensor& neutral) {
    const Tensor tensor = read(neutral.name, neutral.value == 1 ? TensorRole::scales : TensorRole::operand);
    const View& view = tensor.view();
    for (std::int64_t index = 0; index < static_cast<std::int64_t>(tensor.bytes()) / size_of(view.dtype()); ++index) {
      if (read_element(view.data(), view.dtype(), index) != neutral.value) fail("{}: {}", path_, neutral.refusal);
    }
  }

  std::string path_;
  std::vector<std::string> offered_;  // The tensors of the file that was named.
  ShardMap shard_of_;
  std::map<std::string, SafetensorsFile> open_;
  std::vector<std::string> files_;
  std::string doubt_;  // Why the checkpoint may have tensors that `shard_of_` lacks.
};

}  // namespace

bool is_checkpoint(const std::string& path) {
  std::error_code unused;
  const std::string lowered = lower_case(path);
  return lowered.ends_with(".safetensors") || lowered.ends_with(".json") || fs::is_directory(path, unused);
}

StoredTensor read_checkpoint(const std::string& path, const std::string& name, const std::string& config,
                             bool block_is_stated) {
  std::error_code unused;
  return Shards(fs::is_directory(path, unused) ? only_checkpoint_in(path) : path).read(name, config, block_is_stated);
}

}  // namespace estoc::cli
