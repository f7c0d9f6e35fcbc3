#include "files/npy.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "files/file.hpp"
#include "files/output.hpp"
#include "text.hpp"
#include "values.hpp"

namespace estoc::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::array<std::pair<std::string_view, DType>, 8> type_codes{{{"f8", DType::f64},
                                                                        {"f4", DType::f32},
                                                                        {"f2", DType::f16},
                                                                        {"c8", DType::c64},
                                                                        {"c16", DType::c128},
                                                                        {"i1", DType::s8},
                                                                        {"u1", DType::u8},
                                                                        {"i4", DType::s32}}};
constexpr bool host_is_little_endian = std::endian::native == std::endian::little;

struct Header {
  std::optional<std::string> type;
  std::optional<bool> column_major;
  std::optional<Dims> shape;
};

/// The header is a Python dictionary: `{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }`.
class HeaderParser {
 public:
  HeaderParser(std::string_view header, const std::string& path) : rest_(header), path_(path) {}

  Header parse() {
    Header header;
    expect("{");
    items_until("}", [&] { parse_entry(header); });
    skip_spaces();
    if (!rest_.empty()) malformed("its end");
    if (!header.type || !header.column_major || !header.shape) {
      fail("{} has a malformed header: it needs 'descr', 'fortran_order' and 'shape'", path_);
    }
    return header;
  }

 private:
  [[noreturn]] void malformed(std::string_view wanted) const {
    fail("{} has a malformed header: expected {} at \"{}\"", path_, wanted, excerpt(rest_));
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(text("'{}'", token));
  }

  template <class ParseItem>
  void items_until(std::string_view closer, ParseItem parse_item) {
    while (!accept(closer)) {
      parse_item();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string parse_string() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const std::size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) malformed("a string");
    std::string value(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return value;
  }

  Dims parse_shape() {
    Dims shape;
    expect("(");
    items_until(")", [&] {
      const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
      const auto extent = whole_number(digits);
      if (!extent) malformed("an extent from 0 to 2^63 - 1");
      if (shape.size() == Dims::max_rank) fail("{} has more than {} axes", path_, Dims::max_rank);
      shape.push_back(*extent);
      rest_.remove_prefix(digits.size());
      accept("L");  // Python 2 wrote this.
    });
    return shape;
  }

  void parse_entry(Header& header) {
    const std::string key = parse_string();
    expect(":");
    if (key == "descr") {
      if (accept("[")) fail("{} holds records with named fields, but it must hold plain numbers", path_);
      header.type = parse_string();
    } else if (key == "fortran_order") {
      header.column_major = accept("True");
      if (!*header.column_major && !accept("False")) malformed("True or False");
    } else if (key == "shape") {
      header.shape = parse_shape();
    } else {
      fail("{} has a malformed header: '{}' is not one of its keys", path_, excerpt(key));
    }
  }

  std::string_view rest_;
  const std::string& path_;
};

DType element_type(std::string_view description, const std::string& path) {
  const std::string_view code = description.substr(description.find_first_of("<>=|") == 0 ? 1 : 0);
  for (const auto& [known, type] : type_codes) {
    if (code == known && type != DType::s32) return type;  // Only a product is s32.
  }
  if (code == "V1" || code == "V2" || code == "f1") {
    fail("{} holds '{}', which does not say which narrow type it is; save it as float32, or as .safetensors", path,
         description);
  }
  fail("{} holds '{}', but it must hold float16, float32, float64, complex64, complex128, int8 or uint8", path,
       excerpt(description));
}

void swap_bytes(const Tensor& tensor) {
  auto* const start = static_cast<std::byte*>(tensor.view().data());
  const int size = size_of(real_type(tensor.view().dtype()));
  for (std::byte* element = start; element != start + tensor.bytes(); element += size) {
    std::reverse(element, element + size);
  }
}

/// The size of the field that holds the header's length.
int check_magic_and_version(const InputFile& file) {
  const std::string start = file.read_text(0, std::min<std::uint64_t>(magic.size(), file.size()), "its start");
  if (start.starts_with("PK")) fail("{} is a zip archive, such as .npz or .pt, not a .npy file", file.path());
  if (!magic.starts_with(start)) fail("{} is not a .npy file: it starts with \"{}\"", file.path(), excerpt(start));
  const std::uint64_t major = file.read_little_endian(magic.size(), 1, "its version");
  const std::uint64_t minor = file.read_little_endian(magic.size() + 1, 1, "its version");
  if (major < 1 || major > 3 || minor != 0) {
    fail("{} is in version {}.{} of the .npy format, but only 1.0, 2.0 and 3.0 are known", file.path(), major, minor);
  }
  return major == 1 ? 2 : 4;
}

}  // namespace

Tensor read_npy(const std::string& path) {
  const InputFile file(path);
  const int length_bytes = check_magic_and_version(file);
  const std::uint64_t length = file.read_little_endian(magic.size() + 2, length_bytes, "the header's length");
  const std::uint64_t header_start = magic.size() + 2 + static_cast<std::uint64_t>(length_bytes);
  const Header header = HeaderParser(file.read_text(header_start, length, "the header"), path).parse();

  const DType type = element_type(*header.type, path);
  const std::string part = text("its {} array of {}", to_string(*header.shape), name_of(type));
  const std::uint64_t bytes = bytes_of(type, *header.shape, path);
  file.require(header_start + length, bytes, part);
  if (const std::uint64_t extra = file.size() - header_start - length - bytes; extra > 0) {
    fail("{} has {} bytes after {}: it is damaged, or holds several arrays", path, extra, part);
  }
  Tensor tensor(type, *header.shape, {}, *header.column_major ? Tensor::Order::column_major : Tensor::Order::row_major);
  file.read(tensor.view().data(), header_start + length, bytes, part);
  if (header.type->starts_with(host_is_little_endian ? '>' : '<')) swap_bytes(tensor);
  return tensor;
}

void write_npy(const std::string& path, const Tensor& tensor) {
  const auto* const code = std::find_if(type_codes.begin(), type_codes.end(),
                                        [&](const auto& known) { return known.second == tensor.view().dtype(); });
  if (code == type_codes.end()) return write_npy(path, tensor.as_f32());

  std::string extents;
  for (const std::int64_t extent : tensor.view().shape()) append(extents, text("{},", extent), " ");
  std::string header = text("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                            host_is_little_endian ? '<' : '>', code->first, extents);
  // The data starts on a multiple of 64 bytes, after the magic, two bytes of version, two of length and a newline.
  constexpr std::size_t alignment = 64;
  header.append(alignment - 1 - (magic.size() + 4 + header.size()) % alignment, ' ').push_back('\n');
  const std::array<char, 4> version_and_length{1, 0, static_cast<char>(header.size() % 256),
                                               static_cast<char>(header.size() / 256)};
  write_whole(path, {magic,
                     {version_and_length.data(), version_and_length.size()},
                     header,
                     {static_cast<const char*>(tensor.view().data()), tensor.bytes()}});
}

}  // namespace estoc::cli
