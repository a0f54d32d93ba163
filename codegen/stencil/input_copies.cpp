#include "codegen/stencil/input_copies.hpp"

#include <algorithm>

#include "codegen/emit/row_ends.hpp"

namespace tilewright::detail {

namespace {

constexpr Index smallest_copy = 4;  // bytes

// The longest aligned vectors that the accesses of a run's points form.
Index vector_length(const std::vector<Access>& run, DType type) {
  const auto are_vectors = [&](Index length) {
    for (Index lane = 0; lane < std::ssize(run); ++lane) {
      const Access& first = run[lane - lane % length];
      if (first.index[0] % length != 0 || run[lane].guard != first.guard ||
          run[lane].index[0] != first.index[0] + lane % length)
        return false;
    }
    return true;
  };
  Index length = std::min(std::ssize(run), widest_access / size_of(type));
  while (!are_vectors(length)) length /= 2;
  return length;
}

bool can_be_copied(const Field& input, const StencilPart& part, Index width,
                   const std::vector<Buffer>& arrays) {
  const Value& load = input.body[input.result];
  if (load.op != Op::load || has_data(load.access)) return false;
  const DType type = arrays[load.access.buffer].dtype;
  if (type != part_of(type)) return false;
  if (size_of(type) >= smallest_copy) return true;
  const Box& window = part.pipeline.window;
  Shape runs = window.extents();
  if ((part.region.begin[axis_z] - window.begin[axis_z]) % width != 0) return false;
  const Index length = runs[axis_z];
  // A run to spare at each end keeps the bounds from deciding a guard.
  runs[axis_z] = ceil_div(length, width) + 2;
  std::vector<Access> run;
  for (Index lane = 0; lane < width; ++lane) {
    Indices point = loop_indices(runs);
    point[axis_z] = (point[axis_z] - 1) * width + lane;
    run.push_back(rewrite(load.access, [&](const Atom& loop) { return point[loop.id]; }));
    run.back().guard.require_within(point[axis_z], 0, length);
  }
  return vector_length(with_shared_guards(std::move(run), arrays), type) * size_of(type) >=
         smallest_copy;
}

}  // namespace

std::vector<bool> copied_inputs(const StencilPart& part, const StencilTile& shape,
                                const std::vector<Buffer>& arrays) {
  const Pipeline& pipeline = part.pipeline;
  const bool wraps_within_runs =
      pipeline.wraps[axis_z] && pipeline.window.end[axis_z] % shape.width != 0;
  std::vector<bool> are_copied;
  for (const Field& field : pipeline.fields) {
    are_copied.push_back(shape.copied_planes > 0 && field.is_input &&
                         can_be_copied(field, part, wraps_within_runs ? 1 : shape.width, arrays));
  }
  return are_copied;
}

ir::Expr InputCopies::slot(int field, Index row, const IndexExpr& time, const IndexExpr& element,
                           DType type) {
  const int array = builder_.array({fmt::format("arrived_{}", name_of(type)), ir::Space::local,
                                    stored_type(type), 0, widest_access});
  const Index plane = group_size_ * shape_.width;
  Index& size = builder_.kernel.arrays[array].size;
  const auto [ring, is_new] = rings_.try_emplace({field, row}, size);
  if (is_new) size += shape_.copied_planes * plane;
  return ir::address(array, time % shape_.copied_planes * plane + element + ring->second);
}

void InputCopies::start(int field, Index row, const IndexExpr& time, const IndexExpr& thread,
                        DType type, const std::vector<Access>& run, const Guard& is_wanted) {
  const Index length = vector_length(run, type);
  for (Index lane = 0; lane < shape_.width; lane += length) {
    builder_.copy_async(slot(field, row, time, thread * shape_.width + lane, type),
                        ir::address(builder_.pointer(run[lane].buffer), run[lane].index[0]),
                        length * size_of(type), run[lane].guard, is_wanted);
  }
}

void InputCopies::commit() {
  if (!rings_.empty()) builder_.perform(ir::Intrinsic::commit_copies);
}

void InputCopies::await() {
  if (!rings_.empty())
    builder_.perform(ir::Intrinsic::await_copies, {ir::integer(shape_.copied_planes - 1)});
}

void InputCopies::await_all() {
  if (!rings_.empty()) builder_.perform(ir::Intrinsic::await_copies);
}

std::vector<int> InputCopies::read(int field, Index row, const IndexExpr& time,
                                   const IndexExpr& thread, DType type) {
  const Index length = std::min(shape_.width, widest_access / size_of(type));
  std::vector<int> values;
  for (Index lane = 0; lane < shape_.width; lane += length) {
    const ir::Expr all =
        builder_.let("v", ir::load(stored_type(type, length),
                                   slot(field, row, time, thread * shape_.width + lane, type)));
    for (Index at = 0; at < length; ++at)
      values.push_back(builder_.constant(widened(type, length == 1 ? all : ir::extract(all, at))));
  }
  return values;
}

}  // namespace tilewright::detail
