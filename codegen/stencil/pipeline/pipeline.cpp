#include "codegen/stencil/pipeline/pipeline.hpp"

#include <algorithm>
#include <limits>

#include "codegen/nest/nest.hpp"

namespace tilewright::detail {
namespace {

constexpr Index max_offset = 8;
// Points on an axis at which a tap's offset may differ, as at a mirrored boundary.
constexpr Index max_edge = 8;

// One real component of an array.
struct Component {
  int array;
  Index offset;  // of its first number
  auto operator<=>(const Component&) const = default;
};

class PipelineBuilder {
 public:
  PipelineBuilder(const StencilGrid& stencil, const PipelineRequest& request,
                  const std::vector<Buffer>& arrays)
      : stencil_(stencil),
        request_(request),
        arrays_(arrays),
        extents_(request.window.extents()),
        position_(loop_indices(extents_)) {
    pipeline_.grid = stencil.grid;
    pipeline_.window = request.window;
    pipeline_.wraps = request.wraps;
    for (int axis = 0; axis < grid_rank; ++axis)
      position_[axis] = position_[axis] + request.window.begin[axis];
  }

  std::variant<Pipeline, Obstacle> build() {
    for (Index step = 0; step < request_.steps; ++step) {
      int site = 0;
      const auto visit_sites = [&](int stages_done) {
        for (;
             site < std::ssize(stencil_.sites) && stencil_.sites[site].stages_before <= stages_done;
             ++site)
          add_visit(site, step);
      };
      for (const GridStage& placed : stencil_.stages) {
        visit_sites(placed.origin);
        if (placed.domain) {
          add_stage(placed);
        } else {
          add_scalar_stage(placed.stage);
        }
        if (failed_) return Obstacle{placed.origin, Cause::far_read};
      }
      visit_sites(std::numeric_limits<int>::max());
    }
    for (const int array : request_.results) add_outputs(array);
    drop_dead_fields(pipeline_);
    return std::move(pipeline_);
  }

 private:
  [[nodiscard]] Guard inside(const Box& box) const {
    Guard guard;
    for (int axis = 0; axis < grid_rank; ++axis) {
      guard.require_within(position_[axis], box.begin[axis], box.end[axis]);
    }
    return guard;
  }

  [[nodiscard]] Access access_to(Component component, Index along_w = 0) const {
    const ArrayPlacement& placement = stencil_.placements.at(component.array);
    Access access{component.array, {}, inside(placement.box)};
    for (const int axis : placement.axes) {
      IndexExpr& index = access.index.emplace_back(
          axis < 0 ? IndexExpr(0) : position_[axis] - placement.box.begin[axis]);
      if (axis == axis_w && along_w != 0) index = (index + along_w) % stencil_.grid[axis_w];
    }
    access = flattened(access, arrays_, 0);
    access.index[0] = access.index[0] + component.offset;
    return access;
  }

  [[nodiscard]] std::optional<Component> component_of(Access access, int part) const {
    const ArrayPlacement& placement = stencil_.placements.at(access.buffer);
    for (std::size_t at = 0; at < placement.axes.size(); ++at) {
      if (placement.axes[at] >= 0) access.index[at] = 0;
    }
    const IndexExpr first = flattened(access, arrays_, part).index[0];
    if (!first.is_constant()) return std::nullopt;
    return Component{access.buffer, first.constant()};
  }

  // How far, on each axis, the element that an access reaches lies from the point.
  [[nodiscard]] Indices distances(const Access& access) const {
    const ArrayPlacement& placement = stencil_.placements.at(access.buffer);
    Indices distance;
    for (int axis = 0; axis < grid_rank; ++axis) {
      distance.push_back(IndexExpr(placement.box.begin[axis]) - position_[axis]);
    }
    for (std::size_t at = 0; at < placement.axes.size(); ++at) {
      if (placement.axes[at] >= 0)
        distance[placement.axes[at]] = distance[placement.axes[at]] + access.index[at];
    }
    if (placement.box.extents()[axis_w] > 1 && std::ranges::count(placement.axes, axis_w) == 0)
      distance[axis_w] = 0;
    return distance;
  }

