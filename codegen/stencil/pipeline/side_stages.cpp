// The small stages that run before and after a pass with sources and receivers.
#include <algorithm>

#include "codegen/nest/nest.hpp"
#include "codegen/stencil/pipeline/sparse.hpp"
#include "graph/stage/local_stage.hpp"

namespace tilewright::detail {
namespace {

// A stage that stores what `compute` gives at each point of these loops.
Stage stage_storing(const Shape& extents, const std::function<Access(Body&)>& store,
                    const std::function<int(Body&)>& compute) {
  Body body;
  Stage stage{
      .extents = extents, .parallel = static_cast<int>(extents.size()), .store = store(body)};
  stage.results = {compute(body)};
  stage.body = body.values();
  drop_unused_values(stage);
  return stage;
}

void redirect(Stage& stage, const std::map<int, int>& arrays) {
  for_each_access(stage, [&](Access& access) {
    if (const auto found = arrays.find(access.buffer); found != arrays.end())
      access.buffer = found->second;
  });
}

}  // namespace

class SideStageBuilder {
 public:
  SideStageBuilder(const SparseStep& step, const StencilGrid& stencil, Context& context)
      : step_(step),
        stencil_(stencil),
        context_(context),
        chunks_(stencil.grid, context.device.kind) {}

  SideStages build(Index steps) {
    for (std::size_t at = 0; at < step_.stages_.size(); ++at) {
      if (step_.roles_[at] == Role::fixed) side_.before.push_back(step_.stages_[at]);
    }
    for (std::size_t site = 0; site < step_.sites_.size(); ++site)
      mark(step_.sites_[site], step_.stages_[step_.site_origins_[site]]);
    for (Index step = 0; step < steps; ++step) {
      for (int at = 0; at < std::ssize(step_.stages_); ++at) add(at, step + 1 == steps);
    }
    for (const auto& [array, latest] : versions_) {
      if (step_.results_.contains(array)) side_.after.push_back(copy(latest, array));
    }
    return std::move(side_);
  }

 private:
  using Role = SparseStep::Role;

  [[nodiscard]] Stage copy(int from, int to) const {
    const Buffer& array = context_.arrays[from];
    const Indices all = loop_indices(array.shape);
    return copy_stage(array.shape, array.dtype, {from, all, {}}, {to, all, {}});
  }

  // A new array, with a value for each point of the stage in the order of its loops.
  int listed(const Stage& stage, DType dtype, const std::function<int(Body&, Cloner&)>& compute) {
    const int list = context_.add_scratch(dtype, product(stage.extents));
    const Indices point = loop_indices(stage.extents);
    side_.before.push_back(stage_storing(
        stage.extents, [&](Body&) { return Access{list, {flatten(point, stage.extents)}, {}}; },
        [&](Body& body) {
          Cloner move(stage.body, body, point);
          return compute(body, move);
        }));
    return list;
  }

  // Where the access does not happen, that is the chunk past the last.
  int list_chunks(const Stage& stage, const Access& access) {
    return listed(stage, i64, [&](Body& body, Cloner& move) {
      const Access element = move(access);
      const ArrayPlacement& placement = stencil_.placements.at(access.buffer);
      Indices position(placement.box.begin.begin(), placement.box.begin.end());
      for (std::size_t at = 0; at < placement.axes.size(); ++at) {
        if (const int axis = placement.axes[at]; axis >= 0)
          position[axis] = position[axis] + element.index[at];
      }
      const int chunk = body.index(chunks_.holding(position));
      return body.select(element.guard, chunk, body.integer(i64, chunks_.count()));
    });
  }

  // Stores value(point) to the chunk of each point in turn, from the last if `backwards`.
  Stage& scatter_to(int marks, int chunks, bool backwards,
                    const std::function<IndexExpr(const IndexExpr&)>& value) {
    const Index points = context_.arrays[chunks].shape[0], extent = chunks_.count() + 1;
    const IndexExpr turn = IndexExpr::loop(0, points);
    const IndexExpr point = backwards ? IndexExpr(points - 1) - turn : turn;
    const auto store = [&](Body& body) {
      const int chunk = body.add({.op = Op::checked,
                                  .type = i64,
                                  .operands = {body.load({chunks, {point}, {}}, i64), -1, -1},
                                  .literal = {.integer = extent}});
      return Access{marks, {IndexExpr::data(chunk, extent)}, {}};
    };
    Stage& stage = side_.before.emplace_back(stage_storing({points}, store, [&](Body& body) {
      return body.op(Op::cast, i32, body.index(value(point)));
    }));
    stage.parallel = 0;
    return stage;
  }

