// From materialised formulas to stages.
#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "graph/lower/formula_program.hpp"
#include "graph/lower/inline.hpp"
#include "graph/lower/lower_op.hpp"
#include "graph/lower/narrow_sums.hpp"
#include "graph/lower/scopes.hpp"
#include "graph/stage/dependence.hpp"

namespace tilewright::detail {
namespace {

using Stages = std::vector<Stage>;

// Numbers buffers as they are met.
class BufferTable {
 public:
  explicit BufferTable(std::vector<Buffer>& buffers) : buffers_(buffers) {}

  int of_storage(const NodePtr& storage) {
    const auto [entry, is_new] = numbers_.try_emplace(storage, static_cast<int>(buffers_.size()));
    if (is_new) {
      const auto* variable = storage->as<Variable>();
      buffers_.push_back({variable ? variable->name : "%constant" + std::to_string(entry->second),
                          storage->dtype, storage->shape, storage});
    }
    return entry->second;
  }

  int temporary(DType dtype, const Shape& shape) {
    const int number = static_cast<int>(buffers_.size());
    buffers_.push_back({"%" + std::to_string(number), dtype, shape, nullptr});
    return number;
  }

  int temporary(const Formula& formula) {
    const int number = temporary(formula.node->dtype, formula.node->shape);
    buffers_.back().annotation = {formula.name, formula.tiles, formula.layout};
    return number;
  }

  void add_temporary_for(const NodePtr& variable) {
    numbers_[variable] = temporary(variable->dtype, variable->shape);
  }

 private:
  std::vector<Buffer>& buffers_;
  std::unordered_map<NodePtr, int> numbers_;
};

Piece whole_buffer(int buffer, const Shape& shape) {
  return {Box::whole(shape), {buffer, loop_indices(shape), {}}};
}

Access store_at(const Piece& piece, const Indices& index) {
  return rewrite(piece.store, [&](const Atom& loop) { return index[loop.id]; });
}

class StageBuilder {
 public:
  StageBuilder(Formulas formulas, BufferTable& buffers)
      : buffers_(buffers), formulas_(std::move(formulas)) {
    for (Formula& formula : formulas_) {
      if (formula.node->is_storage()) formula.buffer = buffers_.of_storage(formula.node);
      if (formula.node->open != 0) formula.stored = Stored::no;  // it exists only during a pass
      has_names_ = has_names_ || !formula.name.empty();
    }
  }

  Stages build(const FormulaBlock& block) {
    for (const std::vector<FormulaAssignment>& assignments : block.statements)
      assign_at_once(assignments);
    return std::exchange(stages_, {});
  }

 private:
  [[nodiscard]] Stage finished(Stage stage, const Body& body, int value) const {
    stage.body = body.values();
    drop_unused_values(stage);
    if (has_names_) stage.names = names_in_stage(formulas_, value);
    if (formulas_[value].buffer < 0) stage.tiles = formulas_[value].tiles;
    return stage;
  }

  void append(Stages stages) { std::ranges::move(stages, std::back_inserter(stages_)); }

  // Computes the temporaries that `root` needs.
  void prepare(int root, bool root_too) {
    for (const int at : needed_by(formulas_, root)) {
      if (formulas_[at].is_stored() && (root_too || at != root)) store(at);
    }
  }

  void store(int at) {
    Formula& formula = formulas_[at];
    if (formula.buffer >= 0 || formula.node->size() == 0) return;
    const int buffer = buffers_.temporary(formula);
    append(stages_for(at, {whole_buffer(buffer, formula.node->shape)}));
    formula.buffer = buffer;
  }

  void assign_at_once(const std::vector<FormulaAssignment>& assignments) {
    std::vector<std::vector<Piece>> pieces;
    std::set<int> written;
    for (const FormulaAssignment& assignment : assignments) {
      pieces.push_back(pieces_of(formulas_, assignment.destination));
      for (const Piece& piece : pieces.back()) written.insert(piece.store.buffer);
    }

    Stages direct;
    Stages last;
    std::vector<std::size_t> assignment_of;  // [direct]
    for (std::size_t at = 0; at < assignments.size(); ++at) {
      if (assignments[at].value == assignments[at].destination) continue;
      if (scatters_in_place(assignments[at], pieces[at])) {
        std::map<int, int> snapshots = snapshot_inputs(assignments[at].value, written);
        swap_buffers(snapshots);
        std::ranges::move(scatter(assignments[at].value, pieces[at][0]), std::back_inserter(last));
        swap_buffers(snapshots);
        continue;
      }
      prepare(assignments[at].value, !can_skip_temporary(assignments[at].value, pieces[at]));
      for (Stage& stage : stages_for(assignments[at].value, pieces[at])) {
        direct.push_back(std::move(stage));
        assignment_of.push_back(at);
      }
    }

    // A value that would overwrite what is still to be read goes through a temporary.
    const std::vector<bool> hazards = write_after_read_hazards(direct);
    std::set<std::size_t> buffered;
    for (std::size_t at = 0; at < direct.size(); ++at) {
      if (hazards[at]) buffered.insert(assignment_of[at]);
    }
    for (const std::size_t at : buffered) {
      std::ranges::move(via_temporary(assignments[at].value, pieces[at]), std::back_inserter(last));
    }
    for (std::size_t at = 0; at < direct.size(); ++at) {
      if (!buffered.contains(assignment_of[at])) stages_.push_back(std::move(direct[at]));
    }
    append(std::move(last));
  }

