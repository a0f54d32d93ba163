#include "codegen/contraction/channels_last.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "codegen/contraction/contraction.hpp"
#include "graph/stage/carried.hpp"
#include "graph/stage/sum_of_products.hpp"

namespace tilewright::detail {
namespace {

constexpr Index channel_run = 8;
constexpr Index products_to_a_copy = 1 << 27;  // fewer take less time than its launch
constexpr Index least_uses = 64;               // of each element that is copied

// A product in which one factor, the filters, has one free loop, and the other several.
struct Convolution {
  std::array<int, 2> channels;  // the loops of the input's and of the output's
  int image, filters;           // values
};

bool is_along(const IndexExpr& index, int loop) {
  return index.terms().size() == 1 && index.coefficient(loop) == 1;
}

std::optional<Convolution> convolution_in(const Stage& stage) {
  if (!stage.combiner || has_loops(stage.body)) return std::nullopt;
  const Value& term = stage.body[stage.results[0]];
  LoopSet is_reduced(stage.extents.size());
  std::fill(is_reduced.begin() + stage.parallel, is_reduced.end(), true);
  const std::optional<ContractionLoops> loops = match_contraction(
      *stage.combiner, term, loops_of_values(stage.body, stage.extents.size()), is_reduced);
  if (!loops || loops->k.empty()) return std::nullopt;
  const int filters = loops->free[0].size() == 1 ? 0 : 1;
  if (loops->free[filters].size() > 1 || loops->free[1 - filters].size() == 1) return std::nullopt;
  const int input = std::ranges::max(loops->k, {}, [&](int loop) { return stage.extents[loop]; });
  return Convolution{
      {input, loops->free[filters][0]}, term.operands[1 - filters], term.operands[filters]};
}

// Each array that a convolution reads through a window passes its channels on, through the stages
// that use it, to their other arrays.
class ChannelFinder {
 public:
  explicit ChannelFinder(const Module& module)
      : module_(module), is_fixed_(module.is_visible), users_(module.arrays.size()) {
    for (const auto& [routine, wanted] : module.wanted) {
      for (const auto& [array, box] : wanted.boxes) is_fixed_[array] = true;
    }
    for (const std::vector<Stage>& routine : module.routines) {
      for (const Stage& stage : routine) {
        const bool has_order = has_loops(stage.body) || line_op_of(stage.body) >= 0;
        for_each_access(stage, [&](const Access& access) {
          users_[access.buffer].push_back(&stage);
          if (has_order || !std::ranges::all_of(access.index, &IndexExpr::is_affine))
            is_fixed_[access.buffer] = true;
        });
      }
    }
  }

  void start_at(const Stage& stage, Context& context) {
    const std::optional<Convolution> convolution = convolution_in(stage);
    if (!convolution) return;
    const auto slides = [](const IndexExpr& index) { return index.terms().size() > 1; };
    const std::vector<int> values = needed_values(stage.body, {convolution->image});
    const auto window = std::ranges::find_if(values, [&](int at) {
      return stage.body[at].op == Op::load &&
             std::ranges::any_of(stage.body[at].access.index, slides);
    });
    if (window == values.end()) return;
    const Access& image = stage.body[*window].access;
    const int axis = axis_along(image, convolution->channels[0]);
    const Buffer& array = module_.arrays[image.buffer];
    if (axis < 0 || axis + 1 == std::ssize(array.shape) || axes.contains(image.buffer) ||
        kind_of(array.dtype) == Kind::complex)
      return;
    const bool has_tensor_cores =
        context.device.kind == DeviceKind::gpu && context.device.compute_capability >= 80 &&
        narrow_type(stage.body, {convolution->image, convolution->filters}, module_.arrays);
    Tunables tunables = context.tunables_for({stage.store.buffer});
    if (!has_tensor_cores && !tunables.given("channels_last")) return;
    const bool pays =
        !is_fixed_[image.buffer] ||
        product(stage.extents) >= std::max(products_to_a_copy, least_uses * product(array.shape));
    if (tunables.choose("channels_last", pays ? 1 : 0, {0, 1}) == 0) return;
    if (is_fixed_[image.buffer]) {
      copies[&stage] = {*window, axis};
      return;
    }
    axes[image.buffer] = axis;
    for (std::vector<int> pending = {image.buffer}; !pending.empty();) {
      const int from = pending.back();
      pending.pop_back();
      for (const Stage* user : users_[from]) spread(*user, from, pending);
    }
  }

