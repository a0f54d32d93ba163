// Running a graph.
#pragma once

#include <algorithm>
#include <functional>

#include <tilewright/profile.hpp>
#include <tilewright/report.hpp>
#include <tilewright/schedule.hpp>

namespace tilewright {

namespace detail {
class Communicator;
struct EngineState;
}  // namespace detail

enum class Backend { opencl, simulator, reference };

struct Device {
  std::string name, platform, driver;
  DeviceKind kind = DeviceKind::cpu;
  Index memory_bytes = 0;
  bool has_f64 = false;
};
// Every OpenCL device of this machine, in the order of its platforms; empty when there is none.
[[nodiscard]] std::vector<Device> devices();

// The processes that run a graph together. <tilewright/mpi.hpp> takes any communicator.
class Ranks {
 public:
  Ranks() = default;  // this process alone
  // All that mpirun started. Starts MPI if nobody has, and then also finalises it at exit.
  [[nodiscard]] static Ranks world();
  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;

 private:
  friend detail::Internals;
  std::shared_ptr<detail::Communicator> node_;
};

// What one rank exchanged with the others to compute. Streams, reads and checks are not counted.
struct Traffic {
  Index messages_sent = 0, bytes_sent = 0, bytes_received = 0;  // between pairs of ranks
  Index collectives = 0;
};

// Each rank's share, neighbours and traffic on `ranks` equal devices. Needs no MPI job or device.
[[nodiscard]] std::string ranks_json(const Graph&, int ranks);

struct Options {
  Backend backend = Backend::opencl;
  Ranks ranks = {};
  std::vector<int> devices = {};  // positions in devices(); empty: one best per rank
  bool tune = false;              // time candidate schedules and keep the best on disk
  bool exact = true;              // false allows FMA and fast division in elementwise code too
  Schedule schedule = {};
  std::vector<double> weights = {};  // the relative speed of each of this rank's devices; empty: 1
  bool overlap = true;               // false waits for each exchange before any of its stages run
  double tune_seconds = 30;          // about how long `tune` may search, for each device
  std::function<void(std::string_view line)> on_progress = {};  // hears what the tuner finds
  bool profile = false;  // time each kernel, copy and message, for Engine::profile
};

// Compiles every program of the graph as it stands; variables keep their values between runs.
// With several ranks a call is collective, and each gives and gets the whole tensor, unless it says
// otherwise. Move-only. Host values convert as in `assign`: f16 reads as float, f32 as int is an
// Error.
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
    return read_vector<T>([&](const Allocate& allocate) {
      const auto count = static_cast<std::size_t>(view_or_formula.size());
      read_bytes("read", view_or_formula, detail::host_dtype<T>(), allocate(count), count);
    });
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

  // The boxes of a variable that this rank holds, each for `variable.slice(box)`. These three calls
  // are not collective, and a view must lie within those boxes.
  [[nodiscard]] std::vector<std::vector<Range>> local_boxes(const Tensor& variable) const;
  template <Number T>
  void write_local(const Tensor& view, const std::vector<T>& row_major) {
    detail::on_wire<T>(row_major, [&](const void* bytes) {
      write_local_bytes(view, detail::host_dtype<T>(), bytes, row_major.size());
    });
  }
  template <Number T>
  [[nodiscard]] std::vector<T> read_local(const Tensor& view) {
    return read_vector<T>([&](const Allocate& allocate) {
      read_local_bytes(view, detail::host_dtype<T>(), allocate);
    });
  }
  // The whole tensor on `root`, and nothing on the other ranks.
  template <Number T>
  [[nodiscard]] std::vector<T> gather(const Tensor& view_or_formula, int root = 0) {
    return read_vector<T>([&](const Allocate& allocate) {
      gather_bytes(view_or_formula, root, detail::host_dtype<T>(), allocate);
    });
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
  [[nodiscard]] Schedule schedule() const;   // the choices made for this rank; not collective
  [[nodiscard]] RunProfile profile() const;  // this rank's, of the last run; not collective
  [[nodiscard]] Traffic traffic() const;     // this rank's, in the last run; not collective

 private:
  using Callback = std::function<void(void*, std::size_t)>;
  using Allocate = std::function<void*(std::size_t count)>;

  template <Number T, class Read>
  static std::vector<T> read_vector(Read read) {
    std::vector<detail::Wire<T>> values;
    read([&](std::size_t count) {
      values.resize(count);
      return values.data();
    });
    if constexpr (std::same_as<detail::Wire<T>, T>) {
      return values;
    } else {
      return std::vector<T>(values.begin(), values.end());
    }
  }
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
  void write_local_bytes(const Tensor& view, DType, const void* values, std::size_t count);
  void read_local_bytes(const Tensor& view, DType, const Allocate&);
  void gather_bytes(const Tensor&, int root, DType, const Allocate&);
  void connect_bytes(std::string_view stream, DType, Callback);

  friend detail::Internals;
  std::unique_ptr<detail::EngineState> node_;
};

}  // namespace tilewright
