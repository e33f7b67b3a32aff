// Views of padded batches, and the checks that every algorithm makes on them.
#ifndef TFASR_BATCH_H_
#define TFASR_BATCH_H_

#include <cstdint>
#include <sstream>
#include <stdexcept>

namespace tfasr {

// Throws std::invalid_argument with `parts` as its message, unless `condition` holds.
template <typename... Parts>
void Require(bool condition, const Parts&... parts) {
  if (condition) return;
  std::ostringstream message;
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

// The valid frames of one sequence: [length, width].
template <typename Element>
struct FramesOf {
  const Element* values;
  int64_t length, width;

  const Element* operator[](int64_t t) const { return values + t * width; }
};
using Frames = FramesOf<float>;

// Sequences padded to [size, time, width], with the number of valid frames in each.
template <typename Element>
struct BatchOf {
  const Element* values;
  const int32_t* lengths;
  int64_t size, time, width;

  int64_t stride() const { return time * width; }
  FramesOf<Element> operator[](int64_t b) const {
    return {values + b * stride(), lengths[b], width};
  }

  void CheckLengths() const {
    for (int64_t b = 0; b < size; ++b) {
      Require(0 <= lengths[b] && lengths[b] <= time, "Sequence ", b, " has length ", lengths[b],
              ", but the tensor holds ", time, " frames.");
    }
  }
};
using Batch = BatchOf<float>;

// Refuses a sequence whose table of frames by states would be too large to allocate.
inline void CheckTrellis(int64_t sequence, int64_t frames, int64_t states, int64_t max_cells) {
  Require((frames + 1) * states <= max_cells, "Sequence ", sequence, " has ", frames,
          " frames and ", states, " states, which exceeds the limit of ", max_cells,
          " trellis cells. Split it, or raise the limit with TFASR_MAX_TRELLIS_CELLS.");
}

}  // namespace tfasr

#endif  // TFASR_BATCH_H_