  int add_input(Component component, Index along_w) {
    Field& input =
        pipeline_.fields.emplace_back(Field{.is_input = true, .is_beside = along_w != 0});
    input.result = input.body.load(access_to(component, along_w),
                                   register_type(arrays_[component.array].dtype));
    input.points = intersect(stencil_.placements.at(component.array).box, request_.window).volume();
    return static_cast<int>(pipeline_.fields.size()) - 1;
  }

  int current(Component component) {
    if (!current_.contains(component))
      inputs_.emplace(current_[component] = add_input(component, 0), component);
    return current_.at(component);
  }

  // Only what is still in memory can be read at another w.
  int beside(Component component, Index along_w) {
    const auto input = inputs_.find(current(component));
    if (input == inputs_.end() ||
        stencil_.placements.at(component.array).box.extents()[axis_w] < stencil_.grid[axis_w]) {
      failed_ = true;
      return current(component);
    }
    const auto [entry, is_new] = beside_.try_emplace({input->second, along_w});
    if (is_new) entry->second = add_input(input->second, along_w);
    return entry->second;
  }

  int tap(Field& field, int tapped, const Offset& offset = {}) {
    return add_tap(field, {tapped, offset}, pipeline_.fields[tapped].type());
  }

  int tap(Field& field, Component component, Offset offset) {
    const Index along_w = std::exchange(offset[axis_w], 0);
    return tap(field, along_w == 0 ? current(component) : beside(component, along_w), offset);
  }

  // A load as a choice among taps, which is right within the domain. Fails when it reaches far.
  std::optional<int> as_taps(Field& field, const Value& load, const Guard& domain) {
    const std::optional<Component> component = component_of(load.access, load.part);
    const std::optional<Box> active = load.access.guard.narrow(Box::whole(extents_));
    int value = field.body.literal(load.type, {});
    if (!component) return std::nullopt;
    if (!active) return value;

    const Indices distance = distances(load.access);
    Shape cases(grid_rank, 1);
    for (int axis = 0; axis < grid_rank; ++axis) {
      bool is_foreign = false;
      distance[axis].for_each_leaf([&](const Atom& leaf) {
        is_foreign = is_foreign || leaf.kind == Atom::Kind::data || leaf.id != axis;
      });
      if (!distance[axis].is_constant()) cases[axis] = active->extents()[axis];
      if (is_foreign || cases[axis] > max_edge) return std::nullopt;
    }
    for (Index number = 0; number < product(cases); ++number) {
      Guard guard = load.access.guard;
      Offset offset{};
      const Indices choice = unflatten(number, cases);
      for (int axis = 0; axis < grid_rank; ++axis) {
        const Index at = active->begin[axis] + choice[axis].constant();
        if (!distance[axis].is_constant()) {
          guard.require_within(IndexExpr::loop(axis, extents_[axis]), at, at + 1);
        }
        offset[axis] = distance[axis].rewrite([&](const Atom&) { return at; }).constant();
      }
      if (guard.never()) continue;
      if (!bring_near(offset)) return std::nullopt;
      value = field.body.select(undecided(guard, domain), tap(field, *component, offset), value);
    }
    return value;
  }

  bool bring_near(Offset& offset) {
    Wraps wraps = pipeline_.wraps;
    for (int axis = 0; axis < grid_rank; ++axis) {
      const Index extent = stencil_.grid[axis];
      if (2 * std::abs(offset[axis]) > extent) {
        offset[axis] += offset[axis] > 0 ? -extent : extent;
        wraps[axis] = axis != axis_w;
      }
      if (std::abs(offset[axis]) > max_offset) return false;
    }
    pipeline_.wraps = wraps;
    return true;
  }

  int load_in(Field& field, const Value& load, const Guard& domain) {
    const int array = load.access.buffer;
    if (stencil_.placements.contains(array)) {
      if (const std::optional<int> tapped = as_taps(field, load, domain)) return *tapped;
    }
    failed_ = failed_ || stencil_.written.contains(array);
    return field.body.load(flattened(load.access, arrays_, load.part), load.type);
  }

  Cloner to_scalars(const Stage& stage) {
    Cloner move(stage.body, pipeline_.scalars, Indices(stage.extents.size()));
    move.on_load = [this](const Value& load) {
      const auto found = scalars_.find({load.access.buffer, load.part});
      if (found != scalars_.end()) return found->second;
      return pipeline_.scalars.load(flattened(load.access, arrays_, load.part), load.type);
    };
    return move;
  }

