// Puts the data of reports into the page in sim/report/page, which does all the drawing.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/base/files.hpp"
#include "sim/report/report_json.hpp"

namespace tilewright {
namespace detail {
namespace {

constexpr std::string_view page_text =
#include "page.inc"
    ;
constexpr std::string_view data_marker = "REPORTS_AS_JSON";

constexpr Index picture_side = 128;        // samples of a tensor along each axis
constexpr Index most_exact_loads = 65536;  // on larger machines fabric loads keep two digits

// A wafer's tiles repeat each other, so a list of counts is packed: a negative number -n and then a
// distance repeat n numbers from that far back. `row` is a distance that is always worth trying.
Shape packed(const Shape& numbers, Index row) {
  constexpr Index shortest = 4;
  const Index count = std::ssize(numbers);
  std::vector<Index> last_seen(1 << 16, -1);  // [hash of `shortest` numbers]
  Shape out;
  for (Index at = 0; at < count;) {
    std::uint64_t hash = 0;
    for (Index i = at; i < std::min(at + shortest, count); ++i) {
      hash = (hash + static_cast<std::uint64_t>(numbers[i])) * 0x9E3779B97F4A7C15;
    }
    Index length = 0, distance = 0;
    for (const Index from : {at - 1, at - row, std::exchange(last_seen[hash >> 48], at)}) {
      if (from < 0) continue;
      Index same = 0;
      while (at + same < count && numbers[from + same] == numbers[at + same]) ++same;
      if (same > length) std::tie(length, distance) = std::pair(same, at - from);
    }
    if (length < shortest) {
      out.push_back(numbers[at++]);
    } else {
      out.insert(out.end(), {-length, distance});
      at += length;
    }
  }
  return out;
}

// The two axes along which a tensor changes owner most, in order; -1 for those that it lacks.
std::array<int, 2> picture_axes(const Distribution& owners) {
  const Shape& shape = owners.shape();
  std::vector<int> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) {
    return std::pair(owners.grid() != nullptr ? owners.grid()->axes[axis].parts : 1, shape[axis]);
  });
  axes.resize(2, -1);
  return {std::min(axes[0], axes[1]), std::max(axes[0], axes[1])};
}

// sim/report/page/report.js describes the result.
class PageData {
 public:
  explicit PageData(const Report& report)
      : profile_(profile_of("save_html", report)),
        costed_(*profile_.costed),
        hardware_(costed_.hardware()),
        data_(summary_json(report)) {
    const Fabric& fabric = hardware_.fabric;
    if (fabric.has_routes()) {
      data_["grid"] = {{"width", fabric.width},
                       {"height", fabric.height},
                       {"columns", fabric.columns},
                       {"rows", fabric.rows}};
    }
    data_["peak_bytes"] = list(report.peak_bytes);
    data_["tensors"] = Json::array();
    for (int buffer = 0; buffer < std::ssize(costed_.plan.buffers); ++buffer) add_tensor(buffer);
    for (std::size_t at = 0; at < profile_.timeline.size(); ++at) {
      data_["steps"][at].update(step_json(profile_.timeline[at]));
    }
    data_["pictures"] = std::move(pictures_);
    data_["costs"] = std::move(costs_);
    data_["lists"] = std::move(lists_);
  }

  Json json() && { return std::move(data_); }

 private:
  // Each list is kept once, and named by its position.
  Index list(const Shape& numbers) {
    const Index row = std::max<Index>(std::ssize(hardware_.fabric.columns), 1);
    const auto [entry, is_new] = known_lists_.try_emplace(packed(numbers, row), lists_.size());
    if (is_new) lists_.push_back({{"length", numbers.size()}, {"packed", entry->first}});
    return entry->second;
  }

  Index list(const BytesPerTile& bytes) {
    const auto [entry, is_new] = known_.try_emplace(bytes.get());
    if (is_new) entry->second = list(*bytes);
    return entry->second;
  }

  Json load_list(const std::vector<float>& loads) {
    if (loads.empty()) return {};
    Shape cycles;
    for (const float load : loads) {
      double unit = 1;
      while (hardware_.tiles() > most_exact_loads && load >= 100 * unit) unit *= 10;
      cycles.push_back(saturated(std::round(std::max(load, 0.0F) / unit) * unit));
    }
    return list(cycles);
  }

