#include "codegen/print/printer.hpp"

#include "codegen/print/expr_printer.hpp"
#include "graph/base/error.hpp"

namespace tilewright::detail::ir {
namespace {

class KernelPrinter {
 public:
  KernelPrinter(const Kernel& kernel, Prelude& prelude)
      : kernel_(kernel), exprs_(kernel, prelude) {}

  // From the parameter list on.
  std::string definition() && {
    print_parameters();
    for (const Array& array : kernel_.arrays) {
      if (array.space != Space::global) line(declaration(array));
    }
    print(kernel_.body);
    return std::move(text_) + "}\n";
  }

 private:
  void print_parameters() {
    std::string list;
    const auto add = [&](const std::string& one) {
      list += (list.empty() ? "\n    " : ",\n    ") + one;
    };
    std::string pooled;
    for (const int pointer : kernel_.pointers) {
      const Array& array = kernel_.arrays[pointer];
      const std::string type =
          fmt::format("global {}{}*", array.is_written ? "" : "const ", type_name(array.type));
      if (!array.is_pooled) {
        add(fmt::format("{} {}{}", type, array.may_alias ? "" : "restrict ", array.name));
        continue;
      }
      add(fmt::format("const long {}_offset", array.name));
      pooled += fmt::format("  {0} {1} = ({0})(pool_to_{2} + {1}_offset);\n", type, array.name,
                            array.is_written || array.may_alias ? "write" : "read");
    }
    for (const Argument& argument : kernel_.arguments)
      add("const " + declarator(argument.variable));
    if (kernel_.uses_pool(false)) add("global const char* restrict pool_to_read");
    // Some of its arrays may_alias.
    if (kernel_.uses_pool(true)) add("global char* pool_to_write");
    text_ = "(" + list + ") {\n" + pooled;
  }

  static std::string declaration(const Array& array) {
    return fmt::format(
        "{}{} {}[{}]{}{};", array.space == Space::local ? "local " : "", type_name(array.type),
        array.name, array.size,
        array.alignment > 0 ? fmt::format(" __attribute__((aligned({})))", array.alignment) : "",
        array.starts_as_zero ? fmt::format(" = {{({})(0)}}", type_name(array.type)) : "");
  }

  std::string declarator(int variable) {
    return type_name(kernel_.variables[variable].type) + " " + exprs_.name_of(variable);
  }

  void line(const std::string& text) { text_.append(indent_, ' ').append(text).append("\n"); }

  void print(const Block& block) {
    for (const Stmt& stmt : block) {
      const std::string test = stmt.condition ? "if (" + exprs_.text(stmt.condition) + ") " : "";
      const std::string text =
          std::visit([&](const auto& action) { return heading(stmt, action); }, stmt.action);
      text_.append(indent_, ' ').append(test).append(text) += '\n';
      if (!stmt.as<Loop>() && !stmt.as<Scope>()) continue;
      indent_ += 2;
      print(stmt.body);
      indent_ -= 2;
      line("}");
    }
  }

  std::string heading(const Stmt& stmt, const Let& let) {
    const std::string value = exprs_.text(stmt.operands[0]);
    std::string text = kernel_.variables[let.variable].is_mutable ? "" : "const ";
    text.reserve(value.size() + 32);
    return std::move(text.append(declarator(let.variable)).append(" = ").append(value) += ';');
  }

  std::string heading(const Stmt& stmt, const Assign& assign) {
    const std::string value = exprs_.text(stmt.operands[0]);
    return fmt::format("{} = {};", exprs_.name_of(assign.variable), value);
  }

  std::string heading(const Stmt& stmt, const Store& store) {
    const std::string value = exprs_.text(stmt.operands[1]);
    return fmt::format("{} = {};",
                       exprs_.place(stmt.operands[0], stmt.operands[1]->type, store.is_aligned),
                       value);
  }

  std::string heading(const Stmt& stmt, const Perform&) {
    return exprs_.text(stmt.operands[0]) + ";";
  }

  std::string heading(const Stmt& stmt, const Loop& loop) {
    invariant(!stmt.condition);
    if (loop.driver_unrolls > 0) line(fmt::format("#pragma unroll {}", loop.driver_unrolls));
    const std::string begin = exprs_.text(stmt.operands[0]), counter = exprs_.name_of(loop.counter);
    const std::string goes_on =
        exprs_.text(arithmetic(Op::less, kernel_.use(loop.counter), stmt.operands[1]));
    return fmt::format(
        "for ({} = {}; {}; {}) {{", declarator(loop.counter), begin, goes_on,
        loop.step == 1 ? "++" + counter : fmt::format("{} += {}", counter, loop.step));
  }

  static std::string heading(const Stmt&, const Barrier& barrier) {
    return fmt::format("barrier({}{}{});", barrier.fences_local ? "CLK_LOCAL_MEM_FENCE" : "",
                       barrier.fences_local && barrier.fences_global ? " | " : "",
                       barrier.fences_global ? "CLK_GLOBAL_MEM_FENCE" : "");
  }

  static std::string heading(const Stmt&, const Scope&) { return "{"; }
  static std::string heading(const Stmt&, const Break&) { return "break;"; }
  static std::string heading(const Stmt&, const Return&) { return "return;"; }

  const Kernel& kernel_;
  ExprPrinter exprs_;
  std::string text_;
  std::size_t indent_ = 2;
};

}  // namespace

PrintedKernel::PrintedKernel(const Kernel& kernel)
    : definition(KernelPrinter(kernel, prelude).definition()), group_size(kernel.group_size) {}

int ProgramPrinter::add(PrintedKernel kernel) {
  const auto [entry, is_new] =
      numbers_.try_emplace({std::move(kernel.definition), kernel.group_size}, kernels());
  if (is_new) {
    prelude_.include(kernel.prelude);
    const std::size_t start = kernels_.size();
    kernels_ += fmt::format("\n__attribute__((reqd_work_group_size({}, 1, 1)))\nkernel void {}{}",
                            kernel.group_size, kernel_name(entry->second), entry->first.first);
    lengths_.push_back(kernels_.size() - start);
  }
  return entry->second;
}

std::string ProgramPrinter::text(bool exact) const {
  return fmt::format("#pragma OPENCL FP_CONTRACT {}\n{}{}", exact ? "OFF" : "ON", prelude_.text(),
                     kernels_);
}

std::string kernel_name(int number) { return fmt::format("kernel{}", number); }

}  // namespace tilewright::detail::ir
