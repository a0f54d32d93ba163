// The reference backend: statements run one by one on arrays in host memory.
#include <algorithm>
#include <numeric>

#include "graph/base/error.hpp"
#include "graph/base/interrupt.hpp"
#include "graph/exec/executor.hpp"
#include "graph/node/evaluate.hpp"

namespace tilewright::detail {
namespace {

// Follows single elements of a view down to the variables that hold them.
class Locator {
 public:
  struct Element {
    const Node* node;
    Index position;  // row-major
  };

  Element locate(Element at) {
    while (at.node->as<Variable>() == nullptr) {
      if (const auto* map = at.node->as<Restride>()) {
        at = through(*map, at);
      } else if (const auto* concat = at.node->as<Concat>()) {
        at = through(*concat, at);
      } else {
        at.node = at.node->inputs[0].get();  // a reshape keeps positions
      }
    }
    return at;
  }

 private:
  Element through(const Restride& map, Element at) {
    const Shape& shape = at.node->shape;
    index_.resize(shape.size());
    for (std::size_t axis = shape.size(); axis-- > 0; at.position /= shape[axis]) {
      index_[axis] = at.position % shape[axis];
    }
    Element below{at.node->inputs[0].get(), 0};
    for (std::size_t row = 0; row < map.offset.size(); ++row) {
      below.position =
          std::inner_product(index_.begin(), index_.end(), map.matrix[row].begin(),
                             below.position * below.node->shape[row] + map.offset[row]);
    }
    return below;
  }

  Element through(const Concat& concat, Element at) {
    const Shape& shape = at.node->shape;
    const Index inner =
        std::accumulate(shape.begin() + concat.axis + 1, shape.end(), Index{1}, std::multiplies{});
    Shape& starts = starts_[at.node];
    if (starts.empty()) {
      starts.push_back(0);
      for (const NodePtr& part : at.node->inputs) {
        starts.push_back(starts.back() + part->shape[concat.axis] * inner);
      }
    }
    const Index within = at.position % starts.back();
    const auto part = std::ranges::upper_bound(starts, within) - starts.begin() - 1;
    return {
        at.node->inputs[part].get(),
        at.position / starts.back() * (starts[part + 1] - starts[part]) + within - starts[part]};
  }

  Shape index_;
  std::unordered_map<const Node*, Shape> starts_;  // of a concat's parts, within one outer index
};

class Reference final : public Executor {
 public:
  explicit Reference(Dataflow dataflow) : dataflow_(std::move(dataflow)) {
    for (const NodePtr& variable : dataflow_.variables) {
      try {
        variables_[variable.get()].resize(variable->size() * size_of(variable->dtype));
      } catch (const std::bad_alloc&) {
        fail("Engine: the host has no memory for \"{}\", {} {}", variable->as<Variable>()->name,
             name_of(variable->dtype), text(variable->shape));
      }
    }
  }

  void run(const std::string& program, Index times, const Streams& streams) override {
    execute(dataflow_.programs.at(program), times, streams);
  }

  void run_once(const StatementPtr& program, const Streams& streams) override {
    execute(program, 1, streams);
  }

  void read(const Node& variable, const Box& box, std::byte* bytes) override {
    copy_box(box, variables_.at(&variable).data(), Box::whole(variable.shape), bytes, box,
             size_of(variable.dtype));
  }

  void write(const Node& variable, const Box& box, const std::byte* bytes) override {
    copy_box(box, bytes, box, variables_.at(&variable).data(), Box::whole(variable.shape),
             size_of(variable.dtype));
  }

 private:
  void execute(const StatementPtr& program, Index times, const Streams& streams) {
    const std::vector<const Statement*> steps = flatten(program);
    for (Index pass = 0; pass < times && !steps.empty(); ++pass) {
      if (pass > 0) check_interrupt();
      for (const Statement* step : steps) execute(*step, streams);
    }
  }

  void execute(const Statement& step, const Streams& streams) {
    using enum Statement::Kind;
    switch (step.kind) {
      case assign:
        assign_at_once(step.assignments);
        break;
      case repeat:
        execute(step.children[0], step.times, streams);
        break;
      case while_loop:
        for (; holds(step.tensor); check_interrupt()) execute(step.children[0], 1, streams);
        break;
      case if_else:
        execute(step.children[holds(step.tensor) ? 0 : 1], 1, streams);
        break;
      case to_host:
        streams(step.stream, Direction::to_host, step.tensor->dtype,
                evaluate({step.tensor}, variables_).front());
        break;
      case from_host: {
        Bytes bytes(step.tensor->size() * size_of(step.tensor->dtype));
        streams(step.stream, Direction::from_host, step.tensor->dtype, bytes);
        store(*step.tensor, std::move(bytes));
        break;
      }
      case sequence:
        broken();
    }
  }

  [[nodiscard]] bool holds(const NodePtr& condition) const {
    return evaluate({condition}, variables_)[0][0] != std::byte{0};
  }

  void assign_at_once(const std::vector<Assignment>& assignments) {
    std::vector<NodePtr> formulas(assignments.size());
    std::ranges::transform(assignments, formulas.begin(), &Assignment::value);
    std::vector<Bytes> values = evaluate(formulas, variables_);
    for (std::size_t i = 0; i < values.size(); ++i) {
      store(*assignments[i].destination, std::move(values[i]));
    }
  }

  void store(const Node& destination, Bytes values) {
    if (destination.as<Variable>() != nullptr) {
      variables_.at(&destination) = std::move(values);
      return;
    }
    const Index width = size_of(destination.dtype);
    const Index count = destination.size();
    Locator locator;
    for (Index i = 0; i < count; ++i) {
      const auto [variable, position] = locator.locate({&destination, i});
      std::copy_n(&values[i * width], width, &variables_.at(variable)[position * width]);
    }
  }

  Dataflow dataflow_;
  VariableValues variables_;
};

}  // namespace

std::unique_ptr<Executor> make_reference(const Dataflow& dataflow) {
  return std::make_unique<Reference>(dataflow);
}

}  // namespace tilewright::detail