  void add_scalar_stage(const Stage& stage) {
    Cloner move = to_scalars(stage);
    std::vector<int> values;
    for (const int result : stage.results) values.push_back(move(result));
    for (int part = 0; part < std::ssize(values); ++part)
      scalars_[{stage.store.buffer, part}] = values[part];
  }

  // What is the same at every point, such as a source's amplitude, is computed ahead.
  void hoist_scalars(const Stage& stage, Field& field, Cloner& move) {
    Cloner hoist = to_scalars(stage);
    std::vector<bool> varies(stage.body.size());
    for (int at = 0; at < std::ssize(stage.body); ++at) {
      const Value& value = stage.body[at];
      bool any = stencil_.placements.contains(value.access.buffer);
      for (int loop = 0; loop < std::ssize(stage.extents); ++loop)
        any = any || uses_loop(value.access, loop);
      for_each_input(value, [&](int input) { any = any || varies[input]; });
      varies[at] = any;
      if (any || value.op == Op::literal) continue;
      move.pin(at, field.body.add({.op = Op::hoisted, .type = value.type, .slot = hoist(at)}));
    }
  }

  // A lookup that no step changes, such as a cell's material, is made once for them all.
  void share_lookups(const Stage& stage, const Indices& point, const Guard& domain, Field& field,
                     Cloner& move) {
    for (int at = 0; at < std::ssize(stage.body); ++at) {
      if (stage.body[at].op != Op::load || !has_data(stage.body[at].access)) continue;
      const std::vector<int> needed = needed_values(stage.body, {at});
      const auto loads_one_of = [&](const auto& arrays) {
        return std::ranges::any_of(
            needed, [&](int value) { return arrays.contains(stage.body[value].access.buffer); });
      };
      if (loads_one_of(stencil_.written) || !loads_one_of(stencil_.placements)) continue;
      const auto [entry, is_new] = lookups_.try_emplace({&stage, at});
      if (is_new) {
        Field lookup{.points = field.points};
        Cloner to_lookup(stage.body, lookup.body, point, domain);
        to_lookup.on_load = [&](const Value& load) { return load_in(lookup, load, domain); };
        lookup.result = to_lookup(at);
        entry->second = add_field(lookup);
      }
      move.pin(at, tap(field, entry->second));
    }
  }

  void add_visit(int number, Index step) {
    const Site& site = stencil_.sites[number];
    if (site.is_at_end && step + 1 == request_.steps) return;
    for (const Component component : components_of(site.array)) {
      const Access element = access_to(component);
      if (element.guard.never()) continue;
      Field field;
      field.result = tap(field, current(component));
      field.taps[0].value = field.result;
      field.visit = {site, number, step,
                     static_cast<int>(component.offset % parts_of(arrays_[site.array])), element};
      if (site.kind != Site::Kind::reads)
        current_[component] = static_cast<int>(pipeline_.fields.size());
      pipeline_.fields.push_back(std::move(field));
    }
  }

  void add_stage(const GridStage& placed) {
    const Stage& stage = placed.stage;
    const Guard domain = inside(*placed.domain);
    if (domain.never()) return;
    Indices point;
    for (const int axis : placed.axes) {
      point.push_back(axis < 0 ? IndexExpr(0) : position_[axis] - placed.domain->begin[axis]);
    }

    // Both parts of a complex value are read before either is written.
    std::vector<std::pair<Component, int>> updates;
    for (int part = 0; part < std::ssize(stage.results); ++part) {
      Field field{.points = intersect(*placed.domain, request_.window).volume()};
      Cloner move(stage.body, field.body, point, domain);
      move.on_load = [&](const Value& load) { return load_in(field, load, domain); };
      hoist_scalars(stage, field, move);
      share_lookups(stage, point, domain, field, move);
      field.result = move(stage.results[part]);
      const Access store = move(stage.store);
      if (stage.combiner) {
        const int identity =
            field.body.literal(field.type(), identity_of(*stage.combiner, field.type()));
        field.result = field.body.select(domain, field.result, identity);
        field.total = &stage;
        add_field(field);
        continue;
      }
      if (!stencil_.placements.contains(store.buffer)) {
        field.outputs = {flattened(store, arrays_, part)};
        add_field(field);
        continue;
      }
      const std::optional<Component> component = component_of(store, part);
      failed_ = failed_ || !component || !stays_at_point(store);
      if (failed_) return;
      const bool covers = inside(stencil_.placements.at(store.buffer).box).implies(store.guard);
      if (!covers) {
        const int before = tap(field, *component, {});
        field.result = field.body.select(store.guard, field.result, before);
      }
      updates.emplace_back(*component, add_field(field));
    }
    for (const auto& [component, field] : updates) current_[component] = field;
  }

