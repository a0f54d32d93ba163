// Running a graph.
#pragma once

#include <algorithm>
#include <functional>

#include <tilewright/report.hpp>
#include <tilewright/schedule.hpp>

namespace tilewright {

namespace detail {
struct EngineState;
}

enum class Backend { opencl, simulator, reference };

struct Device {
  std::string name, platform, driver;
  DeviceKind kind = DeviceKind::cpu;
  Index memory_bytes = 0;
  bool has_f64 = false;
};
// Every OpenCL device of this machine, in the order of its platforms; empty when there is none.
[[nodiscard]] std::vector<Device> devices();

class Ranks {
 public:
  Ranks() = default;  // this process alone
  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
};

struct Options {
  Backend backend = Backend::opencl;
  Ranks ranks = {};
  std::vector<int> devices = {};  // positions in devices(); empty: one best per rank
  bool tune = false;              // time candidate schedules and keep the best on disk
  bool exact = true;              // false allows FMA and fast division in elementwise code too
  Schedule schedule = {};
};

// Compiles every program of the graph as it stands; variables keep their values between runs.
// Move-only. Host values convert as in `assign`: f16 reads as float, f32 as int is an Error.
class Engine {
 public:
  explicit Engine(const Graph&, Options = {});
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  template <Number T>
  void write(const Tensor& view, const std::vector<T>& row_major) {
    write_values<T>(view, row_major);
  }
  template <class T, std::size_t N>
    requires Number<std::remove_const_t<T>>
  void write(const Tensor& view, std::span<T, N> row_major) {
    write_values<std::remove_const_t<T>>(view, row_major);
  }
  template <Number T>
  void write(const Tensor& view, std::initializer_list<T> row_major) {
    write_values<T>(view, row_major);
  }
  template <Number T>
  void write(const Tensor& view, T every_element) {
    fill(view, every_element);
  }

  template <Number T>
  [[nodiscard]] std::vector<T> read(const Tensor& view_or_formula) {
    std::vector<detail::Wire<T>> values(static_cast<std::size_t>(view_or_formula.size()));
    read_bytes("read", view_or_formula, detail::host_dtype<T>(), values.data(), values.size());
    if constexpr (std::same_as<detail::Wire<T>, T>) {
      return values;
    } else {
      return std::vector<T>(values.begin(), values.end());
    }
  }
  template <Number T, std::size_t N>
  void read(const Tensor& view_or_formula, std::span<T, N> row_major) {
    fill_from_wire<T>(row_major, [&](void* values) {
      read_bytes("read", view_or_formula, detail::host_dtype<T>(), values, row_major.size());
    });
  }
  template <Number T>
  [[nodiscard]] T item(const Tensor& one_element) {
    detail::Wire<T> value{};
    read_bytes("item", one_element, detail::host_dtype<T>(), &value, 1);
    return static_cast<T>(value);
  }

  // Arrays as NumPy's .npy files. The file's shape must be the view's. bf16 is saved as f32.
  void load(const Tensor& view, const std::filesystem::path& npy);
  void save(const Tensor& view_or_formula, const std::filesystem::path& npy);

  // engine.connect<float>("probe", [](std::span<float> values) { ... })
  template <Number T>
  void connect(std::string_view stream, std::function<void(std::span<T>)> callback) {
    Callback on_bytes;
    if (callback) {
      on_bytes = [callback = std::move(callback)](void* bytes, std::size_t count) {
        auto* wire = static_cast<detail::Wire<T>*>(bytes);
        if constexpr (std::same_as<detail::Wire<T>, T>) {
          callback({wire, count});
        } else {
          const auto values = std::make_unique<T[]>(count);
          std::copy_n(wire, count, values.get());
          callback({values.get(), count});
          std::copy_n(values.get(), count, wire);
        }
      };
    }
    connect_bytes(stream, detail::host_dtype<T>(), std::move(on_bytes));
  }

  void run(std::string_view program = "main", Index times = 1);  // returns when the work is done
  [[nodiscard]] Report report() const;                           // the simulator's, of the last run

 private:
  using Callback = std::function<void(void*, std::size_t)>;

  template <Number T, class Values>
  void write_values(const Tensor& view, const Values& values) {
    detail::on_wire<T>(values, [&](const void* bytes) {
      write_bytes(view, detail::host_dtype<T>(), bytes, values.size());
    });
  }
  template <Number T, class Fill>
  static void fill_from_wire(std::span<T> values, Fill fill) {
    if constexpr (std::same_as<detail::Wire<T>, T>) {
      fill(values.data());
    } else {
      std::vector<detail::Wire<T>> wire(values.size());
      fill(wire.data());
      std::copy(wire.begin(), wire.end(), values.begin());
    }
  }
  void fill(const Tensor& view, const Tensor& number);
  void write_bytes(const Tensor& view, DType, const void* values, std::size_t count);
  void read_bytes(std::string_view op, const Tensor&, DType, void* values, std::size_t count);
  void connect_bytes(std::string_view stream, DType, Callback);

  friend detail::Internals;
  std::unique_ptr<detail::EngineState> node_;
};

}  // namespace tilewright
