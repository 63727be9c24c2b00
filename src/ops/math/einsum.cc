// Einsum as a series of products, from left to right.
#include <algorithm>
#include <map>

#include "base/shape.h"
#include "ops/framework/expansion.h"
#include "ops/framework/families.h"

namespace smalti::ops {
namespace {

/// A letter for each axis. Those under an ellipsis count down to -1.
using Labels = Ints;

bool has(const Labels& labels, int64_t label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

/// An ellipsis stands for `hidden` axes.
Labels parse(std::string_view text, int64_t hidden) {
  Labels labels;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with("...") && text.find("...") == i) {
      for (int64_t label = -hidden; label < 0; ++label) labels.push_back(label);
      i += 2;
    } else {
      require((text[i] | 32) >= 'a' && (text[i] | 32) <= 'z',
              "the equation's term \"{}\" is malformed", text);
      labels.push_back(text[i]);
    }
  }
  return labels;
}

struct Operand {
  Term term;
  Labels labels;

  int64_t axis_of(int64_t label) const {
    return std::find(labels.begin(), labels.end(), label) - labels.begin();
  }

  Shape sizes_of(const Labels& some) const {
    Shape sizes;
    for (const int64_t label : some) sizes.push_back(term.size(axis_of(label)));
    return sizes;
  }

  Term arranged(const Labels& order) const {
    Ints permutation;
    for (const int64_t label : order) permutation.push_back(axis_of(label));
    return term.transpose(std::move(permutation));
  }

  /// For a repeated label: the two axes as one, in steps of one more than their length.
  void take_diagonals() {
    for (int64_t second = 0; second < std::ssize(labels); ++second) {
      const int64_t label = labels[second];
      const int64_t first = axis_of(label);
      if (first == second) continue;
      const int64_t length = term.size(first);
      require(term.size(second) == length, "a repeated label has two sizes");
      term = term.move_axis(second, -1).move_axis(first, -1);
      Shape shape = term.shape();
      shape.pop_back();
      shape.back() *= length;
      term = term.reshape(shape).slice(-1, {0, length * length}, length + 1);
      labels.erase(labels.begin() + second);
      labels.erase(labels.begin() + first);
      labels.push_back(label);
      return take_diagonals();
    }
  }

  void sum_all_but(const Labels& needed) {
    Ints axes;
    for (const int64_t label : labels) {
      if (!has(needed, label)) axes.push_back(axis_of(label));
    }
    term = term.reduce("ReduceSum", axes, false);
    std::erase_if(labels, [&](int64_t label) { return !has(needed, label); });
  }
};

Labels joined(Labels a, const Labels& b, const Labels& c = {}) {
  a.insert(a.end(), b.begin(), b.end());
  a.insert(a.end(), c.begin(), c.end());
  return a;
}

Operand contract(Expansion& op, Operand a, Operand b, const Labels& needed) {
  a.sum_all_but(joined(needed, b.labels));
  b.sum_all_but(joined(needed, a.labels));
  Labels batch;
  Labels summed;
  Labels rows;
  Labels columns;
  for (const int64_t label : a.labels) {
    (!has(b.labels, label) ? rows : has(needed, label) ? batch : summed).push_back(label);
  }
  for (const int64_t label : b.labels) {
    if (!has(a.labels, label)) columns.push_back(label);
  }
  const Shape depth = broadcast_shapes(a.sizes_of(summed), b.sizes_of(summed));
  // Short dot products fill no tile. Long ones might broadcast to a huge array of terms.
  if (rows.empty() && columns.empty() && element_count(depth) <= 64) {
    a.term = a.term * b.arranged(a.labels);
    a.sum_all_but(needed);
    return a;
  }
  const auto matrices = [&](const Operand& x, const Labels& down, const Shape& height,
                            const Labels& across, const Shape& width) {
    const Labels order = joined(batch, down, across);
    const Shape full = joined(x.sizes_of(batch), height, width);
    const Shape flat = joined(x.sizes_of(batch), {element_count(height), element_count(width)});
    const std::string key =
        "einsum " + to_string(x.labels) + to_string(order) + to_string(full) + to_string(flat);
    return op.shared(key, {x.term},
                     [&] { return x.arranged(order).broadcast_to(full).reshape(flat); });
  };
  const Term product =
      matrices(a, rows, a.sizes_of(rows), summed, depth)
          .apply("MatMul", {matrices(b, summed, depth, columns, b.sizes_of(columns))});
  Shape leading = product.shape();
  leading.resize(batch.size());
  return {product.reshape(joined(leading, a.sizes_of(rows), b.sizes_of(columns))),
          joined(batch, rows, columns)};
}

void expand_einsum(Expansion& op) {
  std::string equation = op.attributes().get<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string_view rest = std::string_view(equation).substr(0, arrow);
  require(std::count(rest.begin(), rest.end(), ',') + 1 == static_cast<int64_t>(op.count()),
          "the equation does not have {} terms", op.count());

  std::vector<Operand> operands;
  std::map<int64_t, int> uses;
  int64_t most_hidden = 0;
  for (size_t input = 0; input < op.count(); ++input) {
    const std::string_view text = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(text.size() + 1, rest.size()));
    const int64_t hidden = op.rank(input) - std::ssize(parse(text, 0));
    Operand& operand = operands.emplace_back(Operand{op.in(input), parse(text, hidden)});
    require(std::ssize(operand.labels) == op.rank(input), "the term \"{}\" does not fit input {}",
            text, input);
    most_hidden = std::max(most_hidden, hidden);
    for (const int64_t label : operand.labels) ++uses[label];
    operand.take_diagonals();
  }
  Labels result;
  if (arrow != std::string::npos) {
    result = parse(std::string_view(equation).substr(arrow + 2), most_hidden);
  } else {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) result.push_back(label);
    }
  }

  Operand total = operands[0];
  for (size_t next = 1; next < operands.size(); ++next) {
    Labels needed = result;
    for (size_t later = next + 1; later < operands.size(); ++later)
      needed = joined(needed, operands[later].labels);
    total = contract(op, total, operands[next], needed);
  }
  total.sum_all_but(result);
  require(total.labels.size() == result.size(), "the result has a label twice, or one of no input");
  op.result(total.arranged(result));
}

}  // namespace

Family einsum() {
  return {{.name = "Einsum",
           .max_inputs = kUnbounded,
           .attributes = "equation",
           .types = kNumeric,
           .expand = expand_einsum}};
}

}  // namespace smalti::ops
