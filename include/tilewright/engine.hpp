// Running a graph.
#pragma once

#include <algorithm>
#include <functional>

#include <tilewright/profile.hpp>
#include <tilewright/report.hpp>
#include <tilewright/schedule.hpp>

struct _cl_command_queue;  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

namespace tilewright {

namespace detail {
class Communicator;
struct EngineState;
struct Untyped;

// A C++ number type. Integers of 16 bits, unsigned ones of 64 and long double have no dtype of
// their own, and pass through the nearest one.
struct HostType {
  DType dtype;
  std::size_t bytes;
  bool is_unsigned;
};
template <Number T>
constexpr HostType host_type = {host_dtype<T>(), sizeof(T), std::is_unsigned_v<T>};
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
  // All that mpirun started. Starts MPI if nobody has, and then also finalises it at exit. Under a
  // launcher whose processes this MPI does not join, it is an Error.
  [[nodiscard]] static Ranks world();
  // world() if a launcher started several processes; otherwise this one alone, without MPI.
  [[nodiscard]] static Ranks launched();
  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;

 private:
  friend detail::Internals;
  std::shared_ptr<detail::Communicator> node_;
};

// The Error that saving to the path would give, ahead of a long run. Changes nothing. Collective:
// rank 0, which writes, decides for all.
void check_writable(const std::filesystem::path&, const Ranks& = {});

// Saves a file of the program's own as safely as the library saves its files: whole or not at all.
// `produce` gives the bytes, in as many pieces as it likes.
using WriteBytes = std::function<void(std::span<const std::byte>)>;
void save_file(const std::filesystem::path&, const std::function<void(const WriteBytes&)>& produce);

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
  bool profile = false;                // time each kernel, copy and message, for Engine::profile
  _cl_command_queue* queue = nullptr;  // an OpenCL queue of your own; see <tilewright/opencl.hpp>
};

// Compiles every program of the graph as it stands; variables keep their values between runs.
// With several ranks a call is collective, and each gives and gets the whole tensor, unless it says
// otherwise. Move-only. Host values convert within a kind or upward: f16 reads as float, f32 as int
// is an Error. So is a value beyond the range of its destination, which then stays as it was.
class Engine {
 public:
  explicit Engine(const Graph&, Options = {});
  Engine(Engine&&) noexcept;
  Engine& operator=(Engine&&) noexcept;
  ~Engine();

  template <Number T>
  void write(const Tensor& view, const std::vector<T>& row_major) {
    write_bytes(view, detail::host_type<T>, source_of(row_major), row_major.size());
  }
  template <class T, std::size_t N>
    requires Number<std::remove_const_t<T>>
  void write(const Tensor& view, std::span<T, N> row_major) {
    write_bytes(view, detail::host_type<std::remove_const_t<T>>, source_of(row_major),
                row_major.size());
  }
  template <Number T>
  void write(const Tensor& view, std::initializer_list<T> row_major) {
    write_bytes(view, detail::host_type<T>, source_of(row_major), row_major.size());
  }
  template <Number T>
  void write(const Tensor& view, T every_element) {
    fill(view, detail::host_type<T>, &every_element);
  }

  template <Number T>
  [[nodiscard]] std::vector<T> read(const Tensor& view_or_formula) {
    return read_vector<T>([&](const Allocate& allocate) {
      read_bytes("read", view_or_formula, detail::host_type<T>, allocate);
    });
  }
  template <Number T, std::size_t N>
  void read(const Tensor& view_or_formula, std::span<T, N> row_major) {
    read_bytes("read", view_or_formula, detail::host_type<T>, row_major.data(), row_major.size());
  }
  template <Number T>
  [[nodiscard]] T item(const Tensor& one_element) {
    T value{};
    read_bytes("item", one_element, detail::host_type<T>, &value, 1);
    return value;
  }