  [[nodiscard]] bool stays_at_point(const Access& store) const {
    return std::ranges::all_of(distances(store), [&](const IndexExpr& distance) {
      const Bounds bounds = store.guard.bounds(distance, Box::whole(extents_));
      return bounds.min >= 0 && bounds.max <= 0;
    });
  }

  int add_field(const Field& raw) {
    Field field = simplified(raw, extents_, request_.wraps);
    const bool is_copy = !field.is_result() && field.body.size() == 1 && field.taps.size() == 1 &&
                         field.taps[0].offset == Offset{};
    if (is_copy) return field.taps[0].field;
    pipeline_.fields.push_back(std::move(field));
    return static_cast<int>(pipeline_.fields.size()) - 1;
  }

  [[nodiscard]] std::vector<Component> components_of(int array) const {
    Shape counts = arrays_[array].shape;
    for (std::size_t at = 0; at < counts.size(); ++at) {
      if (stencil_.placements.at(array).axes[at] >= 0) counts[at] = 1;
    }
    std::vector<Component> components;
    for (Index number = 0; number < product(counts); ++number) {
      for (int part = 0; part < parts_of(arrays_[array]); ++part) {
        components.push_back(*component_of({array, unflatten(number, counts), {}}, part));
      }
    }
    return components;
  }

  // Whether the array ends as another began, as in a leapfrog step. It then takes that one's
  // buffer.
  bool rename(int array) {
    std::set<int> sources;
    for (const Component component : components_of(array)) {
      const auto input = inputs_.find(current(component));
      if (input == inputs_.end() || input->second.offset != component.offset) return false;
      sources.insert(input->second.array);
    }
    const int source = *sources.begin();
    const bool can_take =
        sources.size() == 1 && source != array && request_.results.contains(source) &&
        arrays_[source].is_laid_out_as(arrays_[array]) &&
        stencil_.placements.at(source).box == stencil_.placements.at(array).box &&
        stencil_.placements.at(source).axes == stencil_.placements.at(array).axes &&
        std::ranges::none_of(pipeline_.renamed, [&](const auto& other) {
          return other.second == source || other.first == source || other.second == array;
        });
    if (can_take) pipeline_.renamed[array] = source;
    return can_take;
  }

  void add_outputs(int array) {
    if (stencil_.scalars.contains(array)) {
      for (int part = 0; part < parts_of(arrays_[array]); ++part) {
        pipeline_.scalar_outputs.emplace_back(Access{array, {part}, {}},
                                              scalars_.at({array, part}));
      }
    }
    const auto placement = stencil_.placements.find(array);
    if (placement == stencil_.placements.end() || !stencil_.written.contains(array) ||
        !intersects(placement->second.box, request_.region))
      return;
    if (request_.may_rename && rename(array)) return;
    for (const Component component : components_of(array)) {
      const int field = current(component);
      pipeline_.fields[field].outputs.push_back(access_to(component));
    }
  }

  const StencilGrid& stencil_;
  const PipelineRequest& request_;
  const std::vector<Buffer>& arrays_;
  Shape extents_;
  Indices position_;  // in the grid
  Pipeline pipeline_;
  std::map<Component, int> current_;  // the field that holds it now
  std::map<int, Component> inputs_;
  std::map<std::pair<Component, Index>, int> beside_;
  std::map<std::pair<const Stage*, int>, int> lookups_;  // [stage, its value]: a field
  std::map<Component, int> scalars_;
  bool failed_ = false;
};

}  // namespace

std::variant<Pipeline, Obstacle> build_pipeline(const StencilGrid& stencil,
                                                const PipelineRequest& request,
                                                const std::vector<Buffer>& arrays) {
  return PipelineBuilder(stencil, request, arrays).build();
}

}  // namespace tilewright::detail
