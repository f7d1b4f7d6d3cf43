// Dropout, residual and layer norm, and a bias's gradient. A thread holds eight columns.

// A hash of (key, element), so the backward pass draws the mask again instead of storing it.
struct Mask {
  unsigned long long key;
  unsigned threshold;
  float scale;

  __device__ Mask(const unsigned long long* drawn, double rate)
      : key(drawn ? *drawn : 0), threshold(unsigned(rate * 4294967296.0)), scale(1 / (1 - float(rate))) {}

  __device__ float factor(Index element) const {
    unsigned hash = unsigned(element) + unsigned(key);
    hash = (hash ^ hash >> 16) * 0x85ebca6bu ^ unsigned(key >> 32);
    hash = (hash ^ hash >> 13) * 0xc2b2ae35u;
    return hash >= threshold ? scale : 0;
  }
};

// A block for each row. Leaves the normalised sum in `branch`, and the row's inverse deviation in `scales`.
extern "C" __global__ void __launch_bounds__(1024)
    add_norm(Eight* branch, const Eight* residual, const Eight* gain, const Eight* bias, Eight* y, float* scales,
             const unsigned long long* key, double rate, double epsilon, Index width) {
  const Index place = threadIdx.x, at = blockIdx.x * width + place;
  const bool inside = place < width;
  const Mask mask(key, rate);
  Values x = {};
  float total = 0, squares = 0;
  if (inside) {
    Values dropped = widen(branch[at]), kept = widen(residual[at]);
    EACH(i) total += x.at[i] = dropped.at[i] * mask.factor(at * 8 + i) + kept.at[i];
  }
  const float mean = across_block(total, Add()) / (width * 8);
  EACH(i) {
    x.at[i] = inside ? x.at[i] - mean : 0;
    squares += x.at[i] * x.at[i];
  }
  const float scale = rsqrtf(across_block(squares, Add()) / (width * 8) + float(epsilon));
  if (!inside) return;
  Values gains = widen(gain[place]), out = widen(bias[place]);
  EACH(i) {
    x.at[i] *= scale;
    out.at[i] += x.at[i] * gains.at[i];
  }
  branch[at] = narrow(x);
  y[at] = narrow(out);
  if (place == 0) scales[blockIdx.x] = scale;
}

// Blocks take the rows in turn. Leaves the residual's gradient in `grad`, and the branch's in `normed`.
extern "C" __global__ void __launch_bounds__(1024)
    add_norm_backward(Eight* grad, Eight* normed, const float* scales, const Eight* gain, float* gain_sums,
                      float* bias_sums, const unsigned long long* key, double rate, Index rows, Index width) {
  const Index place = threadIdx.x;
  const bool inside = place < width;
  const Mask mask(key, rate);
  const Eight gains = inside ? gain[place] : Eight{};
  Values of_gain = {}, of_bias = {};
  for (Index row = blockIdx.x; row < rows; row += gridDim.x) {
    const Index at = row * width + place;
    Values slope = widen(inside ? grad[at] : Eight{}), x = widen(inside ? normed[at] : Eight{});
    float total = 0, product = 0;
    EACH(i) {
      of_gain.at[i] += slope.at[i] * x.at[i];
      of_bias.at[i] += slope.at[i];
      total += slope.at[i] *= widen(gains).at[i];
      product += slope.at[i] * x.at[i];
    }
    const float mean = across_block(total, Add()) / (width * 8), along = across_block(product, Add()) / (width * 8);
    if (inside) {
      EACH(i) {
        slope.at[i] = (slope.at[i] - mean - x.at[i] * along) * scales[row];
        x.at[i] = slope.at[i] * mask.factor(at * 8 + i);
      }
      grad[at] = narrow(slope);
      normed[at] = narrow(x);
    }
  }
  add_to_columns(gain_sums, place, width, of_gain);
  add_to_columns(bias_sums, place, width, of_bias);
}

// A block of one warp for each 256 columns of each `band` rows.
extern "C" __global__ void add_column_sums(const Eight* __restrict__ x, float* sums, Index rows, Index width,
                                           Index band) {
  const unsigned strips = (width + WARP - 1) / WARP;
  const Index place = blockIdx.x % strips * WARP + threadIdx.x, first = blockIdx.x / strips * band;
  const Index end = place >= width ? first : first + band < rows ? first + band : rows;
  Values total = {};
#pragma unroll 8
  for (Index row = first; row < end; ++row) {
    Values values = widen(x[row * width + place]);
    EACH(i) total.at[i] += values.at[i];
  }
  add_to_columns(sums, place, width, total);
}
