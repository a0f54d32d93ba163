// Picks the blocks and boxes that load least.
#include <algorithm>

#include "codegen/map_reduce/register_blocks.hpp"
#include "codegen/map_reduce/tiling.hpp"
#include "codegen/nest/neighbourhoods.hpp"
#include "graph/stage/carried.hpp"

namespace tilewright::detail {
namespace {

constexpr std::string_view too_many_points =
    "the rows are shorter, or the kernel would be too long";

bool suits_blocks(const Nest& nest) {
  const auto reduced = std::ranges::count(nest.is_reduced, true);
  if (nest.loops() < 2 || nest.in_order || nest.passes() > 1 || has_loops(nest.body.values()) ||
      (reduced > 0 && reduced < nest.loops()) || std::ranges::any_of(nest.stores, &Store::adds))
    return false;
  // A point that is not owned reads zeros from what the nest stores, which must raise no fault.
  std::vector<int> checks = nest.live_values();
  std::erase_if(checks, [&](int at) { return nest.body[at].op != Op::checked; });
  const std::set<int> written = nest.written();
  return std::ranges::none_of(needed_values(nest.body.values(), checks), [&](int at) {
    return written.contains(nest.body[at].access.buffer);
  });
}

class BlockChooser {
 public:
  BlockChooser(const Nest& nest, const Context& context, Tunables& tunables)
      : nest_(nest),
        context_(context),
        tunables_(tunables),
        around_(neighbourhoods_of(nest, context.arrays)),
        last_(nest.loops() - 1),
        blocks_{Shape(nest.loops(), 1), {}, Shape(nest.loops(), 1)} {}

  std::optional<RegisterBlocks> choose() && {
    if (std::ranges::none_of(around_, [&](const Neighbourhood& one) { return spreads(one); }))
      return std::nullopt;
    if (tunables_.choose("register_blocks", pays() ? 1 : 0, {0, 1}) == 0) return std::nullopt;
    choose_width();
    choose_walk();
    choose_runs();
    choose_threads();
    choose_band();
    for (const Neighbourhood& one : around_) {
      if (one.strides[last_] != 0) blocks_.leaders.push_back(one.leader());
    }
    return std::move(blocks_);
  }

 private:
  [[nodiscard]] bool spreads(const Neighbourhood& one) const {
    bool any = false;
    for (int loop = 0; loop < last_; ++loop) any = any || one.spreads_along(loop);
    return any && std::abs(one.strides[last_]) <= 4 && one.strides[last_] != 0;
  }

  // For each point of the nest, when boxes of this shape cover it.
  [[nodiscard]] double bytes_loaded(const Shape& box, Index unit_bytes) const {
    double bytes = 0;
    for (const Neighbourhood& one : around_)
      bytes += static_cast<double>(one.elements(box, ceil_div(unit_bytes, one.element_bytes)) *
                                   one.element_bytes);
    for (int loop = 0; loop <= last_; ++loop)
      bytes *= static_cast<double>(ceil_div(nest_.extents[loop], box[loop])) /
               static_cast<double>(nest_.extents[loop]);
    return bytes;
  }

  // Doubles one outer side after another, whichever loads least, until there are `most` parts.
  void grow(Shape& sides, const Shape& part, Index most, Index unit_bytes) const {
    // In a walk a close call goes to the inner loop, whose rows are next to each other in memory.
    const double margin = blocks_.walk > 1 ? 1.04 : 1;
    while (product(sides) * 2 <= most) {
      Shape box = part;
      for (int loop = 0; loop <= last_; ++loop) box[loop] *= sides[loop];
      std::optional<std::pair<double, int>> best;
      for (int loop = last_; loop-- > 0;) {
        box[loop] *= 2;
        const double bytes = bytes_loaded(box, unit_bytes);
        // A group may reach past the end of a loop, but a block cannot.
        const bool fits = &sides == &blocks_.threads || box[loop] <= nest_.extents[loop];
        if (fits && (!best || bytes * margin < best->first)) best = {bytes, loop};
        box[loop] /= 2;
      }
      if (!best) return;
      sides[best->second] *= 2;
    }
  }

