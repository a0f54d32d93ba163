#include "mapping/partition/owner_lookups.hpp"

#include <algorithm>
#include <limits>

#include "graph/stage/carried.hpp"
#include "graph/stage/cloner.hpp"
#include "graph/stage/sum_of_products.hpp"
#include "mapping/partition/alignment.hpp"
#include "mapping/partition/index_slices.hpp"
#include "mapping/partition/required_regions.hpp"
#include "mapping/partition/split_reduction.hpp"

namespace tilewright::detail {
namespace {

std::optional<Bounds> bounds_of_constant(const Access& load, const Buffer& buffer,
                                         const Box& points) {
  const auto* constant = buffer.storage ? buffer.storage->as<Constant>() : nullptr;
  if (!constant || kind_of(buffer.dtype) != Kind::integer) return std::nullopt;
  const std::optional<Box> box = touched_box(load, buffer.shape, points);
  if (!box) return std::nullopt;
  const Index width = size_of(buffer.dtype);
  std::vector<std::byte> bytes(box->volume() * width);
  copy_box(*box, constant->bytes.data(), Box::whole(buffer.shape), bytes.data(), *box, width);
  Bounds bounds{std::numeric_limits<Index>::max(), std::numeric_limits<Index>::min()};
  for (std::size_t at = 0; at < bytes.size(); at += width) {
    const Index index = load_scalar(buffer.dtype, &bytes[at]).integer;
    bounds = {std::min(bounds.min, index), std::max(bounds.max, index)};
  }
  return bounds;
}

// One load of a stage, as the owners of its table would run it.
class Lookup {
 public:
  Lookup(const Stage& stage, int value, const Plan& plan)
      : stage_(stage),
        value_(value),
        load_(stage.body[value].access),
        plan_(plan),
        loops_(loops_of_values(stage.body, stage.extents.size())[value]) {
    for (std::size_t loop = 0; loop < loops_.size(); ++loop) {
      if (loops_[loop]) shape_.push_back(stage.extents[loop]);
    }
  }

  // Places that own the same stretch of an axis that a loop walks take the same points. Along the
  // other axes each has a slot.
  bool find_owners() {
    const Distribution& table = plan_.distributions[load_.buffer];
    if (!is_blocked(table) || plan_.buffers[load_.buffer].is_off_chip()) return false;
    const std::optional<Grid> cuts = trimmed_grid(table);
    if (!cuts) return false;
    const Access moved = rewrite(load_, [&](const Atom& leaf) {
      return leaf.kind == Atom::Kind::loop ? point(0)[leaf.id]
                                           : IndexExpr::data(leaf.id, leaf.bounds.max + 1);
    });
    Projection walked;
    std::vector<GridAxis> slots;
    for (std::size_t axis = 0; axis < moved.index.size(); ++axis) {
      const std::optional<Projection> one = as_projection({moved.index[axis]});
      walked.push_back(one ? one->front() : AxisMap());
      if (!one && cuts->axes[axis].parts > 1) slots.push_back(one_for_each_part(cuts->axes[axis]));
    }
    if (slots.empty() || !has_distinct_sources(walked)) return false;
    const Distribution points = table.pull_back(shape_, walked);
    if (!is_blocked(points)) return false;
    grid_ = *points.grid();
    grid_.axes.insert(grid_.axes.begin(), slots.begin(), slots.end());
    for (const GridAxis& slot : slots) slots_.push_back(slot.parts);
    answers_ = points.spread().peak;
    return true;
  }

  // Each owner gets its points' indices and sends their elements.
  [[nodiscard]] bool moves_less() const {
    const Buffer& table = plan_.buffers[load_.buffer];
    Index fetched = plan_.distributions[load_.buffer].spread().peak * (product(slots_) - 1);
    if (const Distribution& owners = plan_.distributions[stage_.store.buffer];
        owners && !can_split(stage_)) {
      const std::vector<Box> owned = owners.owned(owners.places().front());
      const auto points =
          owned.empty() ? std::nullopt : points_storing_in(on_owners(stage_, plan_), owned[0]);
      const auto box = points ? reach_of(load_, stage_, *points, plan_) : std::nullopt;
      if (box) fetched = std::min(fetched, box->volume());
    }
    Index indices = 0;
    const std::vector<LoopSet> loops = loops_of_values(stage_.body, stage_.extents.size());
    for (const int at : needed_values(stage_.body, {value_})) {
      const Value& value = stage_.body[at];
      if (at == value_ || value.op != Op::load ||
          plan_.distributions[value.access.buffer].is_replicated())
        continue;
      Index elements = 1;
      for (std::size_t loop = 0; loop < loops_.size(); ++loop)
        elements *= loops[at][loop] ? stage_.extents[loop] : 1;
      indices += elements * size_of(value.type);
    }
    const Index width = size_of(part_of(table.dtype));
    return fetched * width > std::max(small_value, indices + 2 * answers_ * size_of(bits_type()));
  }