  // The boxes of a variable that this rank holds, each for `variable.slice(box)`. These three calls
  // are not collective, and a view must lie within those boxes.
  [[nodiscard]] std::vector<std::vector<Range>> local_boxes(const Tensor& variable) const;
  template <Number T>
  void write_local(const Tensor& view, const std::vector<T>& row_major) {
    write_local_bytes(view, detail::host_type<T>, source_of(row_major), row_major.size());
  }
  template <Number T>
  [[nodiscard]] std::vector<T> read_local(const Tensor& view) {
    return read_vector<T>(
        [&](const Allocate& allocate) { read_local_bytes(view, detail::host_type<T>, allocate); });
  }
  // The whole tensor on `root`, and nothing on the other ranks.
  template <Number T>
  [[nodiscard]] std::vector<T> gather(const Tensor& view_or_formula, int root = 0) {
    return read_vector<T>([&](const Allocate& allocate) {
      gather_bytes(view_or_formula, root, detail::host_type<T>, allocate);
    });
  }

  // Arrays as NumPy's .npy files. The file's shape must be the view's. bf16 is saved as f32.
  void load(const Tensor& view, const std::filesystem::path& npy);
  void save(const Tensor& view_or_formula, const std::filesystem::path& npy);
  // Weights and checkpoints. Each array goes into the variable of its name, or none does; variables
  // that the file lacks keep their values. A rank reads only its own share.
  void load(const std::filesystem::path& safetensors);
  void save(const std::filesystem::path& safetensors);  // every variable

  // engine.connect<float>("probe", [](std::span<float> values) { ... })
  template <Number T>
  void connect(std::string_view stream, std::function<void(std::span<T>)> callback) {
    OnValues on_values;
    if (callback) {
      on_values = [callback = std::move(callback)](void* values, std::size_t count) {
        callback({static_cast<T*>(values), count});
      };
    }
    connect_bytes(stream, detail::host_dtype<T>(),
                  guarded(stream, detail::host_type<T>, std::move(on_values)));
  }

  void run(std::string_view program = "main", Index times = 1);  // returns when the work is done
  [[nodiscard]] Report report() const;                           // the simulator's, of the last run
  [[nodiscard]] Schedule schedule() const;   // the choices made for this rank; not collective
  [[nodiscard]] RunProfile profile() const;  // this rank's, of the last run; not collective
  [[nodiscard]] Traffic traffic() const;     // this rank's, in the last run; not collective

 private:
  using OnValues = std::function<void(void*, std::size_t count)>;
  using Callback = std::function<void(void*, std::size_t count, bool is_to_host)>;
  // The library calls these two, so that memory that runs out is an Error on every rank.
  using Source = std::function<const void*()>;
  using Allocate = std::function<void*(std::size_t count)>;

  template <class Values>
  static Source source_of(const Values& values) {
    if constexpr (std::same_as<Values, std::vector<bool>>) {
      return [&values, bytes = std::vector<std::uint8_t>()]() mutable {
        bytes.assign(values.begin(), values.end());
        return bytes.data();
      };
    } else {
      return [&values] { return std::data(values); };
    }
  }
  template <Number T, class Read>
  static std::vector<T> read_vector(Read read) {
    std::vector<T> values;
    if constexpr (std::same_as<T, bool>) {
      std::vector<std::uint8_t> bytes;
      read([&](std::size_t count) {
        values.resize(count);
        bytes.resize(count);
        return bytes.data();
      });
      std::copy(bytes.begin(), bytes.end(), values.begin());
    } else {
      read([&](std::size_t count) {
        values.resize(count);
        return values.data();
      });
    }
    return values;
  }
  void fill(const Tensor& view, detail::HostType, const void* number);
  void write_bytes(const Tensor& view, detail::HostType, const Source&, std::size_t count);
  void read_bytes(std::string_view op, const Tensor&, detail::HostType, const Allocate&);
  void read_bytes(std::string_view op, const Tensor&, detail::HostType, void* values,
                  std::size_t count);
  void write_local_bytes(const Tensor& view, detail::HostType, const Source&, std::size_t count);
  void read_local_bytes(const Tensor& view, detail::HostType, const Allocate&);
  void gather_bytes(const Tensor&, int root, detail::HostType, const Allocate&);
  Callback guarded(std::string_view stream, detail::HostType, OnValues);
  void connect_bytes(std::string_view stream, DType, Callback);

  friend detail::Internals;
  friend detail::Untyped;
  std::unique_ptr<detail::EngineState> node_;
};

}  // namespace tilewright
