// The fused layers' kernels, written once for any vector width. See fused_layer.h for what they compute.
//
// The including file defines Vector and its functions. Nothing here may have external linkage, the standard
// library's templates included: the linker could pick that copy for a processor that cannot run it.
#pragma once

// A tile's accumulators stay in registers only if every loop over them is unrolled.
#define UNROLLED _Pragma("GCC unroll 32") for
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))

namespace fused {
namespace {

constexpr ptrdiff_t Smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

// Applies what follows the convolution to one vector of channels in the first `count` pixels, and stores it.
template <int kPixels>
ALWAYS_INLINE void Finish(const Layer& layer, Vector (&sums)[kPixels], size_t pixel, int count, size_t channel) {
  const ptrdiff_t residual_lanes = Smaller(ptrdiff_t(layer.residual_channels) - ptrdiff_t(channel), kWidth);
  if (residual_lanes > 0) {
    const size_t step = layer.residual_channels;
    const float* residual = layer.residual + pixel * step + channel;
    UNROLLED (int i = 0; i < kPixels; i++) {
      if (i < count) sums[i] += LoadFirst(residual + i * step, residual_lanes);
    }
  }
  if (layer.slopes) {
    const Vector slopes = Load(layer.slopes + channel);
    UNROLLED (int i = 0; i < kPixels; i++) sums[i] = Prelu(sums[i], slopes);
  }
  const Vector min = Splat(layer.min), max = Splat(layer.max);
  UNROLLED (int i = 0; i < kPixels; i++) sums[i] = Clamp(sums[i], min, max);

  const size_t step = layer.output_channels, lanes = step - channel;
  float* output = layer.output + pixel * step + channel;
  if (lanes >= kWidth) {
    UNROLLED (int i = 0; i < kPixels; i++) {
      if (i < count) Store(output + i * step, sums[i]);
    }
  } else {
    UNROLLED (int i = 0; i < kPixels; i++) {
      if (i < count) StoreFirst(output + i * step, sums[i], lanes);
    }
  }
}

// Where an output pixel's window starts in the input, and which image of the batch that is.
struct Window {
  const float* start;
  size_t image;
};

constexpr int kTallestTile = 8;

// Lists the windows of a block of pixels. The last one is repeated, to fill a tile.
void FindWindows(const Layer& layer, Range pixels, Window (&windows)[kBlockPixels + kTallestTile]) {
  const size_t count = pixels.end - pixels.begin, step = size_t(layer.stride_width) * layer.input_channels;
  const uint32_t row = uint32_t(pixels.begin) / layer.output_width;
  size_t x = pixels.begin - row * layer.output_width, y = row % layer.output_height, image = row / layer.output_height;
  size_t i = 0;
  for (; i < count; x = 0) {
    const size_t input_row = image * layer.input_height + y * layer.stride_height;
    const float* start = layer.input + input_row * layer.input_width * layer.input_channels + x * step;
    for (const size_t end = Smaller(count, i + layer.output_width - x); i < end; i++, start += step) {
      windows[i] = {start, image};
    }
    if (++y == layer.output_height) y = 0, image++;
  }
  for (; i < count + kTallestTile; i++) windows[i] = windows[count - 1];
}

ALWAYS_INLINE size_t RunOffset(const Layer& layer, size_t row, size_t run) {
  return (row * layer.dilation_height * layer.input_width + run * layer.dilation_width) * layer.input_channels;
}

// How BroadcastTile() begins, continues and ends the sums of one vector of channels. fused_vnni.cc has others.
struct Floats {
  using Sum = Vector;
  static Sum Begin(const Layer& layer, const Window&, size_t channel) { return Load(layer.bias + channel); }
  static Sum Add(Vector value, Vector weights, Sum sum) { return MultiplyAdd(value, weights, sum); }