  // Of a block: the most that the compiler can bear, and how many suit the registers.
  [[nodiscard]] Index affordable_points() const {
    constexpr Index most_values = 2400;
    return floor_power(most_values / std::ssize(nest_.live_values()));
  }
  [[nodiscard]] Index usual_points(Index width) const {
    const Index early_words = width > 2 ? 96 : 48, most = width > 2 ? 16 : 8;
    return std::min({floor_power(early_words / streamed_words()), affordable_points(), most});
  }

  [[nodiscard]] Index loads() const {
    Index count = 0;
    for (const Neighbourhood& one : around_) count += std::ssize(one.loads);
    return count;
  }

  // Several runs of vectors would leave registers for too few work-items. A larger group shares
  // the neighbours through its cache instead.
  [[nodiscard]] bool is_wide(Index width) const {
    constexpr Index many_loads = 20;
    return width > 2 && loads() >= many_loads;
  }

  [[nodiscard]] Index streamed_words() const {  // that each point brings from memory
    Index words = 0;
    for (const Neighbourhood& one : around_)
      words += one.strides[last_] == 0 ? 0 : ceil_div(one.element_bytes, 4);
    return words;
  }

  [[nodiscard]] Index streamed_bytes() const {  // with those that it stores
    Index bytes = 4 * streamed_words();
    for (const Footprint& footprint : footprints_of(nest_, context_.arrays))
      bytes += footprint.load < 0 && footprint.repeats ? footprint.element_bytes : 0;
    return bytes;
  }

  [[nodiscard]] Index usual_width() const {
    const Index element =
        std::ranges::max(around_, {}, &Neighbourhood::element_bytes).element_bytes;
    return aligned_run(nest_, last_, std::min(widest_access / element, usual_points(4)),
                       context_.arrays);
  }

  // Short vectors in blocks suit memory less well than plain rows, so the loads must be what takes
  // the time. With many arrays, a block's registers then leave too few work-items under way.
  [[nodiscard]] bool pays() const {
    constexpr Index fewest_points = 1 << 18, shortest_row = 24, most_scalar_words = 8;
    if (product(nest_.extents) < fewest_points || nest_.extents[last_] < shortest_row ||
        transposes(nest_, context_.arrays))
      return false;
    const bool is_bound_by_loads =
        static_cast<double>(loads()) >
        context_.device.gpu.loads_per_byte * static_cast<double>(streamed_bytes());
    return usual_width() > 2 || (is_bound_by_loads && streamed_words() <= most_scalar_words);
  }

  void choose_width() {
    const Index usual = usual_width();
    const Index width = blocks_.points[last_] = tunables_.choose_within(
        "vector_width", usual, {usual / 2, usual * 2}, 1,
        std::min(floor_power(nest_.extents[last_]), affordable_points()), too_many_points);
    blocks_.blocks = nest_.extents;
    blocks_.blocks[last_] = ceil_div(nest_.extents[last_], width);
  }

  // A light stencil of few arrays waits for its loads, and the caches have room for its planes.
  // A longer formula would spill from the registers of so large a group.
  [[nodiscard]] Index usual_walk() const {
    constexpr Index fewest_points = 1 << 24, fewest_planes = 24, most_values = 128;
    const auto has_depth = [](const Neighbourhood& one) { return one.spreads_along(0); };
    if (!context_.device.has_ptx() || blocks_.points[last_] != 4 || is_wide(4) ||
        std::ssize(nest_.live_values()) > most_values || streamed_words() > 2 ||
        product(nest_.extents) < fewest_points || nest_.extents[0] < fewest_planes ||
        std::ranges::none_of(around_, has_depth))
      return 1;
    return streamed_words() == 1 && takes_whole_rows(8 * context_.device.gpu.warp) ? 3 : 2;
  }

