// The class Engine.
#include <array>
#include <cstring>
#include <memory>
#include <set>

#include <tilewright/opencl.hpp>
#include "python/bindings/bindings.hpp"
#include "runtime/engine_state.hpp"
#include "runtime/host/host_values.hpp"

// What Engine's templates call, for a caller that knows its element types only at run time.
struct tilewright::detail::Untyped {
  using Read = void (Engine::*)(std::string_view, const Tensor&, HostType, const Engine::Allocate&);
  using ReadInto = void (Engine::*)(std::string_view, const Tensor&, HostType, void*, std::size_t);

  static constexpr auto fill = &Engine::fill;
  static constexpr auto write = &Engine::write_bytes;
  static constexpr auto write_local = &Engine::write_local_bytes;
  static constexpr Read read = &Engine::read_bytes;
  static constexpr ReadInto read_into = &Engine::read_bytes;
  static constexpr auto read_local = &Engine::read_local_bytes;
  static constexpr auto gather = &Engine::gather_bytes;
  static constexpr auto guarded = &Engine::guarded;
  static constexpr auto connect = &Engine::connect_bytes;
};

namespace tilewright::python {
namespace {

using detail::Untyped;
using StreamCallback = nb::typed<nb::callable, Anything(NumpyArray)>;
using ProgressCallback = nb::typed<nb::callable, Anything(std::string)>;

struct PythonEngine {
  // By stream. They are here, not in the engine's closures, so that the garbage collector can free
  // an engine to which its own callback refers.
  nb::dict callbacks;
  Engine engine;

  // One call of the library, without the GIL.
  template <class Method, class... Arguments>
  auto operator()(Method method, Arguments&&... arguments) {
    const LongCall call;
    return (engine.*method)(std::forward<Arguments>(arguments)...);
  }
};

int visit_callbacks(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<PythonEngine>(self)->callbacks.ptr());
  return 0;
}

// A method of Engine as a long call.
template <class Result, class... Arguments>
auto on_engine(Result (Engine::*method)(Arguments...)) {
  return
      [method](PythonEngine& self, Arguments... arguments) { return self(method, arguments...); };
}
template <class Result, class... Arguments>
auto on_engine(Result (Engine::*method)(Arguments...) const) {
  return
      [method](PythonEngine& self, Arguments... arguments) { return self(method, arguments...); };
}

void construct(PythonEngine* self, const Graph& graph, const Choice<Backend>& backend,
               const std::optional<Ranks>& ranks, const Axes& devices, bool tune, bool exact,
               const std::optional<Schedule>& schedule, const std::vector<double>& weights,
               bool overlap, double tune_seconds,
               const std::optional<ProgressCallback>& on_progress, bool profile,
               const Anything& queue) {
  Options options{.backend = chosen("Engine", backend),
                  .ranks = ranks.value_or(Ranks()),
                  .devices = devices,
                  .tune = tune,
                  .exact = exact,
                  .schedule = schedule.value_or(Schedule()),
                  .weights = weights,
                  .overlap = overlap,
                  .tune_seconds = tune_seconds,
                  .profile = profile};
  if (!queue.is_none()) {
    const nb::object address = call(helper("_interop", "address_of_queue"), queue);
    options.queue = static_cast<_cl_command_queue*>(PyLong_AsVoidPtr(address.ptr()));
  }
  const nb::dict callbacks;
  if (on_progress) {
    callbacks[nb::none()] = *on_progress;
    options.on_progress = [listener = nb::handle(*on_progress)](std::string_view line) {
      with_gil([&] { call(listener, line); });
    };
  }
  Engine engine = [&] {
    const LongCall call;
    return Engine(graph, std::move(options));
  }();
  new (self) PythonEngine{callbacks, std::move(engine)};
}

void write_array(PythonEngine& self, decltype(Untyped::write) method, std::string_view op,
                 const Tensor& view, nb::handle values) {
  // A bad array is raised from inside the call, so that the other ranks hear of it.
  std::optional<HostArray> array;
  std::exception_ptr failure;
  try {
    array.emplace(op, values, view.shape());
  } catch (const nb::python_error&) {
    failure = std::current_exception();
  }
  const auto source = [&]() -> const void* {
    if (failure) std::rethrow_exception(failure);
    return array->data();
  };
  const detail::HostType type = array ? array->type() : detail::host_type<bool>;
  self(method, view, type, source, array ? array->size() : view.size());
}

void write_values(PythonEngine& self, const Tensor& view, const ArrayLike& values) {
  if (!is_python_number(values)) return write_array(self, Untyped::write, "write", view, values);
  const HostArray number("write", values);
  self(Untyped::fill, view, number.type(), number.data());
}

auto allocator_of(NewArray& array) {
  return [&array](std::size_t count) { return array.allocate(count); };
}

NumpyArray read_values(PythonEngine& self, const Tensor& x, const DTypeLike& dtype) {
  NewArray array("read", dtype, x.dtype());
  self(Untyped::read, "read", x, array.type(), allocator_of(array));
  return array.finish(x.shape());
}

void read_into(PythonEngine& self, const Tensor& x, const ArrayLike& out) {
  const nb::object place = call(helper("_arrays", "destination"), out, x.shape());
  if (nb::cast<bool>(call(helper("_arrays", "is_dense"), place))) {
    const HostArray array("read", place);
    return self(Untyped::read_into, "read", x, array.type(), array.data(), array.size());
  }
  const NumpyArray values = read_values(self, x, nb::getattr(place, "dtype"));
  call(helper("_arrays", "copy_into"), place, values);
}

Anything item_of(PythonEngine& self, const Tensor& x) {
  alignas(double) std::array<std::byte, 2 * sizeof(double)> bytes{};
  self(Untyped::read_into, "item", x, detail::host_type_of(x.dtype()), bytes.data(), 1);
  return python_number(x.dtype(), bytes.data());
}

// The tensors that the engine's programs pass through one stream.
struct StreamUses {
  StreamUses(const Engine& engine, std::string_view stream) {
    const detail::Dataflow dataflow{.programs = detail::Internals::node(engine)->programs};
    for (const detail::Statement* step : detail::statements_of(dataflow)) {
      if (step == nullptr || step->stream != stream || stream.empty()) continue;
      dtype = detail::promote(dtype, step->tensor->dtype);
      shapes.insert(step->tensor->shape);
    }
  }