  template <int kPixels>
  static ALWAYS_INLINE void End(const Layer& layer, const Window*, Sum (&sums)[kPixels], size_t pixel, int count,
                                size_t channel) {
    Finish(layer, sums, pixel, count, channel);
  }
};

template <typename Arithmetic, int kPixels, int kVectors>
NEVER_INLINE void BroadcastTile(const Layer& layer, const Window* windows, size_t pixel, int count, size_t channel) {
  const size_t window_size = layer.kernel_height * layer.runs * layer.run_length;
  const float* weights = layer.weights + channel * window_size;
  // Large models' weights come from memory. While this panel is in the cache, its tiles each fetch part of the next.
  const float* ahead = weights + (kVectors + pixel / kPixels % kVectors) * window_size * kWidth;
  typename Arithmetic::Sum sums[kVectors][kPixels];
  UNROLLED (int v = 0; v < kVectors; v++) {
    UNROLLED (int i = 0; i < kPixels; i++) sums[v][i] = Arithmetic::Begin(layer, windows[i], channel + v * kWidth);
  }
  size_t row = 0, run = 0;
  do {
    size_t k = RunOffset(layer, row, run);
    const size_t end = k + layer.run_length;
    do {
      Vector factors[kVectors];
      UNROLLED (int v = 0; v < kVectors; v++) factors[v] = Load(weights + v * kWidth);
      UNROLLED (int i = 0; i < kPixels; i++) {
        const Vector value = Splat(windows[i].start[k]);
        UNROLLED (int v = 0; v < kVectors; v++) sums[v][i] = Arithmetic::Add(value, factors[v], sums[v][i]);
      }
      weights += kVectors * kWidth;
      if (kVectors > 2 && kPixels > 1) {
        __builtin_prefetch(ahead, /*rw=*/0, /*locality=*/2);
        ahead += kWidth;
      }
    } while (++k != end);
    if (++run == layer.runs) run = 0, row++;
  } while (row != layer.kernel_height);
  UNROLLED (int v = 0; v < kVectors; v++) Arithmetic::End(layer, windows, sums[v], pixel, count, channel + v * kWidth);
}

template <typename Arithmetic, int kVectors>
void BroadcastPanel(const Layer& layer, const Window* windows, Range pixels, size_t channel) {
  constexpr int kPixels = Smaller(kAccumulators / kVectors, kTallestTile);
  for (size_t pixel = pixels.begin; pixel < pixels.end; pixel += kPixels, windows += kPixels) {
    const int count = Smaller(pixels.end - pixel, kPixels);
    if (count > kPixels / 2) {
      BroadcastTile<Arithmetic, kPixels, kVectors>(layer, windows, pixel, count, channel);
    } else if (count > 1) {
      BroadcastTile<Arithmetic, kPixels / 2, kVectors>(layer, windows, pixel, count, channel);
    } else {
      BroadcastTile<Arithmetic, 1, kVectors>(layer, windows, pixel, count, channel);
    }
  }
}

template <typename Arithmetic>
void Broadcast(const Layer& layer, Range pixels, Range channels) {
  Window windows[kBlockPixels + kTallestTile];
  FindWindows(layer, pixels, windows);
  for (size_t channel = channels.begin; channel < channels.end; channel += layer.panel_channels) {
    switch ((Smaller(channels.end - channel, layer.panel_channels) + kWidth - 1) / kWidth) {
      case 1: BroadcastPanel<Arithmetic, 1>(layer, windows, pixels, channel); break;
      case 2: BroadcastPanel<Arithmetic, 2>(layer, windows, pixels, channel); break;
      case 3: BroadcastPanel<Arithmetic, 3>(layer, windows, pixels, channel); break;
      default: BroadcastPanel<Arithmetic, kMostVectors>(layer, windows, pixels, channel);
    }
  }
}

// The first lanes of the result are the totals of each of `sums`.
ALWAYS_INLINE Vector Totals(const Vector (&sums)[4]) {
  const __m128 low = _mm_hadd_ps(Quarter(sums[0]), Quarter(sums[1]));
  const __m128 totals = _mm_hadd_ps(low, _mm_hadd_ps(Quarter(sums[2]), Quarter(sums[3])));
  return Vector{totals[0], totals[1], totals[2], totals[3]};
}

ALWAYS_INLINE Vector Totals(const Vector (&sums)[1]) {
  const __m128 four = Quarter(sums[0]), two = four + _mm_movehl_ps(four, four);
  return Vector{two[0] + two[1]};
}

// Finish() stores a whole vector where one fits. The lanes beyond this panel are overwritten by the next panels.
template <int kPixels, int kChannels>
NEVER_INLINE void DotTile(const Layer& layer, const Window* windows, size_t pixel, int count, size_t channel) {
  const size_t length = layer.run_length, whole = length / kWidth * kWidth, rest = length - whole;
  const float* weights = layer.weights + channel * layer.kernel_height * layer.runs * (whole + (rest ? kWidth : 0));
  Vector sums[kPixels][kChannels] = {};
  const auto accumulate = [&](auto load) __attribute__((always_inline)) {
    Vector values[kPixels];
    UNROLLED (int i = 0; i < kPixels; i++) values[i] = load(windows[i].start);
    UNROLLED (int c = 0; c < kChannels; c++, weights += kWidth) {
      const Vector factors = Load(weights);
      UNROLLED (int i = 0; i < kPixels; i++) sums[i][c] = MultiplyAdd(values[i], factors, sums[i][c]);
    }
  };
  for (size_t row = 0; row < layer.kernel_height; row++) {
    for (size_t run = 0; run < layer.runs; run++) {
      size_t k = RunOffset(layer, row, run);
      for (const size_t end = k + whole; k != end; k += kWidth) {
        accumulate([k](const float* window) { return Load(window + k); });
      }
      if (rest) accumulate([k, rest](const float* window) { return LoadFirst(window + k, rest); });
    }
  }
  Vector totals[kPixels];
  UNROLLED (int i = 0; i < kPixels; i++) totals[i] = Totals(sums[i]) + Load(layer.bias + channel);
  Finish(layer, totals, pixel, count, channel);
}

template <int kPixels, int kChannels>
void DotPanels(const Layer& layer, const Window* windows, Range pixels, Range channels) {
  for (size_t pixel = pixels.begin; pixel < pixels.end; pixel += kPixels, windows += kPixels) {
    for (size_t channel = channels.begin; channel < channels.end; channel += kChannels) {
      DotTile<kPixels, kChannels>(layer, windows, pixel, Smaller(pixels.end - pixel, kPixels), channel);
    }
  }
}

void Dot(const Layer& layer, Range pixels, Range channels) {
  Window windows[kBlockPixels + kTallestTile];
  FindWindows(layer, pixels, windows);
  if (layer.panel_channels == 1) {
    DotPanels<Smaller(kAccumulators / 2, kTallestTile), 1>(layer, windows, pixels, channels);
  } else {
    DotPanels<kAccumulators / 4, 4>(layer, windows, pixels, channels);
  }
}

// Computes neighbouring pixels of a row, so that each input vector is loaded once for all windows that hold it.
// A window is summed column by column, as XNNPACK does: some models turn any other rounding into a visible change.
template <int kPixels, int kTaps, int kStride, bool kAtEdge>
NEVER_INLINE void DepthwiseTile(const Layer& layer, const float* const (&rows)[kTaps], size_t pixel, size_t x) {
  constexpr int kColumns = (kPixels - 1) * kStride + kTaps;
  constexpr bool kWeightsFitRegisters = kTaps * kTaps <= kAccumulators - kPixels;
  const ptrdiff_t channels = layer.output_channels, left = ptrdiff_t(x * kStride) - layer.padding_left;
  const int count = kAtEdge ? Smaller(layer.output_width - x, kPixels) : kPixels;
  const int first_column = left < 0 ? -left : 0, end_column = Smaller(layer.input_width - left, kColumns);
  const float* weights = layer.weights;
  for (ptrdiff_t next = 0; next < channels; next += kWidth, weights += kTaps * kTaps * kWidth) {
    const ptrdiff_t channel = Smaller(next, channels - kWidth);  // the last vector overlaps the one before
    Vector sums[kPixels];
    UNROLLED (int i = 0; i < kPixels; i++) sums[i] = Load(layer.bias + channel);
    ptrdiff_t offset = left * channels + channel;
    UNROLLED (int j = 0; j < kColumns; j++, offset += channels) {
      asm("" : "+r"(offset));  // or the compiler keeps an offset for each column, on the stack
      if (!kWeightsFitRegisters) asm volatile("" : "+r"(weights));  // or it copies the weights to the stack
      if (kAtEdge && (j < first_column || j >= end_column)) continue;
      UNROLLED (int y = 0; y < kTaps; y++) {
        Vector value = Load(rows[y] + offset);
        asm("" : "+v"(value));  // or it is loaded again for each tap
        UNROLLED (int i = 0; i < kPixels; i++) {
          const int tap = j - i * kStride;
          if (tap >= 0 && tap < kTaps)
            sums[i] = MultiplyAdd(value, Load(weights + (y * kTaps + tap) * kWidth), sums[i]);
        }
      }
    }
    Finish(layer, sums, pixel, count, channel);
  }
}

template <int kTaps, int kStride>
void DepthwiseRow(const Layer& layer, size_t row) {
  constexpr int kPixels = 8;
  const size_t image = row / layer.output_height, top = row % layer.output_height * layer.stride_height;
  const size_t length = size_t(layer.input_width) * layer.input_channels;
  const float* rows[kTaps];
  for (int y = 0; y < kTaps; y++) {
    const size_t input_y = top + y - layer.padding_top;  // wraps around above the image
    rows[y] =
        input_y < layer.input_height ? layer.input + (image * layer.input_height + input_y) * length : layer.zeros;
  }
  for (size_t x = 0; x < layer.output_width; x += kPixels) {
    const size_t right = (x + kPixels - 1) * kStride + kTaps, count = layer.output_width - x;
    const size_t pixel = row * layer.output_width + x;
    if (count <= kPixels / 2) {
      DepthwiseTile<kPixels / 2, kTaps, kStride, true>(layer, rows, pixel, x);
    } else if (count < kPixels || x * kStride < layer.padding_left || right > layer.padding_left + layer.input_width) {
      DepthwiseTile<kPixels, kTaps, kStride, true>(layer, rows, pixel, x);
    } else {
      DepthwiseTile<kPixels, kTaps, kStride, false>(layer, rows, pixel, x);
    }
  }
}

void Depthwise(const Layer& layer, size_t row) {
  if (layer.kernel_width == 3) {
    layer.stride_width == 1 ? DepthwiseRow<3, 1>(layer, row) : DepthwiseRow<3, 2>(layer, row);
  } else {
    layer.stride_width == 1 ? DepthwiseRow<5, 1>(layer, row) : DepthwiseRow<5, 2>(layer, row);
  }
}

void Multiply(float* values, const float* factors, size_t count) {
  size_t i = 0;
  for (; i + kWidth <= count; i += kWidth) Store(values + i, Load(values + i) * Load(factors + i));
  for (; i < count; i++) values[i] *= factors[i];
}

}  // namespace
}  // namespace fused