  void mark(const Site& site, const Stage& stage) {
    const Index extent = chunks_.count() + 1;
    SiteArrays arrays{.ends = context_.add_scratch(i32, extent)};
    side_.before.push_back(stage_storing(
        {extent}, [&](Body&) { return Access{arrays.ends, loop_indices({extent}), {}}; },
        [](Body& body) { return body.integer(i32, 0); }));
    if (site.kind == Site::Kind::reads) {
      std::set<Access> loads;
      for (const Access* load : loads_of(stage)) {
        if (load->buffer != site.array || !loads.insert(*load).second) continue;
        const int chunks = list_chunks(stage, *load);
        // Points that meet store the same number, so they need no order.
        scatter_to(arrays.ends, chunks, false, [](const IndexExpr&) { return 1; }).parallel = 1;
      }
    } else {
      const int chunks = list_chunks(stage, stage.store);
      arrays.addresses = listed(stage, i64, [&](Body& body, Cloner& move) {
        const Access element = flattened(move(stage.store), context_.arrays, 0);
        return body.select(element.guard, body.index(element.index[0]), body.integer(i64, -1));
      });
      arrays.begins = context_.add_scratch(i32, extent);
      scatter_to(arrays.begins, chunks, true, [](const IndexExpr& point) { return point; });
      scatter_to(arrays.ends, chunks, false, [](const IndexExpr& point) { return point + 1; });
    }
    side_.arrays.push_back(std::move(arrays));
  }

  void add(int at, bool is_last_step) {
    const Role role = step_.roles_[at];
    if (role == Role::fixed || role == Role::dense) return;
    Stage stage = step_.stages_[at];
    const int array = stage.store.buffer;
    redirect(stage, versions_);
    if (role == Role::ahead) return add_version(array, std::move(stage));
    for (std::size_t number = 0; number < step_.sites_.size(); ++number) {
      if (step_.site_origins_[number] != at) continue;
      const Site& site = step_.sites_[number];
      std::vector<int>& of_step = side_.arrays[number].of_steps.emplace_back();
      if (role == Role::source) {
        for (const int result : stage.results) {
          const int value = site.kind == Site::Kind::adds ? stage.body[result].operands[1] : result;
          of_step.push_back(listed(stage, stage.body[value].type,
                                   [&](Body&, Cloner& move) { return move(value); }));
        }
      } else if (!is_last_step || !site.is_at_end) {
        of_step.push_back(context_.add_scratch_like(site.array));
        redirect(stage, {{site.array, of_step[0]}});
      }
    }
    if (role == Role::behind) side_.after.push_back(std::move(stage));
  }

  // Each write goes to an array of its own, since the stages behind read it later.
  void add_version(int array, Stage stage) {
    const int before = stage.store.buffer,
              version = versions_[array] = context_.add_scratch_like(array);
    const Shape& shape = context_.arrays[array].shape;
    const Shape parallel(stage.extents.begin(), stage.extents.begin() + stage.parallel);
    if (parallel == shape && stage.store == Access{before, loop_indices(shape), {}} &&
        !stage.accumulates && (stage.combiner || !stage.has_serial_loops())) {
      stage.store.buffer = version;
    } else {
      side_.before.push_back(copy(before, version));
      redirect(stage, {{before, version}});
    }
    side_.before.push_back(std::move(stage));
  }

  const SparseStep& step_;
  const StencilGrid& stencil_;
  Context& context_;
  ChunkLayout chunks_;
  SideStages side_;
  std::map<int, int> versions_;  // [array]: what holds its latest value
};

SideStages SparseStep::side_stages(const StencilGrid& stencil, Index steps,
                                   Context& context) const {
  return SideStageBuilder(*this, stencil, context).build(steps);
}

}  // namespace tilewright::detail