  // A stream that carries several shapes is flat.
  [[nodiscard]] Shape shape_of(std::size_t count) const {
    return shapes.size() == 1 ? *shapes.begin() : Shape{static_cast<Index>(count)};
  }

  DType dtype = boolean;
  std::set<Shape> shapes;
};

// The callback gets an array of its own, which it may keep.
void call_stream(nb::handle callback, const std::string& op, DType dtype, const Shape& shape,
                 void* values, bool is_to_host) {
  const Index count = detail::product(shape);
  const std::size_t bytes = count * detail::size_of(dtype);
  NewArray fresh(op, nb::none(), dtype);
  std::copy_n(static_cast<std::byte*>(values), bytes,
              static_cast<std::byte*>(fresh.allocate(count)));
  const nb::object array = fresh.finish(shape);
  const nb::object result = call(callback, array);
  if (is_to_host) return;

  const HostArray given(op, result.is_none() ? array : result, shape);
  detail::check_conversion(op, given.type().dtype, dtype, "return values of the stream's kind");
  const detail::Imported imported(op, given.data(), given.type(), detail::Box::whole(shape), dtype);
  std::ranges::copy(imported.bytes(), static_cast<std::byte*>(values));
}

void connect_stream(PythonEngine& self, const std::string& stream, const StreamCallback& callback) {
  const StreamUses uses(self.engine, stream);
  const auto is_to_host = std::make_shared<bool>();
  const auto on_values = [&self, stream, uses, is_to_host](void* values, std::size_t count) {
    with_gil([&] {
      const nb::object connected = self.callbacks[nb::cast(stream)];
      call_stream(connected, fmt::format("run: stream '{}'", stream), uses.dtype,
                  uses.shape_of(count), values, *is_to_host);
    });
  };
  // The GIL is kept, so that no other thread runs the engine before the callback is in place.
  const auto guarded =
      (self.engine.*Untyped::guarded)(stream, detail::host_type_of(uses.dtype), on_values);
  (self.engine.*Untyped::connect)(stream, uses.dtype,
                                  [=](void* values, std::size_t count, bool sends) {
                                    *is_to_host = sends;
                                    guarded(values, count, sends);
                                  });
  self.callbacks[nb::cast(stream)] = callback;
}

nb::list device_arrays_of(PythonEngine& self, const Tensor& variable) {
  const auto arrays = long_call(device_arrays)(self.engine, variable);
  nb::list shared;
  for (const auto& [memory, box, offset, strides] : arrays) {
    const auto address = reinterpret_cast<std::uintptr_t>(memory);
    shared.append(call(helper("_interop", "device_array"), address, box, offset, strides));
  }
  return shared;
}

void bind_shares(nb::class_<PythonEngine>& engine) {
  using Box = nb::typed<nb::tuple, Range, nb::ellipsis>;
  engine
      .def(
          "local_boxes",
          [](PythonEngine& self, const Tensor& variable) {
            std::vector<Box> boxes;
            for (const std::vector<Range>& box : self(&Engine::local_boxes, variable)) {
              boxes.emplace_back(nb::tuple(nb::cast(box)));
            }
            return boxes;
          },
          "variable"_a, "The boxes that this rank holds, each for `variable[box]`.")
      .def(
          "write_local",
          [](PythonEngine& self, const Tensor& view, const ArrayLike& values) {
            write_array(self, Untyped::write_local, "write_local", view, values);
          },
          "view"_a, "values"_a, "`write` within this rank's boxes. Not collective.")
      .def(
          "read_local",
          [](PythonEngine& self, const Tensor& view, const DTypeLike& dtype) -> NumpyArray {
            NewArray array("read_local", dtype, view.dtype());
            self(Untyped::read_local, view, array.type(), allocator_of(array));
            return array.finish(view.shape());
          },
          "view"_a, "dtype"_a = nb::none(), "`read` within this rank's boxes. Not collective.")
      .def(
          "gather",
          [](PythonEngine& self, const Tensor& x, int root,
             const DTypeLike& dtype) -> std::optional<NumpyArray> {
            NewArray array("gather", dtype, x.dtype());
            self(Untyped::gather, x, root, array.type(), allocator_of(array));
            if (!array.is_allocated()) return std::nullopt;
            return array.finish(x.shape());
          },
          "tensor"_a, "root"_a = 0, "dtype"_a = nb::none(),
          "The whole tensor on `root`, and None on the other ranks.")
      .def("traffic", on_engine(&Engine::traffic), "What this rank exchanged in the last run.");
}

}  // namespace

