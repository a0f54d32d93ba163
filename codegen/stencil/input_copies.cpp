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

DType InputCopies::type_of(int field) const {
  const Field& input = item_.part.pipeline.fields[field];
  return arrays_[input.body[input.result].access.buffer].dtype;
}

std::vector<Access> InputCopies::run_of(int field, Index row, const IndexExpr& time) {
  std::vector<Access> run;
  for (Index lane = 0; lane < item_.shape.width; ++lane)
    run.push_back(
        item_.planes.input_at(field, item_.point(item_.plane_of(field, time), row, lane)));
  return run;
}

ir::Expr InputCopies::slot(int field, Index row, const IndexExpr& time, Index lane) {
  const DType type = type_of(field);
  const int array = item_.builder.array({fmt::format("arrived_{}", name_of(type)), ir::Space::local,
                                         stored_type(type), 0, widest_access});
  const Index width = item_.shape.width, plane = item_.threads.count() * width,
              planes = item_.shape.copied_planes;
  Index& size = item_.builder.kernel.arrays[array].size;
  const auto [ring, is_new] = rings_.try_emplace({field, row}, size);
  if (is_new) size += planes * plane;
  return ir::address(array, time % planes * plane + item_.thread * width + (lane + ring->second));
}

void InputCopies::copy(int field, Index row, const IndexExpr& time, std::vector<Access> run,
                       const Guard& needed, const ir::Expr& is_wanted) {
  for (Access& point : run) point.guard.require(needed);
  const Index length = vector_length(run, type_of(field));
  IndexExpr base = run[0].index[0];
  for (Index lane = 0; lane < item_.shape.width; lane += length) {
    // A constant that is kept apart becomes an offset in the instruction.
    const IndexExpr& element = run[lane].index[0];
    if (!(element - base).is_constant()) base = element;
    const ir::Expr to = slot(field, row, time, lane);
    const ir::Expr from = ir::make(ir::Address{item_.builder.pointer(run[lane].buffer)}, {i64},
                                   {ir::index(base), ir::integer((element - base).constant())});
    item_.builder.copy_async(to, from, length * size_of(type_of(field)), run[lane].guard,
                             is_wanted);
  }
}

void InputCopies::start(int field, Index row, const IndexExpr& time, const Guard& needed) {
  std::vector<Access> run = run_of(field, row, time);
  if (!item_.planes.unrolls_ring())
    return copy(field, row, time, with_shared_guards(std::move(run), arrays_), needed);
  Guard is_within = is_within_ring();
  for (Access& point : run) point.guard = undecided(point.guard, is_within);
  if (is_within.always()) return copy(field, row, time, std::move(run), needed);
  is_within.require(needed);
  copy(field, row, time, std::move(run), is_within, ir::arithmetic(Op::bit_not, wraps_around()));
  around_ends_.push_back({field, row, time, needed});
}

Guard InputCopies::is_within_ring() const {
  Guard guard;
  guard.require_within(item_.point(0, 0, 0)[axis_z], 0,
                       item_.part.pipeline.window.end[axis_z] - item_.shape.width + 1);
  return guard;
}

ir::Expr InputCopies::wraps_around() const {
  const Index halo = item_.timing.halo.high[axis_z];
  return ir::arithmetic(Op::bit_and, ir::arithmetic(Op::bit_not, ir::holds(is_within_ring())),
                        ir::holds(item_.planes.starts_near_region(item_.column, halo)));
}

// Such runs come point by point, from both ends. They share one branch, which most warps skip.
void InputCopies::copy_around_ends() {
  if (around_ends_.empty()) return;
  item_.builder.open(wraps_around());
  for (const auto& [field, row, time, needed] : std::exchange(around_ends_, {}))
    copy(field, row, time, wrapped_run_of(field, row, time), needed);
  item_.builder.close();
}

// Few points of a run can be the ring's first. The address of any other follows its neighbour's.
std::vector<Access> InputCopies::wrapped_run_of(int field, Index row, const IndexExpr& time) {
  const Index extent = item_.part.pipeline.window.end[axis_z], width = item_.shape.width;
  const auto may_be_first = [&](const IndexExpr& z) {
    for (Index turn = ceil_div(z.bounds().min, extent); turn * extent <= z.bounds().max; ++turn) {
      if ((z - turn * extent) % width == 0) return true;
    }
    return false;
  };
  std::vector<Access> run;
  IndexExpr previous;
  for (Index lane = 0; lane < width; ++lane) {
    Indices point = item_.point(item_.plane_of(field, time), row, lane);
    const IndexExpr z = point[axis_z];
    point[axis_z] = z % extent;
    run.push_back(item_.planes.input_at(field, point));
    if (lane > 0 && !may_be_first(z)) {
      point[axis_z] = previous + 1;
      run.back().index = item_.planes.input_at(field, point).index;
    }
    previous = point[axis_z];
  }
  return run;
}

void InputCopies::commit() {
  copy_around_ends();
  if (!rings_.empty()) item_.builder.perform(ir::Intrinsic::commit_copies);
}

void InputCopies::await() {
  if (!rings_.empty())
    item_.builder.perform(ir::Intrinsic::await_copies,
                          {ir::integer(item_.shape.copied_planes - 1)});
}

void InputCopies::await_all() {
  if (!rings_.empty()) item_.builder.perform(ir::Intrinsic::await_copies);
}

std::vector<int> InputCopies::read(int field, Index row, const IndexExpr& time) {
  KernelBuilder& builder = item_.builder;
  const DType type = type_of(field);
  const Index width = item_.shape.width, length = std::min(width, widest_access / size_of(type));
  std::vector<int> values;
  for (Index lane = 0; lane < width; lane += length) {
    const ir::Expr all =
        builder.let("v", ir::load(stored_type(type, length), slot(field, row, time, lane)));
    for (Index at = 0; at < length; ++at)
      values.push_back(builder.constant(widened(type, ir::extract(all, at))));
  }
  if (item_.planes.unrolls_ring()) return values;
  // A vector in which a padded row ends has come whole.
  const std::vector<Access> wanted = run_of(field, row, time),
                            copied = with_shared_guards(wanted, arrays_);
  for (Index lane = 0; lane < width; ++lane) {
    values[lane] = builder.body.select(undecided(wanted[lane].guard, copied[lane].guard),
                                       values[lane], builder.body.literal(register_type(type), {}));
  }
  return values;
}

}  // namespace tilewright::detail
