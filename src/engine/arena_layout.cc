#include "engine/arena_layout.h"

#include <algorithm>
#include <map>

#include "base/os/memory.h"

namespace smalti::engine {
namespace {

size_t in_whole_lines(size_t bytes) { return round_up(static_cast<int64_t>(bytes), kCacheLine); }

/// Whether the step's operands `in_place` lie alike, and it reads the second in no other way.
bool can_share(const ops::Schedule& schedule, const ops::Step& step) {
  const ops::View& result = step.operands[step.in_place->first];
  const ops::View& source = step.operands[step.in_place->second];
  return source.present() && result.dtype == source.dtype && result.offset == source.offset &&
         result.strides == source.strides &&
         schedule.buffers[result.buffer].bytes == schedule.buffers[source.buffer].bytes &&
         std::ranges::count(step.operands, source.buffer, &ops::View::buffer) == 1;
}

}  // namespace

ArenaLayout::ArenaLayout(const ops::Schedule& schedule) : offsets(schedule.buffers.size()) {
  std::vector<bool> unplaced;
  unplaced.reserve(schedule.buffers.size());
  for (const ops::Buffer& buffer : schedule.buffers) {
    unplaced.push_back(buffer.kind == ops::Buffer::Kind::kTemporary && buffer.bytes > 0);
  }
  for (const ops::View& output : schedule.outputs) unplaced[output.buffer] = false;
  std::vector<size_t> last_step(schedule.buffers.size());
  for (size_t step = 0; step < schedule.steps.size(); ++step) {
    for (const ops::View& operand : schedule.steps[step].operands) {
      if (operand.present()) last_step[operand.buffer] = step;
    }
  }

  // The lowest gap that fits, so that the same few places are used again while still in cache.
  std::map<size_t, int> live;  // offset to buffer
  for (size_t step = 0; step < schedule.steps.size(); ++step) {
    scratch_bytes = std::max(scratch_bytes, in_whole_lines(schedule.steps[step].scratch_bytes));
    if (const ops::Step& own = schedule.steps[step]; own.in_place && can_share(schedule, own)) {
      const int result = own.operands[own.in_place->first].buffer;
      const int source = own.operands[own.in_place->second].buffer;
      const auto place = live.find(offsets[source]);
      if (unplaced[result] && last_step[source] == step && place != live.end() &&
          place->second == source) {
        place->second = result;
        unplaced[result] = false;
        offsets[result] = place->first;
      }
    }
    for (const ops::View& operand : schedule.steps[step].operands) {
      if (!operand.present() || !unplaced[operand.buffer]) continue;
      const size_t size = in_whole_lines(schedule.buffers[operand.buffer].bytes);
      size_t offset = 0;
      for (const auto& [start, buffer] : live) {
        if (offset + size <= start) break;
        offset = start + in_whole_lines(schedule.buffers[buffer].bytes);
      }
      live.emplace(offset, operand.buffer);
      unplaced[operand.buffer] = false;
      offsets[operand.buffer] = offset;
      bytes = std::max(bytes, offset + size);
    }
    std::erase_if(live, [&](const auto& entry) { return last_step[entry.second] == step; });
  }
}

}  // namespace smalti::engine
