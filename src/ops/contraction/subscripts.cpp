// Reads the subscripts of `einsum`.
#include <algorithm>

#include <estoc/einsum.hpp>

#include "core/message.hpp"

namespace estoc {
namespace detail {
namespace {

/// In the order of ASCII, which is that of an implicit output.
constexpr std::string_view einsum_letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

class Subscripts {
 public:
  explicit Subscripts(std::string_view given) : given_(given), text_(given) { std::erase(text_, ' '); }

  [[nodiscard]] EinsumLabels labels(int rank_a, int rank_b) const {
    const std::string_view text = text_;
    const std::size_t arrow = text.find("->");
    const std::string_view inputs = text.substr(0, arrow);
    if (const auto operands = std::ranges::count(inputs, ',') + 1; operands != 2) {
      refuse("it must name 2 operands, not ", operands);
    }
    const Term a = parsed(inputs.substr(0, inputs.find(',')));
    const Term b = parsed(inputs.substr(inputs.find(',') + 1));
    const Term out = arrow == std::string_view::npos ? implicit_output(a, b) : parsed(text.substr(arrow + 2));
    check_output(out.letters, a.letters + b.letters);

    const std::size_t unnamed_in_a = unnamed_axes(a, rank_a, "a");
    const std::size_t unnamed_in_b = unnamed_axes(b, rank_b, "b");
    std::string spare;
    for (const char letter : einsum_letters) {
      if (spare.size() < std::max(unnamed_in_a, unnamed_in_b) && text.find(letter) == std::string_view::npos) {
        spare += letter;
      }
    }
    if (!spare.empty() && !out.dots) refuse("the output must have \"...\" too, since that stands for some axes");
    EinsumLabels labels{a.with(spare.substr(spare.size() - unnamed_in_a)),
                        b.with(spare.substr(spare.size() - unnamed_in_b)), out.with(spare)};
    if (labels.out.size() > Dims::max_rank) {
      refuse("the output would have ", labels.out.size(), " axes, and the most is ", Dims::max_rank);
    }
    return labels;
  }

 private:
  /// The subscripts of one array.
  struct Term {
    std::string letters;
    std::optional<std::size_t> dots{};  // How many letters come before "...".

    [[nodiscard]] std::string with(const std::string& unnamed) const {
      return std::string(letters).insert(dots.value_or(0), unnamed);
    }
  };

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... rule) const {
    fail("einsum: subscripts is \"", given_, "\", but ", rule...);
  }

  [[nodiscard]] Term parsed(std::string_view text) const {
    Term term{std::string(text)};
    if (const std::size_t dots = text.find("..."); dots != std::string_view::npos) {
      term.letters.erase(dots, 3);
      term.dots = dots;
    }
    if (term.letters.find_first_not_of(einsum_letters) != std::string::npos) {
      refuse("\"", text, "\" must be only letters, with at most one \"...\"");
    }
    return term;
  }

  static Term implicit_output(const Term& a, const Term& b) {
    Term out{.dots = 0};
    const std::string inputs = a.letters + b.letters;
    for (const char letter : einsum_letters) {
      if (std::ranges::count(inputs, letter) == 1) out.letters += letter;
    }
    return out;
  }

  void check_output(const std::string& output, const std::string& inputs) const {
    for (const char letter : output) {
      if (std::ranges::count(output, letter) > 1) refuse("the output must not repeat ", letter);
      if (inputs.find(letter) == std::string::npos) refuse("the output's ", letter, " must be in an operand");
    }
  }

  [[nodiscard]] std::size_t unnamed_axes(const Term& term, int rank, std::string_view name) const {
    if (rank < 0 || rank > Dims::max_rank) {
      fail("einsum: ", name, " has ", rank, " axes, but it must have from 0 to ", Dims::max_rank);
    }
    const auto named = std::ssize(term.letters);
    if (term.dots ? named > rank : named != rank) refuse("it names ", named, " axes of ", name, ", which has ", rank);
    return rank - named;
  }

  std::string_view given_;
  std::string text_;
};

}  // namespace
}  // namespace detail

EinsumLabels einsum_labels(std::string_view subscripts, int rank_a, int rank_b) {
  return detail::Subscripts(subscripts).labels(rank_a, rank_b);
}

}  // namespace estoc
