#include <fmt/format.h>

#include "checkup/checkup.h"
#include "checkup/specimens.h"

namespace smalti::checkup {

void compare_mosaics(const std::string& device) {
  using mosaic::Metric;
  mosaic::Library on_cpu("cpu");
  mosaic::Library on_gpu(device);
  // More tiles than a block has threads, and cells that the picture's edges cut.
  for (mosaic::Library* library : {&on_cpu, &on_gpu}) fill_with_pictures(*library, 300, {24, 24});
  const Tensor target = picture({100, 62}, 3, 1000);
  const mosaic::Options cases[] = {
      {.cell = 24},
      {.cell = 24, .metric = Metric::kCiede2000, .repeat_range = 1},
      {.cell = 30, .metric = Metric::kRgb, .detail = 70, .scheme = mosaic::Scheme::kTetradic},
      {.cell = 40, .shape = mosaic::CellShape::parse("hexagon"), .steps = 1, .repeat_range = 0},
      {.across = 3, .max_uses = 1}};
  for (const mosaic::Options& options : cases) {
    expect_same_mosaic(on_cpu.arrange(target, options, {}), on_gpu.arrange(target, options, {}),
                       fmt::format("mosaic {}", &options - cases));
  }
}

}  // namespace smalti::checkup