void bind_engine(nb::module_& module) {
  using Path = const std::filesystem::path&;
  nb::enum_<Backend>(module, "Backend", nb::is_str(), "What runs a graph.")
      .str_value("opencl", Backend::opencl, "opencl", "Generated kernels on OpenCL devices.")
      .str_value("simulator", Backend::simulator, "simulator", "The target's tiles, simulated.")
      .str_value("reference", Backend::reference, "reference", "A slow, direct evaluation.");

  static const PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(visit_callbacks)},
                                      {0, nullptr}};
  nb::class_<PythonEngine> engine(
      module, "Engine", nb::type_slots(slots), nb::is_weak_referenceable(),
      "A compiled graph and the values of its variables. With several ranks a call is collective, "
      "and each gives and gets the whole tensor, unless it says otherwise.");
  engine
      .def("__init__", construct, "graph"_a, nb::kw_only(), "backend"_a = "opencl",
           "ranks"_a = nb::none(), "devices"_a = nb::tuple(), "tune"_a = false, "exact"_a = true,
           "schedule"_a = nb::none(), "weights"_a = nb::tuple(), "overlap"_a = true,
           "tune_seconds"_a = Options().tune_seconds, "on_progress"_a = nb::none(),
           "profile"_a = false, "queue"_a = nb::none(),
           "Compiles every program of the graph as it stands. The keywords are C++'s Options.")
      .def("run", on_engine(&Engine::run), "program"_a = "main", "times"_a = 1,
           "Runs a program, and returns when the work is done. Ctrl-C stops it.")
      .def("write", write_values, "view"_a, "values"_a,
           "Stores a number, or an array that broadcasts to the view or is a flat list of it.")
      .def("read", read_values, "tensor"_a, "dtype"_a = nb::none(),
           "A new NumPy array of a view's or a formula's values.")
      .def("read", read_into, "tensor"_a, nb::kw_only(), "out"_a,
           "The same, into an array of yours.")
      .def("item", item_of, "one_element"_a, "A tensor of one element as a Python number.")
      .def("load", on_engine<void, const Tensor&, Path>(&Engine::load), "view"_a, "npy"_a,
           "Fills a view from a .npy file.")
      .def("load", on_engine<void, Path>(&Engine::load), "safetensors"_a,
           "Puts each array of a safetensors file into the variable of its name.")
      .def("save", on_engine<void, Path>(&Engine::save), "safetensors"_a,
           "Writes every variable to a safetensors file.")
      .def("save", on_engine<void, const Tensor&, Path>(&Engine::save), "tensor"_a, "npy"_a,
           "Writes a view or a formula as a .npy file.")
      .def("connect", connect_stream, "stream"_a, "callback"_a,
           "Gives a stream its callback, which gets an array. For `from_host` it fills that array, "
           "or returns the values.")
      .def("report", on_engine(&Engine::report), "What the last run cost on the simulator.")
      .def("schedule", on_engine(&Engine::schedule), "The choices made for this rank's kernels.")
      .def("profile", on_engine(&Engine::profile), "This rank's times in the last run.");
  bind_shares(engine);
  module.def("device_arrays", device_arrays_of, "engine"_a, "variable"_a,
             nb::sig("def device_arrays(engine: Engine, variable: Tensor) -> "
                     "list[tilewright.types.DeviceArray]"),
             "This rank's boxes of a variable in the device's memory, for PyOpenCL.");
}

}  // namespace tilewright::python