  void add_tensor(int buffer) {
    const Buffer& array = costed_.plan.buffers[buffer];
    const Lifetime& lifetime = profile_.memory.lifetimes.buffers[buffer];
    const BufferBytes& bytes = costed_.cost.buffers[buffer];
    // Buffers share their list of bytes only when they are laid out alike.
    const auto [picture, is_new] = known_pictures_.try_emplace(bytes.owned.get(), pictures_.size());
    if (is_new) pictures_.push_back(picture_json(costed_.plan.distributions[buffer]));
    data_["tensors"].push_back({{"name", costed_.names[buffer]},
                                {"dtype", name_of(array.dtype)},
                                {"shape", array.shape},
                                {"stored", array.storage != nullptr},
                                {"first", lifetime.first},
                                {"last", lifetime.last},
                                {"owned", list(bytes.owned)},
                                {"with_halos", list(bytes.with_halos)},
                                {"picture", picture->second}});
  }

  Json picture_json(const Distribution& owners) {
    const Shape& shape = owners.shape();
    const std::array<int, 2> axes = picture_axes(owners);
    const Shape strides = row_major_strides(shape);
    std::array<Shape, 2> offsets = {{{0}, {0}}};
    for (const int side : {0, 1}) {
      if (axes[side] < 0) continue;
      const Index extent = shape[axes[side]], samples = std::min(extent, picture_side);
      offsets[side].clear();
      for (Index sample = 0; sample < samples; ++sample) {
        offsets[side].push_back(even_cut(extent, sample, samples) * strides[axes[side]]);
      }
    }
    if (product(shape) == 0) offsets = {};
    Shape tiles;
    for (const Index row : offsets[0]) {
      for (const Index column : offsets[1]) tiles.push_back(owners.run_at(row + column).place);
    }
    return {{"layout", owners.text()},
            {"axes", axes},
            {"rows", offsets[0].size()},
            {"columns", offsets[1].size()},
            {"tiles", list(tiles)}};
  }

  Json step_json(const TimelineStep& step) {
    const auto [cost, is_new] = known_.try_emplace(step.cost, costs_.size());
    if (is_new) costs_.push_back(cost_json(*step.cost, costed_.load_in(step.block, step.phase)));
    const Lifetime& moments = profile_.memory.lifetimes.phases[step.block][step.phase];
    return {{"cost", cost->second},
            {"tensors", costed_.cost.blocks[step.block][step.phase].buffers},
            {"first", moments.first},
            {"last", moments.last},
            {"fullest_moment", profile_.memory.phases[step.block][step.phase].moment}};
  }

  Json cost_json(const PhaseCost& cost, const FabricLoad& load) {
    // Classes that differ only in what the page does not show become one.
    std::map<Shape, Index> merged;
    Shape merged_class, classes, cycles;
    std::map<int, Shape> copied;  // [position of a buffer][merged class]
    for (const TileCost& tile_cost : cost.of_class) {
      Shape shown = {saturated(tile_cost.cycles())};
      for (const auto [position, bytes] : tile_cost.copies)
        shown.insert(shown.end(), {position, bytes});
      const auto [entry, is_new] = merged.try_emplace(std::move(shown), merged.size());
      merged_class.push_back(entry->second);
      if (!is_new) continue;
      cycles.push_back(entry->first.front());
      for (const auto [position, bytes] : tile_cost.copies) {
        copied[position].resize(cycles.size());
        copied[position].back() = bytes;
      }
    }
    for (auto& [position, bytes] : copied) bytes.resize(cycles.size());
    for (const std::int32_t kind : cost.classes.of_tile) classes.push_back(merged_class[kind]);
    Json copies = Json::array();
    for (const auto& [position, bytes] : copied) copies.push_back({position, list(bytes)});
    return {{"classes", list(classes)},
            {"cycles", list(cycles)},
            {"copies", std::move(copies)},
            {"ports", load_list(load.port_cycles)},
            {"links", load_list(load.link_cycles)}};
  }

  const Profile& profile_;
  const CostedPlan& costed_;
  const Hardware& hardware_;
  Json data_, lists_ = Json::array(), pictures_ = Json::array(), costs_ = Json::array();
  std::map<Shape, Index> known_lists_;
  std::map<const void*, Index> known_, known_pictures_;
};

void save_page(const std::filesystem::path& path, std::initializer_list<const Report*> reports) {
  Json data = Json::array();
  for (const Report* report : reports) data.push_back(PageData(*report).json());
  const std::size_t marker = page_text.find(data_marker);
  std::string page(page_text.substr(0, marker));
  // Without a "<", no name can end the script element that holds the data.
  for (const char letter : text(data)) {
    page += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  page += page_text.substr(marker + data_marker.size());
  write_file("save_html", path, page);
}

}  // namespace
}  // namespace detail

void Report::save_html(const std::filesystem::path& path) const { detail::save_page(path, {this}); }

void Report::save_html(const std::filesystem::path& path, const Report& beside) const {
  detail::save_page(path, {this, &beside});
}

}  // namespace tilewright
