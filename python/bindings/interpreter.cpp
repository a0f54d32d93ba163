#include "python/bindings/interpreter.hpp"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <optional>
#include <thread>

namespace tilewright::python {
namespace {

using namespace std::chrono_literals;

nb::handle package;  // kept for good: at exit, sys.modules is emptied before objects are destroyed

// The GIL guards both.
int threads_in_library = 0;
std::optional<std::thread::id> exiting_thread;

bool must_end() { return exiting_thread && *exiting_thread != std::this_thread::get_id(); }

void end_thread_at_exit() {
  if (!must_end()) return;
  PyErr_SetNone(PyExc_SystemExit);
  throw nb::python_error();
}

// An exiting interpreter ends a daemon thread with pthread_exit, which would abort the process at
// the first C++ frame that does not let it through. The thread waits for the end instead.
[[noreturn]] void wait_for_the_end() {
  for (;;) pause();
}

void run_signal_handlers() {
  // Taking the GIL may mean waiting for another thread, so it is done seldom.
  thread_local std::chrono::steady_clock::time_point due;
  const auto now = std::chrono::steady_clock::now();
  if (now < due) return;
  due = now + 50ms;
  const nb::gil_scoped_acquire gil;
  end_thread_at_exit();
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

LongCall::LongCall() : interrupts_(run_signal_handlers) {
  end_thread_at_exit();
  ++threads_in_library;
  thread_ = PyEval_SaveThread();
}

LongCall::~LongCall() {
  PyEval_RestoreThread(thread_);
  --threads_in_library;
}

void with_gil(const std::function<void()>& action) {
  const nb::gil_scoped_acquire gil;
  end_thread_at_exit();
  // A callback may block for good, so the exit does not wait for it, and it may not return after.
  struct InCallback {
    InCallback() { --threads_in_library; }
    ~InCallback() {
      if (must_end()) {
        PyEval_SaveThread();
        wait_for_the_end();
      }
      ++threads_in_library;
    }
  } const in_callback;
  action();
}

nb::object call_with(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = nullptr;
  try {
    result = PyObject_Call(function.ptr(), arguments.ptr(), nullptr);
  } catch (const abi::__forced_unwind&) {
    wait_for_the_end();
  }
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object helper(const char* module, const char* name) { return package.attr(module).attr(name); }

void join_interpreter() {
  package = nb::module_::import_("tilewright").release();

  // Drivers unload at exit, and would pull their code from under a thread that is still in it.
  const auto stop_other_threads = [] {
    exiting_thread = std::this_thread::get_id();
    while (threads_in_library > 0) {
      const nb::gil_scoped_release others_may_run;
      std::this_thread::sleep_for(1ms);
    }
  };
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(stop_other_threads));
  pthread_atfork(nullptr, nullptr, [] { threads_in_library = 0; });
}

}  // namespace tilewright::python