  // Computes the value now, and returns the stages that copy it to its destination.
  Stages via_temporary(int value, const std::vector<Piece>& pieces) {
    const Formula before = formulas_[value];
    const int buffer = buffers_.temporary(before);
    append(stages_for(value, {whole_buffer(buffer, before.node->shape)}));
    formulas_[value].buffer = buffer;
    Stages copies = stages_for(value, pieces);
    // Nothing else reads the temporary, so a device may swap it with the destination.
    formulas_[value].buffer = before.buffer;
    return copies;
  }

  [[nodiscard]] static bool is_one_box(const std::vector<Piece>& pieces) {
    return pieces.size() == 1 && pieces[0].store.guard.always();
  }

  [[nodiscard]] bool can_skip_temporary(int value, const std::vector<Piece>& pieces) const {
    const Formula& formula = formulas_[value];
    return formula.users == 1 && is_one_box(pieces) && !formula.node->as<Scatter>() &&
           !formula.layout;
  }

  [[nodiscard]] bool scatters_in_place(const FormulaAssignment& assignment,
                                       const std::vector<Piece>& pieces) const {
    const Formula& value = formulas_[assignment.value];
    return value.node->as<Scatter>() && value.users == 1 &&
           value.inputs[0] == assignment.destination && is_one_box(pieces);
  }

  // [formula]: a buffer with its value from before the arrays are written.
  std::map<int, int> snapshot_inputs(int scatter, const std::set<int>& written) {
    std::map<int, int> snapshots;
    for (const int input : std::span(formulas_[scatter].inputs).subspan(1)) {
      prepare(input, true);
      const bool reads = std::ranges::any_of(needed_by(formulas_, input), [&](int needed) {
        return written.contains(formulas_[needed].buffer);
      });
      const Node& node = *formulas_[input].node;
      if (!reads || node.size() == 0) continue;
      const int buffer = buffers_.temporary(formulas_[input]);
      append(stages_for(input, {whole_buffer(buffer, node.shape)}));
      snapshots[input] = buffer;
    }
    return snapshots;
  }

  Stages stages_for(int value, const std::vector<Piece>& pieces) {
    const Formula& formula = formulas_[value];
    if (formula.buffer < 0 && formula.node->as<Reduce>()) return {reduce(value, pieces[0])};
    if (formula.buffer < 0 && line_axis_of(*formula.node) >= 0)
      return {along_lines(value, pieces[0])};
    if (formula.buffer < 0 && formula.node->as<Scatter>()) {
      Stages stages = stages_for(formula.inputs[0], pieces);
      std::ranges::move(scatter(value, pieces[0]), std::back_inserter(stages));
      return stages;
    }
    Stages stages;
    for (const Piece& piece : pieces) {
      for (const Box& box : split_by_input(formula, piece.box)) {
        Stage stage{.extents = box.extents(), .parallel = static_cast<int>(box.rank())};
        Indices index = loop_indices(stage.extents);
        for (std::size_t axis = 0; axis < index.size(); ++axis) {
          index[axis] = index[axis] + box.begin[axis];
        }
        stage.store = store_at(piece, index);
        if (stage.store.guard.never()) continue;
        Body body;
        stage.results = Inliner(formulas_, body).element(value, index, stage.store.guard);
        stages.push_back(finished(std::move(stage), body, value));
      }
    }
    return stages;
  }

  // A stack, or a concat too wide to inline, takes one stage for each input.
  static std::vector<Box> split_by_input(const Formula& formula, const Box& box) {
    const auto* concat = formula.is_stored() ? formula.node->as<Concat>() : nullptr;
    const int axis = concat ? concat->axis : formula.stacked_axis;
    if (axis < 0 || formula.buffer >= 0) return {box};
    std::vector<Box> parts;
    for (Index begin = box.begin[axis]; begin < box.end[axis]; begin = parts.back().end[axis]) {
      Box& part = parts.emplace_back(box);
      part.begin[axis] = begin;
      const Index next_input =
          concat ? *std::ranges::upper_bound(formula.starts, begin) : begin + 1;
      part.end[axis] = std::min(box.end[axis], next_input);
    }
    return parts;
  }

  // Loops over `shape` with the `serial` axes last. Returns the index in the shape's own order.
  static Indices nest_loops(Stage& stage, const Shape& shape, const auto& is_serial) {
    Indices index(shape.size());
    for (const bool serial : {false, true}) {
      stage.parallel = static_cast<int>(stage.extents.size());
      for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (is_serial(axis) != serial) continue;
        index[axis] = IndexExpr::loop(static_cast<int>(stage.extents.size()), shape[axis]);
        stage.extents.push_back(shape[axis]);
      }
    }
    return index;
  }

