#include "cuda/bench.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "checkup/specimens.h"

namespace smalti {
namespace {

double milliseconds_of(FunctionRef<void()> action) {
  const double start = now();
  action();
  return (now() - start) * 1e3;
}

/// Of as many samples as fit in two seconds, and at least three.
double median_of(FunctionRef<double()> sample) {
  std::vector<double> samples;
  for (const double end = now() + 2; samples.size() < 3 || now() < end;)
    samples.push_back(sample());
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

}  // namespace

void bench_model(const std::string& path) {
  const Model on_cpu = Model::load(path);
  std::vector<Tensor> inputs;
  std::map<std::string, Shape> shapes;
  for (const ValueInfo& input : on_cpu.inputs()) {
    Shape& shape = shapes[input.name];
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>())) {
      shape.push_back(axis.size.value_or(shape.empty() ? 1 : 224));
    }
    inputs.push_back(checkup::noise(input.dtype, shape, 0));
  }

  std::optional<Model> model;
  std::vector<Tensor> outputs;
  const auto run = [&] { return milliseconds_of([&] { outputs = model->run(inputs); }); };
  const double load = milliseconds_of([&] { model = Model::load(path, {.device = "cuda"}); });
  const double prepare = milliseconds_of([&] { model->prepare(shapes); });
  const double first = run();
  const double warm = median_of(run);
  const double compute = median_of([&] { return model->submit(inputs).timing().compute * 1e3; });
  checkup::expect_close(on_cpu.run(inputs)[0], outputs[0], path);
  fmt::print(R"({{"load_ms": {:.4f}, "prepare_ms": {:.4f}, "first_ms": {:.4f}, "warm_ms": {:.4f}, )"
             R"("compute_ms": {:.4f}}})"
             "\n",
             load, prepare, first, warm, compute);
}

void bench_mosaic() {
  mosaic::Library on_cpu("cpu");
  mosaic::Library on_gpu("cuda");
  for (mosaic::Library* library : {&on_cpu, &on_gpu}) {
    checkup::fill_with_pictures(*library, 215, {128, 128});
  }
  const Tensor target = checkup::picture({5000, 4000}, 3, 1000);
  const mosaic::Options options = {.cell = 128};
  const auto time = [&](mosaic::Library& library) {
    return milliseconds_of([&] { library.arrange(target, options, {}); });
  };
  const double first = time(on_gpu);
  checkup::expect_same_mosaic(on_cpu.arrange(target, options, {}),
                              on_gpu.arrange(target, options, {}), "the mosaic");
  fmt::print(R"({{"first_ms": {:.3f}, "warm_ms": {:.3f}, "cpu_ms": {:.3f}}})"
             "\n",
             first, median_of([&] { return time(on_gpu); }),
             median_of([&] { return time(on_cpu); }));
}

}  // namespace smalti