  void choose_walk() {
    if (!nest_.reductions().empty()) return;
    blocks_.walk = tunables_.choose_within("blocks_in_turn", usual_walk(), {1, 2, 3}, 1,
                                           nest_.extents[0], "the grid has fewer planes");
  }

  void choose_runs() {
    const Index width = blocks_.points[last_];
    Index runs =
        is_wide(width) || blocks_.walk > 1 ? 1 : std::max<Index>(usual_points(width) / width, 1);
    runs = tunables_.choose_within("unroll", runs, {runs / 2, runs * 2}, 1,
                                   affordable_points() / width, too_many_points);
    grow(blocks_.points, blocks_.threads, width * runs, 1);
    for (int loop = 0; loop < last_; ++loop)
      blocks_.blocks[loop] = ceil_div(nest_.extents[loop], blocks_.points[loop]);
  }

  // The longest row of work-items that leaves few idle, and is no shorter than a cache line.
  [[nodiscard]] Index row_within(Index group) const {
    const Index warp = context_.device.gpu.warp, width = blocks_.points[last_];
    Index across =
        std::min({(is_wide(width) ? 1 : 2) * warp, ceil_power(blocks_.blocks[last_]), group});
    for (Index row = across / 2; row * width >= warp && row * 2 >= warp; row /= 2) {
      if (padded(row) * 21 < padded(across) * 20) across = row;
    }
    return across;
  }
  [[nodiscard]] Index padded(Index row) const { return ceil_div(blocks_.blocks[last_], row) * row; }

  // A short row that no power of two suits is taken whole, one for each of the group's warps.
  // Totals need a power of two.
  [[nodiscard]] bool takes_whole_rows(Index group) const {
    const Index warp = context_.device.gpu.warp, runs = blocks_.blocks[last_];
    return runs * 15 < padded(row_within(group)) * 14 && runs * 2 < 3 * warp &&
           blocks_.points[last_] > 2 && nest_.reductions().empty() && group >= warp &&
           runs * (group / warp) <= context_.device.max_group;
  }

  // A group's work-items all wait for memory at once, so a compute unit should hold several groups.
  // Those that walk wait less, and share more neighbours in a larger one.
  [[nodiscard]] Index usual_group() const {
    const Index warp = context_.device.gpu.warp;
    if (is_wide(blocks_.points[last_])) return 8 * warp;
    if (blocks_.walk == 1) return 4 * warp;
    return (takes_whole_rows(8 * warp) ? 8 : 16) * warp;
  }

  void choose_threads() {
    const GpuTraits& gpu = context_.device.gpu;
    const Index group = choose_group_size(context_.device, tunables_, usual_group());
    const bool is_whole = takes_whole_rows(group);
    const Index across = blocks_.threads[last_] =
        is_whole ? blocks_.blocks[last_] : row_within(group);
    Shape walked = blocks_.points;
    walked[0] *= blocks_.walk;
    grow(blocks_.threads, walked, is_whole ? across * (group / gpu.warp) : group, gpu.sector_bytes);
  }

  void choose_band() {
    const Index slab_bytes = streamed_bytes() * product(nest_.extents) / blocks_.boxes(0);
    const Index room = context_.device.gpu.cache_bytes / (blocks_.walk > 1 ? 4 : 6);
    blocks_.band = ceil_div(blocks_.boxes(1), ceil_div(slab_bytes, room));
  }

  const Nest& nest_;
  const Context& context_;
  Tunables& tunables_;
  std::vector<Neighbourhood> around_;
  int last_;
  RegisterBlocks blocks_;
};

}  // namespace

std::optional<RegisterBlocks> choose_register_blocks(const Nest& nest, const Context& context,
                                                     Tunables& tunables) {
  if (context.device.kind != DeviceKind::gpu || !suits_blocks(nest)) return std::nullopt;
  return BlockChooser(nest, context, tunables).choose();
}

}  // namespace tilewright::detail