  Stage reduce(int value, const Piece& piece) {
    const Node& node = *formulas_[value].node;
    const Op combiner = node.as<Reduce>()->combiner;
    Stage stage;
    Body body;
    if (node.inputs[0]->size() == 0) {
      nest_loops(stage, node.shape, [](int) { return false; });
      stage.results = {body.literal(register_type(node.dtype), identity_of(combiner, node.dtype))};
    } else {
      const Indices index = nest_loops(stage, node.inputs[0]->shape, [&](int axis) {
        return std::ranges::binary_search(node.as<Reduce>()->axes, axis);
      });
      stage.results = Inliner(formulas_, body).element(formulas_[value].inputs[0], index);
      stage.combiner = combiner;
    }
    stage.store = store_at(piece, loop_indices(node.shape));
    return finished(std::move(stage), body, value);
  }

  Stage along_lines(int value, const Piece& piece) {
    const Node& node = *formulas_[value].node;
    const int axis = line_axis_of(node);
    const auto* scan = node.as<Scan>();
    Stage stage;
    Indices index = nest_loops(stage, scan ? node.shape : node.inputs[0]->shape,
                               [&](int at) { return at == axis; });
    if (scan && scan->reverse) index[axis] = IndexExpr(node.shape[axis] - 1) - index[axis];
    Body body;
    stage.results = Inliner(formulas_, body).element(value, index);
    stage.store = store_at(piece, index);
    stage.store.guard.require_within(index[axis], 0, node.shape[axis]);
    return finished(std::move(stage), body, value);
  }

  // Puts the values into `piece`, which holds the base already.
  Stages scatter(int value, const Piece& piece) {
    const Formula& formula = formulas_[value];
    const Node& node = *formula.node;
    if (node.inputs[2]->size() == 0) return {};
    const int axis = node.as<Scatter>()->axis;
    const int past = axis + static_cast<int>(node.inputs[1]->shape.size());
    Stage stage;
    const Indices index =
        nest_loops(stage, node.inputs[2]->shape, [&](int at) { return at >= axis && at < past; });

    Body body;
    Inliner inliner(formulas_, body);
    Indices target(index.begin(), index.begin() + axis);
    target.push_back(inliner.position(
        formula.inputs[1], {index.begin() + axis, index.begin() + past}, {}, node.shape[axis]));
    target.insert(target.end(), index.begin() + past, index.end());
    stage.store = store_at(piece, target);
    stage.results = inliner.element(formula.inputs[2], index);

    const DType part_type = part_of(node.dtype);
    for (int part = 0; node.as<Scatter>()->adds && part < std::ssize(stage.results); ++part) {
      const int held = body.load(stage.store, register_type(node.dtype), part);
      stage.results[part] =
          lower_op(body, Op::add, part_type, part_type, {held, stage.results[part], -1});
    }
    return {finished(std::move(stage), body, value)};
  }

  void swap_buffers(std::map<int, int>& others) {
    for (auto& [formula, buffer] : others) std::swap(formulas_[formula].buffer, buffer);
  }

  BufferTable& buffers_;
  Formulas formulas_;
  Stages stages_;
  bool has_names_ = false;
};

// Gives steps their buffers, and points calls at the subprograms that have theirs.
void link_steps(std::vector<Step>& steps, const std::vector<int>& buffer_of_block,
                const Subprograms& linked) {
  for (Step& step : steps) {
    if (step.block >= 0) step.buffer = buffer_of_block[step.block];
    if (step.callee != nullptr) step.callee = linked.at(step.callee->name).get();
    link_steps(step.body, buffer_of_block, linked);
    link_steps(step.otherwise, buffer_of_block, linked);
  }
}

}  // namespace

Lowered build_stages(FormulaProgram program) {
  Lowered lowered{.programs = std::move(program.programs)};
  BufferTable buffers(lowered.buffers);
  for (const NodePtr& variable : program.variables) buffers.of_storage(variable);
  std::vector<int> buffer_of_block;
  for (FormulaGroup& group : program.groups) {
    for (const NodePtr& variable : group.temporaries) buffers.add_temporary_for(variable);
    StageBuilder builder(std::move(group.formulas), buffers);
    for (const FormulaBlock& block : group.blocks) {
      lowered.blocks.push_back(builder.build(block));
      buffer_of_block.push_back(block.host_value ? buffers.of_storage(block.host_value) : -1);
    }
  }
  for (const Subprogram* callee : callees_first(program.subprograms)) {
    const auto linked = std::make_shared<Subprogram>(*callee);
    link_steps(linked->steps, buffer_of_block, lowered.subprograms);
    lowered.subprograms[linked->name] = linked;
  }
  for (auto& [name, steps] : lowered.programs)
    link_steps(steps, buffer_of_block, lowered.subprograms);
  narrow_sums(lowered);
  return lowered;
}

}  // namespace tilewright::detail
