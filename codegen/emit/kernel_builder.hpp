// Builds one kernel over a module's arrays. A schedule lays out the loops and puts values in
// `body`; each is computed where it is first needed.
#pragma once

#include "codegen/ir/builder.hpp"
#include "codegen/kernel/context.hpp"
#include "codegen/nest/nest.hpp"
#include "graph/stage/carried.hpp"

namespace tilewright::detail {

class KernelBuilder : public ir::Builder {
 public:
  explicit KernelBuilder(const Context&);

  Body body;
  std::set<int> prefetched_arrays;  // a contiguous vector load of these asks for what lies ahead
  Index cached_bytes = 0;  // unless it trails another load of its array by so many or fewer
  // The counters of a walk that goes from a band's last row to its first in the next plane.
  struct Band {
    int plane, row;
    Index rows;
  };
  std::optional<Band> band;
  std::set<int> stored_arrays;  // no load of these is widened, as others may be storing next to it
  bool loads_late = false;      // each just before its first use, rather than all at the start
  bool joins_row_ends =
      false;  // see row_ends.hpp; each vector that is stored must be one work-item's
  Index loops_in_kernel = 1;  // how many points run an iterate, which hints at how long each is

  // From here on, values that depend on the result are explicit vectors. An access must be affine
  // in it. Without lanes, neighbouring aligned accesses become vector ones instead.
  IndexExpr use_lanes(Index lanes);
  void in_block(const std::function<void()>& build);  // which ends its lanes and open blocks
  int pointer(int array, bool writes = false);        // the kernel's array for the module's
  int table(int array, TableBytes);                   // the same, for one that holds these
  [[nodiscard]] const DeviceTraits& device() const { return context_.device; }
  // NVIDIA's own f32 division is several times as slow for zeros and tiny numbers, such as a field
  // holds ahead of a wave. One through f64 is not, and costs nothing where memory takes the time.
  void divide_evenly_if_free(Index divisions, double bytes);
  // NVIDIA's also branches to that slow path, which keeps other work from filling its waits. With
  // this set it does not, and its quotient may be used only if `are_right` says so.
  bool divides_hastily = false;
  ir::Expr are_right(std::vector<int> values);  // null if no such quotient goes into them
  // From here on faults are raised by finish(), so that no branch divides the work. It must be
  // reached.
  void defer_faults();
  Launch finish(Index groups, Index group_size);

  // ---- Values of `body` ----
  void emit(std::vector<int> values);  // together, so that their loads may be joined
  ir::Expr expr(int value);
  ir::Expr vector(int value);                 // in every lane
  int named(const ir::Expr&);                 // which is evaluated at each use
  int constant(const ir::Expr&);              // which is evaluated here
  int accumulator(int initial, bool varies);  // a variable
  void update(int accumulator, int value);
  bool varies(int value);  // from lane to lane

  // ---- The module's arrays ----
  ir::Expr index(const IndexExpr&);  // these two compute the data that they depend on
  ir::Expr condition(const Guard&);
  void write(const std::vector<Store>&);
  // To local memory, and zeros unless it `exists`. It needs compute capability 8.
  void copy_async(const ir::Expr& to, const ir::Expr& from, Index bytes, const Guard& exists,
                  const ir::Expr& is_wanted = nullptr);
  void prefetch(const Access&, ir::Intrinsic = ir::Intrinsic::prefetch);

 private:
  // Neighbouring elements that one aligned access reaches.
  struct Segment {
    Access first;
    Index length = 1;
    std::vector<std::pair<Index, int>> members;  // position in it, and in the caller's list
  };
  // The aligned run of elements that a loop last loaded, and its number.
  struct ReadAhead {
    ir::Expr elements, number;
    int block;
  };
  struct Emitted {
    ir::Expr expr;
    int block;
    ir::Expr half = nullptr;  // the same as a stored f16, if that is at hand
  };

  [[nodiscard]] bool is_emitted(int value) const;
  [[nodiscard]] bool uses_lane(const Access&) const;
  std::vector<Segment> segments_of(const std::vector<Access>&, bool must_be_full);
  IndexExpr variable_for(const Atom& leaf);
  ir::Expr address(const Access&, bool writes = false);
  void bind(int value, const ir::Expr&);
  void bind_stored(int value, DType, const ir::Expr& element);
  void emit_value(int value);
  void emit_loop(int iterate);
  void add_read_aheads(int iterate, const std::vector<Carried>&);
  ir::Expr through_read_ahead(int load, const ReadAhead&);
  void raise_fault(const ir::Expr& condition);
  ir::Expr checked(const Value&, Index lanes);
  bool has_varying_data(const Access&);
  ir::Expr gathered(const Access&);
  ir::Expr any_lane(ir::Expr mask);
  ir::Expr quick_power(const ir::Expr& base, const Value& exponent);  // null if there is none
  ir::Expr quick_fmod(const ir::Expr& dividend, const ir::Expr& divisor);
  ir::Expr hasty_quotient(int division);
  ir::Expr as_half(int value);                      // null unless it is at hand
  ir::Expr rounded(int value, DType, Index lanes);  // to a stored f16 or bf16
  ir::Expr applied(const Value&, Index lanes);
  [[nodiscard]] IndexExpr ahead_of(const IndexExpr& address, Index elements) const;
  void prefetch_beyond(const Access&, const std::vector<int>& loads);
  void emit_loads(const Segment&, const std::vector<int>& loads);
  void emit_stores(const Segment&, const std::vector<Store>&);
  void add_atomically(const Store&);

  const Context& context_;
  Launch launch_;
  int fault_ = -1;      // the kernel's array for it
  ir::Expr has_fault_;  // a variable, if faults are deferred
  std::unordered_map<int, Emitted> emitted_;
  std::vector<ir::Expr> named_;
  std::vector<bool> varies_;
  OpenLevels open_levels_;
  std::uint32_t levels_ = 0;                        // of the loops that are being emitted
  std::map<std::pair<int, int>, ir::Expr> states_;  // [iterate, slot]: a variable
  std::map<int, ReadAhead> read_aheads_;            // [load]
  std::map<int, ir::Expr> margins_;  // [hasty division]: a real that is not tiny if it is right
  bool divides_evenly_ = false;
  Index lanes_ = 1;
  int lane_ = -1;
};

bool is_long_division(const Body&, int value);  // in f32, and not by a power of two
bool is_even_division_free(const DeviceTraits&, Index divisions, double bytes);

// A buffer's elements, or their complex parts, as they are in memory.
ir::Type stored_type(DType, Index lanes = 1);
ir::Expr widened(DType stored, const ir::Expr&);
ir::Expr narrowed(DType stored, const ir::Expr&);

}  // namespace tilewright::detail
