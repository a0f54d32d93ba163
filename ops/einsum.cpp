// einsum: reading the specification, and contracting the operands pair by pair.
#include <algorithm>
#include <limits>
#include <map>

#include <tilewright/ops.hpp>
#include "ops/contract.hpp"

namespace tilewright {

using namespace detail;

namespace {

// A letter's code or, for the axes under "...", their position counted from the last: -1, -2.
using Label = int;
using Labels = std::vector<Label>;

struct Term {
  Tensor tensor;
  Labels labels;
};

bool has(const Labels& labels, Label label) { return std::ranges::count(labels, label) > 0; }

std::string label_text(Label label) {
  return label < 0 ? "\"...\"" : fmt::format("'{}'", static_cast<char>(label));
}

class Einsum {
 public:
  Einsum(std::string_view spec, const std::vector<Tensor>& operands) : spec_(spec) {
    std::string rest(spec);
    std::erase(rest, ' ');
    const std::size_t arrow = rest.find("->");
    read_inputs(std::string_view(rest).substr(0, arrow), operands);
    if (arrow == std::string::npos) {
      imply_output();
    } else {
      read_output(std::string_view(rest).substr(arrow + 2));
    }
    for (Term& term : terms_) drop_broadcast_axes(term);
  }

  Tensor result() && {
    for (std::size_t i = 0; i < terms_.size(); ++i) sum_private_axes(i);
    while (terms_.size() > 1) {
      const auto [first, second] = smallest_pair();
      terms_[first] = contracted(first, second);
      terms_.erase(terms_.begin() + static_cast<std::ptrdiff_t>(second));
    }
    return view(terms_[0].tensor, shape_of(output_), subscripts(terms_[0].labels, output_));
  }

 private:
  [[noreturn]] void refuse(const std::string& why) const { fail("einsum: \"{}\" {}", spec_, why); }

  // "..." stands for `dotted` axes.
  [[nodiscard]] Labels read_labels(std::string_view word, int dotted) const {
    Labels labels;
    const std::size_t dots = word.find("...");
    for (std::size_t at = 0; at < word.size(); ++at) {
      const char letter = word[at];
      if (at == dots) {
        for (Label label = -dotted; label < 0; ++label) labels.push_back(label);
        at += 2;
      } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
        labels.push_back(letter);
      } else {
        refuse(
            fmt::format("has the term \"{}\"; a term is letters, with \"...\" at most once", word));
      }
    }
    return labels;
  }

  void read_inputs(std::string_view words, const std::vector<Tensor>& operands) {
    const auto count = static_cast<std::size_t>(std::ranges::count(words, ',')) + 1;
    if (count != operands.size()) {
      refuse(fmt::format("names {} operands, but {} were given", count, operands.size()));
    }
    for (const Tensor& x : operands) {
      const std::string_view word = words.substr(0, words.find(','));
      words.remove_prefix(std::min(word.size() + 1, words.size()));
      const Labels labels = read_labels(word, x.ndim() + 3 - static_cast<int>(word.size()));
      if (labels.size() != x.shape().size()) {
        refuse(fmt::format("has the term \"{}\" for the shape {}", word, text(x.shape())));
      }
      terms_.push_back({x, labels});
      note_extents(terms_.back());
    }
  }

  void note_extents(const Term& term) {
    const Shape& shape = term.tensor.shape();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const Label label = term.labels[axis];
      const Index diagonal = shape[std::ranges::find(term.labels, label) - term.labels.begin()];
      Index& extent = extents_.try_emplace(label, 1).first->second;
      if (extent == 1) extent = shape[axis];
      if (shape[axis] != diagonal || (shape[axis] != 1 && shape[axis] != extent)) {
        refuse(fmt::format("gives {} the extents {} and {}", label_text(label),
                           shape[axis] != diagonal ? diagonal : extent, shape[axis]));
      }
    }
  }

  void imply_output() {
    for (const auto& [label, extent] : extents_) {
      Index uses = 0;
      for (const Term& term : terms_) uses += std::ranges::count(term.labels, label);
      if (label < 0 || uses == 1) output_.push_back(label);
    }
  }