  std::map<int, int> axes;  // [array]: that of its channels
  // [convolution]: the load and the axis of an image that must keep its order, and so is copied.
  std::map<const Stage*, std::pair<int, int>> copies;

 private:
  // -1 if there is none.
  [[nodiscard]] int axis_along(const Access& access, int loop) const {
    for (int axis = 0; axis < std::ssize(access.index); ++axis) {
      if (is_along(access.index[axis], loop) &&
          module_.arrays[access.buffer].shape[axis] % channel_run == 0)
        return axis;
    }
    return -1;
  }

  void spread(const Stage& stage, int from, std::vector<int>& pending) {
    std::vector<int> loops;
    for_each_access(stage, [&](const Access& access) {
      if (access.buffer != from) return;
      const std::vector<IndexExpr::Term>& terms = access.index[axes.at(from)].terms();
      if (terms.size() == 1) loops = {terms[0].atom->id};
    });
    const std::optional<Convolution> convolution = convolution_in(stage);
    if (convolution && !loops.empty() && std::ranges::count(convolution->channels, loops[0]) > 0)
      loops = {convolution->channels[0], convolution->channels[1]};
    for (const int loop : loops) {
      for_each_access(stage, [&](const Access& access) {
        const int axis = axis_along(access, loop);
        if (axis >= 0 && !is_fixed_[access.buffer] && axes.try_emplace(access.buffer, axis).second)
          pending.push_back(access.buffer);
      });
    }
  }

  const Module& module_;
  std::vector<bool> is_fixed_;                    // [array]
  std::vector<std::vector<const Stage*>> users_;  // [array]
};

template <class Axes>
void move_last(Axes& axes, int axis) {
  std::rotate(axes.begin() + axis, axes.begin() + axis + 1, axes.end());
}

// Adds an array, and gives the stage that fills it.
Stage copy_with_axis_last(int array, int axis, Module& module) {
  const DType dtype = module.arrays[array].dtype;
  Shape shape = module.arrays[array].shape;
  const Value load{
      .op = Op::load, .type = register_type(dtype), .access = {array, loop_indices(shape), {}}};
  Stage stage{.extents = shape,
              .parallel = static_cast<int>(shape.size()),
              .body = {load},
              .store = {static_cast<int>(module.arrays.size()), load.access.index, {}},
              .results = {0}};
  move_last(shape, axis);
  move_last(stage.store.index, axis);
  module.arrays.push_back({"%" + std::to_string(module.arrays.size()), dtype, shape, nullptr});
  module.is_visible.push_back(false);
  return stage;
}

}  // namespace

std::optional<Module> with_channels_last(const Module& module, Context& context) {
  ChannelFinder finder(module);
  for (const std::vector<Stage>& routine : module.routines) {
    for (const Stage& stage : routine) finder.start_at(stage, context);
  }
  if (finder.axes.empty() && finder.copies.empty()) return std::nullopt;
  Module turned = module;
  for (const auto& [array, axis] : finder.axes) {
    move_last(turned.arrays[array].shape, axis);
    turned.arrays[array].row_pitch = 0;
  }
  for (std::size_t routine = 0; routine < module.routines.size(); ++routine) {
    std::vector<Stage>& stages = turned.routines[routine] = {};
    std::map<std::pair<int, int>, int> current;  // [array, axis]: its copy
    for (const Stage& given : module.routines[routine]) {
      Stage stage = given;
      for_each_access(stage, [&](Access& access) {
        const auto found = finder.axes.find(access.buffer);
        if (found != finder.axes.end()) move_last(access.index, found->second);
      });
      if (const auto wanted = finder.copies.find(&given); wanted != finder.copies.end()) {
        const auto [load, axis] = wanted->second;
        Access& image = stage.body[load].access;
        const auto [copy, is_new] = current.try_emplace({image.buffer, axis}, turned.arrays.size());
        if (is_new) stages.push_back(copy_with_axis_last(image.buffer, axis, turned));
        image.buffer = copy->second;
        move_last(image.index, axis);
      }
      std::erase_if(current,
                    [&](const auto& copy) { return copy.first.first == stage.store.buffer; });
      stages.push_back(std::move(stage));
    }
  }
  context.arrays = turned.arrays;
  return turned;
}

}  // namespace tilewright::detail