  [[nodiscard]] Index bytes_on_an_owner() const {
    return answers_ * (size_of(i32) + size_of(bits_type()));
  }

  // An answer is the element's bits, or zero from a place that lacks it. So their sum is exact.
  [[nodiscard]] DType bits_type() const {
    return size_of(stage_.body[value_].type) == 8 ? i64 : i32;
  }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] Distribution owners_of_answers() const {
    return Distribution::of_grid(with_slots(), grid_);
  }

  [[nodiscard]] Stage answering(int answers) const {
    Stage stage{.extents = with_slots(), .store = {answers, loop_indices(with_slots())}};
    stage.parallel = static_cast<int>(stage.extents.size());
    Body body;
    Cloner move(stage_.body, body, point(static_cast<int>(slots_.size())));
    Value load = stage_.body[value_];
    load.access = move(load_);
    load.is_owners_only = true;
    stage.results = {reinterpreted(body, body.add(load), bits_type())};
    stage.body = body.values();
    return stage;
  }

  [[nodiscard]] Stage summing(int answers, int elements) const {
    Stage stage{.extents = shape_,
                .parallel = static_cast<int>(shape_.size()),
                .store = {elements, loop_indices(shape_)},
                .results = {0},
                .combiner = Op::add};
    stage.extents.insert(stage.extents.end(), slots_.begin(), slots_.end());
    Access answer{answers, loop_indices(slots_, stage.parallel)};
    std::ranges::copy(stage.store.index, std::back_inserter(answer.index));
    stage.body = {{.op = Op::load, .type = bits_type(), .access = std::move(answer)}};
    return stage;
  }

  // The index with the widest range, of those that choose the element.
  [[nodiscard]] int widest_index() const {
    int widest = -1;
    for_each_input(Access{.index = load_.index}, [&](int data) {
      if (widest < 0 || range_of(data) > range_of(widest)) widest = data;
    });
    return widest;
  }
  [[nodiscard]] Index range_of(int index) const { return stage_.body[index].literal.integer; }

  // Stores the elements for which `index` lies in [begin, begin + length), and keeps the others.
  [[nodiscard]] Stage picking(int elements, int index, Index begin, Index length) const {
    Stage stage{.extents = shape_,
                .parallel = static_cast<int>(shape_.size()),
                .store = {elements, loop_indices(shape_)}};
    Body body;
    Cloner move(stage_.body, body, point(0));
    const int whole = move(index), zero = body.integer(i64, 0);
    const int offset = body.op(Op::subtract, i64, whole, body.integer(i64, begin));
    const int is_inside =
        body.op(Op::bit_and, boolean, body.op(Op::less_equal, boolean, zero, offset),
                body.op(Op::less, boolean, offset, body.integer(i64, length)));
    const int within = body.add({.op = Op::checked,
                                 .type = i64,
                                 .operands = {body.select(is_inside, offset, zero), -1, -1},
                                 .literal = {.integer = length}});
    Value load = stage_.body[value_];
    load.access = rewrite(move(load_), [&](const Atom& leaf) {
      if (leaf.kind == Atom::Kind::loop) return IndexExpr::loop(leaf.id, leaf.bounds.max + 1);
      return leaf.id == whole ? IndexExpr::data(within, length) + begin
                              : IndexExpr::data(leaf.id, leaf.bounds.max + 1);
    });
    const int picked = reinterpreted(body, body.add(load), bits_type());
    stage.results = {
        begin == 0 ? picked : body.select(is_inside, picked, body.load(stage.store, bits_type()))};
    stage.body = body.values();
    return stage;
  }

  // The indices have been checked on the way, so the stage needs them no more.
  [[nodiscard]] Stage reading(int elements) const {
    Stage stage = stage_;
    Body body;
    const Indices loops = loop_indices(stage.extents);
    Cloner move(stage_.body, body, loops);
    Access element{elements};
    for (std::size_t loop = 0; loop < loops_.size(); ++loop) {
      if (loops_[loop]) element.index.push_back(loops[loop]);
    }
    move.pin(value_,
             reinterpreted(body, body.load(element, bits_type()), stage_.body[value_].type));
    for (int& result : stage.results) result = move(result);
    stage.store = move(stage_.store);
    stage.body = body.values();
    return stage;
  }

