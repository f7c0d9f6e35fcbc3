// The text is the release, the operation and then the values. A space follows each word.
#include "transcript.hpp"

#include <charconv>
#include <map>
#include <utility>

#include <estoc/error.hpp>

namespace estoc::python {
namespace {

constexpr std::string_view release = ESTOC_VERSION;

void require_readable(bool holds) {
  if (holds) return;
  throw Error(Error::Kind::value, "estoc: the program was compiled by another build than this one, of release " +
                                      std::string(release) + ", but it must be traced where it runs");
}

std::map<std::string_view, Replay>& replays() {
  static auto* const all = new std::map<std::string_view, Replay>;  // A program may still run as the process exits.
  return *all;
}

}  // namespace

TranscriptWriter::TranscriptWriter(std::string_view operation, std::uintptr_t first_address, std::size_t pitch)
    : first_address_(first_address), pitch_(pitch) {
  text_.append(release).append(" ").append(operation).append(" ");
}

TranscriptReader::TranscriptReader(std::string_view text, const Execution& execution)
    : unread_(text), execution_(execution) {
  require_readable(read_word() == release);
  operation_ = read_word();
}

std::string_view TranscriptReader::take(std::size_t letters) {
  require_readable(letters < unread_.size());
  const std::string_view word = unread_.substr(0, letters);
  unread_.remove_prefix(letters + 1);
  return word;
}

std::string_view TranscriptReader::read_word() { return take(unread_.find(' ')); }

void TranscriptWriter::write_number(std::int64_t number) { text_.append(std::to_string(number)).append(" "); }

std::int64_t TranscriptReader::read_number() {
  const std::string_view word = read_word();
  std::int64_t number = 0;
  require_readable(std::from_chars(word.data(), word.data() + word.size(), number).ec == std::errc());
  return number;
}

void TranscriptWriter::write(const std::string& value) {
  write(value.size());
  text_.append(value).append(" ");
}

std::string TranscriptReader::read(std::type_identity<std::string> /*type*/) {
  return std::string(take(read<std::size_t>()));
}

void TranscriptWriter::write(const std::array<std::int64_t, 2>& pair) {
  write(pair[0]);
  write(pair[1]);
}

// Here and below, braces evaluate their items in order.
std::array<std::int64_t, 2> TranscriptReader::read(std::type_identity<std::array<std::int64_t, 2>> /*type*/) {
  return {read_number(), read_number()};
}

void TranscriptWriter::write(const Dims& dims) {
  write(dims.size());
  for (const std::int64_t number : dims) write(number);
}

Dims TranscriptReader::read(std::type_identity<Dims> /*type*/) {
  Dims dims;
  for (std::int64_t left = read_number(); left > 0; --left) dims.push_back(read_number());
  return dims;
}

void TranscriptWriter::write(const View& view) {
  const std::uintptr_t distance = reinterpret_cast<std::uintptr_t>(view.data()) - first_address_;
  write(distance / pitch_);
  write(distance % pitch_);
  write(view.dtype());
  write(view.shape());
  write(view.strides());
  write(view.writable());
}

View TranscriptReader::read(std::type_identity<View> /*type*/) {
  const auto buffer = read<std::size_t>();
  require_readable(buffer < execution_.buffers.size());
  void* const data = static_cast<std::byte*>(execution_.buffers[buffer]) + read_number();
  const auto dtype = read<DType>();
  const auto shape = read<Dims>();
  const auto strides = read<Dims>();
  if (read<bool>()) return {data, dtype, shape, strides, execution_.device};
  return {static_cast<const void*>(data), dtype, shape, strides, execution_.device};
}

void TranscriptWriter::write(const Scaled& scaled) {
  // A field that is added to `Scaled` fails to compile here, until it is written and read too.
  const auto& [data, scales, block, origin, zeros, tensor_scale, group_index] = scaled;
  [this](const auto&... fields) { (write(fields), ...); }(data, scales, block, origin, zeros, tensor_scale,
                                                          group_index);
}

Scaled TranscriptReader::read(std::type_identity<Scaled> /*type*/) {
  using Pair = std::array<std::int64_t, 2>;
  using Part = std::optional<View>;
  return {read<View>(), read<View>(), read<Pair>(), read<Pair>(), read<Part>(), read<Part>(), read<Part>()};
}

void TranscriptWriter::write(const HeldOperand& held) {
  const Operand operand = held;
  write(operand.scaled() != nullptr);
  if (operand.scaled() == nullptr) return write(operand.data());
  write(*operand.scaled());
  const auto [axis, sparse, for_fp8, sorted] = operand.packing();
  write(axis);
  for (const bool flag : {sparse, for_fp8, sorted}) write(flag);
}

HeldOperand TranscriptReader::read(std::type_identity<HeldOperand> /*type*/) {
  if (!read<bool>()) return read<View>();
  const auto parts = read<Scaled>();
  return Operand(parts, {read<detail::MatrixAxis>(), read<bool>(), read<bool>(), read<bool>()});
}

void add_replay(std::string_view operation, Replay function) { replays().emplace(operation, std::move(function)); }

void replay(std::string_view transcript, const Execution& execution) {
  TranscriptReader reader(transcript, execution);
  const auto found = replays().find(reader.operation());
  require_readable(found != replays().end());
  found->second(reader);
}

}  // namespace estoc::python
