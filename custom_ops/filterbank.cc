#include "filterbank.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "tile.h"

TFASR_BEGIN_VECTOR_CODE
namespace tfasr {
namespace {

constexpr float kPreemphasis = 0.97f;
typedef float Lanes __attribute__((vector_size(kLanes * sizeof(float)), aligned(4), may_alias));

struct Complex {
  Lanes real, imaginary;
};

struct Value {
  Lanes lanes;
};

// The power spectrum of real frames, by a complex FFT of half the size on pairs of samples.
class RealFft {
 public:
  explicit RealFft(int64_t size) : half_(size / 2), places_(half_), values_(half_) {
    for (int64_t k = 0; k < half_; ++k) {
      places_[k] = places_[k / 2] / 2 + (k % 2) * (half_ / 2);  // With its bits reversed.
      cosines_.push_back(static_cast<float>(std::cos(M_PI * k / half_)));
      sines_.push_back(static_cast<float>(-std::sin(M_PI * k / half_)));
    }
  }

  // `frame` has `size` values, and `power` receives `size / 2 + 1`.
  void Power(const Value* frame, Value* power) {
    Complex* z = values_.data();
    for (int64_t k = 0; k < half_; ++k) z[places_[k]] = {frame[2 * k].lanes, frame[2 * k + 1].lanes};
    for (int64_t span = 1; span < half_; span *= 2) {
      for (int64_t k = 0; k < span; ++k) {
        const float cosine = cosines_[k * (half_ / span)], sine = sines_[k * (half_ / span)];
        for (Complex *a = z + k, *b = a + span; a < z + half_; a += 2 * span, b += 2 * span) {
          const Complex first = *a, turned{b->real * cosine - b->imaginary * sine,
                                           b->real * sine + b->imaginary * cosine};
          *a = {first.real + turned.real, first.imaginary + turned.imaginary};
          *b = {first.real - turned.real, first.imaginary - turned.imaginary};
        }
      }
    }
    for (int64_t k = 0; k < half_; ++k) {
      const Complex &a = z[k], &b = z[k ? half_ - k : 0];
      const Complex odd{a.imaginary + b.imaginary, b.real - a.real};
      const Lanes real = a.real + b.real + odd.real * cosines_[k] - odd.imaginary * sines_[k];
      const Lanes imaginary = a.imaginary - b.imaginary + odd.real * sines_[k] + odd.imaginary * cosines_[k];
      power[k].lanes = 0.25f * (real * real + imaginary * imaginary);
    }
    power[half_].lanes = (z->real - z->imaginary) * (z->real - z->imaginary);
  }

 private:
  const int64_t half_;
  std::vector<int64_t> places_;
  std::vector<float> cosines_, sines_;
  std::vector<Complex> values_;
};

struct Tap {
  int64_t frequency;
  float weight;
};

// The few weights of each filter that are not 0.
std::vector<std::vector<Tap>> TapsOf(const Filterbank& bank) {
  std::vector<std::vector<Tap>> taps(bank.bins);
  for (int64_t k = 0; k <= bank.fft_size / 2; ++k) {
    for (int64_t bin = 0; bin < bank.bins; ++bin) {
      const float weight = bank.filters[k * bank.bins + bin];
      if (weight != 0) taps[bin].push_back({k, weight});
    }
  }
  return taps;
}

// Loads the frames that begin at `starts`, and gives them their window. `energy` is from before that.
inline void LoadFrames(const Filterbank& bank, const float* const (&starts)[kLanes], Value* frame,
                       Value& energy) {
  Lanes sum{};
  for (int64_t i = 0; i < bank.frame_size; ++i) {
    const Lanes samples{starts[0][i], starts[1][i], starts[2][i], starts[3][i],
                        starts[4][i], starts[5][i], starts[6][i], starts[7][i]};
    frame[i].lanes = samples;
    sum += samples;
  }
  const Lanes mean = sum / static_cast<float>(bank.frame_size);
  Lanes previous = frame[0].lanes - mean, squares{};
  for (int64_t i = 0; i < bank.frame_size; ++i) {
    const Lanes centred = frame[i].lanes - mean;
    squares += centred * centred;
    frame[i].lanes = (centred - kPreemphasis * previous) * bank.window[i];
    previous = centred;
  }
  energy.lanes = squares;
}

}  // namespace

void Filterbank::Check() const {
  Require(0 < frame_size && frame_size <= fft_size && fft_size >= 2 && shift > 0 &&
              (fft_size & (fft_size - 1)) == 0,
          "Frames of ", frame_size, " samples, every ", shift, ", do not suit an FFT of ", fft_size, ".");
}

void MelEnergies(const Cpu& cpu, const float* samples, int64_t count, const Filterbank& bank,
                 float* mel, float* energies) {
  const int64_t frames = bank.NumFrames(count);
  if (frames == 0) return;
  RealFft fft(bank.fft_size);
  const std::vector<std::vector<Tap>> taps = TapsOf(bank);
  std::vector<Value> frame(bank.fft_size), power(bank.fft_size / 2 + 1);
  Vectorized(cpu, [&] {
    for (int64_t first = 0; first < frames; first += kLanes) {
      const int64_t used = std::min(kLanes, frames - first);
      const float* starts[kLanes];
      for (int64_t i = 0; i < kLanes; ++i) starts[i] = samples + (first + i % used) * bank.shift;
      Value energy;
      LoadFrames(bank, starts, frame.data(), energy);
      fft.Power(frame.data(), power.data());
      for (int64_t i = 0; i < used; ++i) energies[first + i] = energy.lanes[i];
      for (int64_t bin = 0; bin < bank.bins; ++bin) {
        Lanes sum{};
        for (const Tap& tap : taps[bin]) sum += tap.weight * power[tap.frequency].lanes;
        for (int64_t i = 0; i < used; ++i) mel[(first + i) * bank.bins + bin] = sum[i];
      }
    }
  });
}

}  // namespace tfasr
TFASR_END_VECTOR_CODE
