// Writes the files that cli_test.sh works on into the current folder.
#include <tilewright/tilewright.hpp>

namespace tw = tilewright;

int main() {
  tw::Graph graph(tw::Target::uniform(4));
  const tw::Tensor u = graph.variable("u", tw::f32, {2, 3});
  const tw::Tensor total = graph.variable("total", tw::f32, {});
  graph.map(u, tw::Layout::blocks({2, 2}));
  graph.add_program("main", {tw::assign(u, u + tw::shift(u, {0, 1})), tw::assign(total, sum(u))});
  graph.add_program("double", tw::assign(u, 2 * u));
  graph.add_program("streams", tw::to_host("probe", u));
  graph.save("graph.json");

  // The expected results are worked out by hand.
  tw::Engine engine(graph, {.backend = tw::Backend::reference});
  const auto save = [&](const char* path, const tw::Tensor& view,
                        const std::vector<float>& values) {
    engine.write(view, values);
    engine.save(view, path);
  };
  save("u.npy", u, {1, 2, 3, 4, 5, 6});
  save("u-after-main.npy", u, {3, 5, 3, 9, 11, 6});
  save("total-after-main.npy", total, {37});
  save("u-times-8.npy", u, {8, 16, 24, 32, 40, 48});

  tw::Graph crowded(tw::Target::preset("ipu-mk2"));
  const tw::Tensor big = crowded.variable("big", tw::f32, {1 << 20});
  crowded.map(big, 7);
  crowded.add_program("main", tw::assign(big, big + 1));
  crowded.save("crowded.json");
}