 private:
  static int reinterpreted(Body& body, int value, DType to) {
    const DType from = body[value].type;
    if (from == to) return value;
    return body.op(
        kind_of(from) == Kind::real || kind_of(to) == Kind::real ? Op::bitcast : Op::cast, to,
        value);
  }

  [[nodiscard]] Shape with_slots() const {
    Shape shape = slots_;
    shape.insert(shape.end(), shape_.begin(), shape_.end());
    return shape;
  }

  // The stage's loops in terms of those that the load uses, numbered from `first`.
  [[nodiscard]] Indices point(int first) const {
    Indices point(loops_.size());
    for (std::size_t loop = 0; loop < loops_.size(); ++loop) {
      if (loops_[loop]) point[loop] = IndexExpr::loop(first++, stage_.extents[loop]);
    }
    return point;
  }

  const Stage& stage_;
  int value_;
  const Access& load_;
  const Plan& plan_;
  LoopSet loops_;  // that the load depends on
  Shape shape_, slots_;
  Grid grid_;
  Index answers_ = 0;  // of one place
};

}  // namespace

std::optional<Box> reach_of(const Access& load, const Stage& stage, const Box& points,
                            const Plan& plan) {
  const Shape& shape = plan.buffers[load.buffer].shape;
  // A tile machine's cost model takes tiles with like boxes to read alike.
  if (!plan.on_devices || !has_data(load)) return touched_box(load, shape, points);
  const auto narrowed = [&](const Atom& leaf) {
    const Index extent = leaf.bounds.max + 1;
    if (leaf.kind == Atom::Kind::loop) return IndexExpr::loop(leaf.id, extent);
    const Value* source = &stage.body[stage.body[leaf.id].operands[0]];
    if (source->op == Op::cast) source = &stage.body[source->operands[0]];
    std::optional<Bounds> known;
    if (source->op == Op::load && load.guard.implies(source->access.guard))
      known = bounds_of_constant(source->access, plan.buffers[source->access.buffer], points);
    if (!known || known->min < 0 || known->max >= extent) return IndexExpr::data(leaf.id, extent);
    return IndexExpr::data(leaf.id, known->max - known->min + 1) + known->min;
  };
  return touched_box(rewrite(load, narrowed), shape, points);
}

void look_up_at_owners(Stage& stage, const Places& places, Plan& plan,
                       std::vector<PlacedStage>& stages, const std::function<void(Stage)>& add) {
  const std::vector<Value>& body = stage.body;
  OpenLevels open;
  for (int at = 0; at < std::ssize(body); ++at) {
    if (body[at].op != Op::load || !has_data(body[at].access) || open(body, at) != 0 ||
        same_element(body[at].access, stage.store))
      continue;
    Lookup lookup(stage, at, plan);
    const DType type = lookup.bits_type();
    const auto add_elements = [&] {
      // A few go to every device, which spares a second round of messages to those that want them.
      const bool are_few =
          places.are_devices && product(lookup.shape()) * places.count <= 16 * small_value;
      return add_partial(type,
                         are_few ? Distribution::replicated(lookup.shape(), places.count)
                                 : places.by_default(lookup.shape(), type),
                         plan);
    };
    const Index slices = slices_to_fetch(bytes_in_reach(body[at], stage, plan.buffers), places);
    if (lookup.find_owners() && lookup.moves_less() &&
        (slices == 1 || lookup.bytes_on_an_owner() <= places.room)) {
      const int answers = add_partial(type, lookup.owners_of_answers(), plan);
      const int elements = add_elements();
      stages.push_back(on_owners(lookup.answering(answers), plan));
      add(lookup.summing(answers, elements));
      stage = lookup.reading(elements);
    } else {
      if (slices == 1) continue;
      const int elements = add_elements(), index = lookup.widest_index();
      const Index range = lookup.range_of(index), length = ceil_div(range, slices);
      for (Index begin = 0; begin < range; begin += length) {
        stages.push_back(on_owners(
            lookup.picking(elements, index, begin, std::min(length, range - begin)), plan));
        stages.back().starts_phase = true;
      }
      stage = lookup.reading(elements);
    }
    return look_up_at_owners(stage, places, plan, stages, add);
  }
}

}  // namespace tilewright::detail
