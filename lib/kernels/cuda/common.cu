// What the kernels share. Rows are bf16 and a multiple of 8 wide, and arithmetic is f32. Blocks are whole warps.
// Every parameter of a kernel has 8 bytes. Nothing is included, since NVRTC has no headers.

using Index = long long;

constexpr unsigned WARP = 32, ALL_LANES = 0xffffffffu;
// Below every score, yet finite, so that a difference of two is never NaN.
constexpr float LOWEST = -1e30f;

// Eight bf16, which one instruction loads. Widths are counted in these.
struct alignas(16) Eight {
  unsigned pairs[4];
};

struct Values {
  float at[8];
};

#define EACH(i) _Pragma("unroll") for (int i = 0; i < 8; ++i)

__device__ inline Values widen(Eight eight) {
  Values values;
  EACH(i) values.at[i] = __uint_as_float(i % 2 ? eight.pairs[i / 2] & 0xffff0000u : eight.pairs[i / 2] << 16);
  return values;
}

// Rounds to the nearest, ties to even.
__device__ inline Eight narrow(const Values& values) {
  Eight eight = {};
  EACH(i) {
    unsigned bits = __float_as_uint(values.at[i]);
    unsigned rounded = values.at[i] != values.at[i] ? 0x7fc0u : (bits + 0x7fffu + (bits >> 16 & 1)) >> 16;
    eight.pairs[i / 2] |= rounded << i % 2 * 16;
  }
  return eight;
}

struct Add {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Larger {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

// Joins the lanes whose numbers differ only in the bits from `least` up to, but not, `end`. Each gets the result.
template <typename T, typename Join>
__device__ inline T across_lanes(T value, Join join, unsigned least = 1, unsigned end = WARP) {
  for (unsigned bit = least; bit < end; bit *= 2) value = join(value, __shfl_xor_sync(ALL_LANES, value, bit));
  return value;
}

template <typename T, typename Join>
__device__ inline T across_block(T value, Join join) {
  __shared__ T of_warps[WARP];
  value = across_lanes(value, join);
  // The call before may still have readers.
  __syncthreads();
  if (threadIdx.x % WARP == 0) of_warps[threadIdx.x / WARP] = value;
  __syncthreads();
  value = of_warps[0];
  for (unsigned warp = 1; warp < blockDim.x / WARP; ++warp) value = join(value, of_warps[warp]);
  return value;
}

// Each lane holds the eight columns of `place`, which rises by one from lane to lane. The warp transposes them first,
// so that an atomic instruction touches one cache line instead of eight.
__device__ inline void add_to_columns(float* sums, Index place, Index width, const Values& values) {
  unsigned lane = threadIdx.x % WARP;
  EACH(line) {
    float mine = 0;
    EACH(i) {
      float value = __shfl_sync(ALL_LANES, values.at[i], line * 4 + lane / 8);
      if (lane % 8 == unsigned(i)) mine = value;
    }
    Index column = (place - lane) * 8 + line * WARP + lane;
    if (column < width * 8) atomicAdd(sums + column, mine);
  }
}
