// Trains an image classifier. docs/cnn.md describes the network and the files.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "examples/cnn/network.hpp"
#include "examples/engine_flags.hpp"
#include "examples/progress.hpp"

namespace cnn {
namespace {

struct Settings {
  std::string images, labels, test_images, test_labels;
  Index digits = 4000, epochs = 3, batch = 32, seed = 1;
  double learning_rate = 0.02;
  examples::EngineFlags engine;

  void check() const {
    if (images.empty() != labels.empty() || test_images.empty() != test_labels.empty()) {
      throw tw::Error("--images goes with --labels, and --test-images with --test-labels");
    }
    if (images.empty() && !test_images.empty()) throw tw::Error("--test-images needs --images");
    if (digits < 1 || epochs < 1 || batch < 1 || !std::isfinite(learning_rate) ||
        learning_rate <= 0) {
      throw tw::Error("--digits, --epochs, --batch and --learning-rate must be above 0");
    }
  }
};

struct Data {
  Dataset training, held_out;
};

// To a mean of 0 and a variance of 1, by the training images alone.
void standardise(Data& data) {
  const std::vector<float>& pixels = data.training.pixels;
  const auto count = static_cast<double>(pixels.size());
  const double mean = std::accumulate(pixels.begin(), pixels.end(), 0.0) / count;
  double variance = 0;
  for (const float pixel : pixels) variance += (pixel - mean) * (pixel - mean) / count;
  const double scale = variance > 0 ? 1 / std::sqrt(variance) : 1;
  for (Dataset* set : {&data.training, &data.held_out}) {
    for (float& pixel : set->pixels) pixel = static_cast<float>((pixel - mean) * scale);
  }
}

Data gather(const Settings& settings) {
  Data data;
  data.training = settings.images.empty() ? draw_digits(settings.digits, settings.seed)
                                          : load_dataset(settings.images, settings.labels);
  data.held_out = settings.test_images.empty()
                      ? data.training.split_off((data.training.size() + 4) / 5)
                      : load_dataset(settings.test_images, settings.test_labels);
  if (data.held_out.image_shape != data.training.image_shape) {
    throw tw::Error(fmt::format("the images of {} and {} differ in shape", settings.images,
                                settings.test_images));
  }
  if (data.training.size() < settings.batch) {
    throw tw::Error(fmt::format("{} training images do not fill a --batch of {}",
                                data.training.size(), settings.batch));
  }
  standardise(data);
  return data;
}

// Serves a dataset's images, in a given order, to the network's streams.
void feed(tw::Engine& engine, const Dataset& data, const std::vector<Index>& order) {
  engine.connect<float>("images", [&data, order, next = 0U](std::span<float> pixels) mutable {
    const Index size = data.image_size();
    for (auto image = pixels.begin(); image != pixels.end(); image += size) {
      std::copy_n(data.pixels.begin() + order[next++ % order.size()] * size, size, image);
    }
  });
  engine.connect<int>("labels", [&data, order, next = 0U](std::span<int> labels) mutable {
    for (int& label : labels) label = data.labels[order[next++]];
  });
}

std::vector<Index> in_order(const Dataset& data) {
  std::vector<Index> order(data.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

double accuracy(tw::Engine& engine, const Dataset& data, Index batch) {
  feed(engine, data, in_order(data));
  Index seen = 0;
  Index right = 0;
  engine.connect<Index>("classes", [&](std::span<Index> classes) {
    for (const Index found : classes) {
      if (seen < data.size() && found == data.labels[seen++]) ++right;  // the last batch is padded
    }
  });
  engine.run("classify", (data.size() + batch - 1) / batch);
  return static_cast<double>(right) / static_cast<double>(data.size());
}

void train(const Settings& settings) {
  settings.check();
  const Data data = gather(settings);
  const Index classes =
      std::max(std::ranges::max(data.training.labels), std::ranges::max(data.held_out.labels)) + 1;
  const tw::Options options = settings.engine.options();
  const bool speaks = options.ranks.rank() == 0;
  if (speaks) {
    fmt::print("{} training and {} held-out images of {} classes, {} rank(s)\n",
               data.training.size(), data.held_out.size(), classes, options.ranks.size());
  }

  tw::Graph graph(settings.engine.target());
  const Network network(graph, settings.batch, data.training.image_shape, classes, settings.seed);
  tw::Engine engine(graph, options);
  engine.run("initialise");

  const Index batches = data.training.size() / settings.batch;
  const auto share = [](Index part, Index whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  std::mt19937 shuffler(settings.seed);  // every rank draws the same order
  examples::Progress progress(speaks);
  Index steps = 0;
  for (Index epoch = 0; epoch < settings.epochs; ++epoch) {
    std::vector<Index> order = in_order(data.training);
    std::ranges::shuffle(order, shuffler);
    feed(engine, data.training, order);
    double mean_loss = 0;
    engine.connect<float>("loss", [&](std::span<float> loss) {
      if (!std::isfinite(loss[0])) throw tw::Error("the loss diverged; lower --learning-rate");
      mean_loss += loss[0] * share(1, batches);
      progress.show(share(++steps, batches * settings.epochs), fmt::format("loss {:.3f}", loss[0]));
    });
    engine.write(network.learning_rate,
                 settings.learning_rate * (1 - share(epoch, settings.epochs)));
    engine.run("train", batches);
    const double held_out = accuracy(engine, data.held_out, settings.batch);
    progress.clear();
    if (speaks) {
      fmt::print("epoch {}: loss {:.6f}, held-out accuracy {:.1f}%, {:.1f} s\n", epoch + 1,
                 mean_loss, 100 * held_out, progress.seconds());
    }
  }
}

}  // namespace
}  // namespace cnn

int main(int argc, char** argv) {
  cnn::Settings settings;
  const auto flags = settings.engine.after(
      {{"--images", &settings.images, "A .npy or IDX file; without one, digits are drawn"},
       {"--labels", &settings.labels, "Their classes, counted from 0"},
       {"--test-images", &settings.test_images, "Held out; without them, the last fifth is"},
       {"--test-labels", &settings.test_labels, "Their classes"},
       {"--digits", &settings.digits, "How many digits to draw"},
       {"--epochs", &settings.epochs, "Passes over the training images"},
       {"--batch", &settings.batch, "Images in a step, over all ranks"},
       {"--learning-rate", &settings.learning_rate, "In the first epoch; it then falls linearly"},
       {"--seed", &settings.seed, "For the digits, the weights and the order"}});
  return cli::execute({"tilewright-cnn", "Trains a small convolutional classifier", flags,
                       [&] { cnn::train(settings); }},
                      argc, argv);
}