  void read_output(std::string_view word) {
    const int dotted = extents_.empty() ? 0 : std::max(-extents_.begin()->first, 0);
    output_ = read_labels(word, dotted);
    if (dotted > 0 && !has(output_, -1)) refuse("needs \"...\" in its output too");
    for (const Label label : output_) {
      if (!extents_.contains(label)) refuse("has " + label_text(label) + " in its output alone");
      if (std::ranges::count(output_, label) > 1) {
        refuse("has " + label_text(label) + " twice in its output");
      }
    }
  }

  void drop_broadcast_axes(Term& term) const {
    for (int axis = term.tensor.ndim(); axis-- > 0;) {
      if (term.tensor.shape()[axis] == extents_.at(term.labels[axis])) continue;
      term.tensor = term.tensor.index(axis, 0);
      term.labels.erase(term.labels.begin() + axis);
    }
  }

  [[nodiscard]] Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const Label label : labels) shape.push_back(extents_.at(label));
    return shape;
  }

  static Subscripts subscripts(const Labels& labels, const Labels& space) {
    Subscripts found;
    for (const Label label : labels) {
      found.push_back(along(static_cast<int>(std::ranges::find(space, label) - space.begin())));
    }
    return found;
  }

  // The labels of two terms: those that the output or another term needs, and the rest.
  struct Split {
    Labels kept, summed, both;
  };
  [[nodiscard]] Split split(std::size_t first, std::size_t second) const {
    const auto own = [&](Label label) {
      return has(terms_[first].labels, label) || has(terms_[second].labels, label);
    };
    Split labels;
    std::ranges::copy_if(output_, std::back_inserter(labels.kept), own);
    for (const auto& [label, extent] : extents_) {
      if (!own(label) || has(output_, label)) continue;
      bool needed = false;
      for (std::size_t i = 0; i < terms_.size(); ++i) {
        needed = needed || (i != first && i != second && has(terms_[i].labels, label));
      }
      (needed ? labels.kept : labels.summed).push_back(label);
    }
    labels.both = labels.kept;
    labels.both.insert(labels.both.end(), labels.summed.begin(), labels.summed.end());
    return labels;
  }

  void sum_private_axes(std::size_t position) {
    const auto [kept, summed, both] = split(position, position);
    Term& term = terms_[position];
    const Tensor arranged = view(term.tensor, shape_of(both), subscripts(term.labels, both));
    const Axes axes = all_axes("einsum", arranged);
    term = {summed.empty() ? arranged
                           : sum(arranged, Axes(axes.begin() + std::ssize(kept), axes.end())),
            kept};
  }

  // The pair with the smallest result goes first.
  [[nodiscard]] std::pair<std::size_t, std::size_t> smallest_pair() const {
    std::pair<std::size_t, std::size_t> best{0, 1};
    double least = std::numeric_limits<double>::infinity();
    for (std::size_t first = 0; first < terms_.size(); ++first) {
      for (std::size_t second = first + 1; second < terms_.size(); ++second) {
        double size = 1;
        for (const Index n : shape_of(split(first, second).kept)) size *= static_cast<double>(n);
        if (size < least) best = {first, second};
        least = std::min(least, size);
      }
    }
    return best;
  }

  [[nodiscard]] Term contracted(std::size_t first, std::size_t second) const {
    const auto [kept, summed, both] = split(first, second);
    const Term& a = terms_[first];
    const Term& b = terms_[second];
    return {contract(shape_of(kept), shape_of(summed), a.tensor, subscripts(a.labels, both),
                     b.tensor, subscripts(b.labels, both)),
            kept};
  }

  std::string_view spec_;
  std::vector<Term> terms_;
  Labels output_;
  std::map<Label, Index> extents_;
};

}  // namespace

Tensor einsum(std::string_view spec, const std::vector<Tensor>& operands) {
  // One operand is not multiplied, so it is typed as by `sum`, or stays a view.
  if (operands.size() == 1) return Einsum(spec, unified("einsum", operands)).result();
  const auto [factors, type] = factors_of("einsum", operands);
  return converted(Einsum(spec, factors).result(), type);
}

}  // namespace tilewright
