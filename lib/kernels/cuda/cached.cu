// Attention of one new token over its cached keys and values, read where they lie.

// A warp for each head of each row. Its lanes form teams as wide as a head, and each team takes every so many slots,
// with a softmax that is rescaled as it goes. `lengths` may be null.
extern "C" __global__ void attend_cached(const Eight* __restrict__ q, const Eight* __restrict__ keys_values,
                                         const Index* __restrict__ slots, const Index* lengths, Eight* out, Index rows,
                                         Index span, Index stride, Index heads, Index head_width) {
  const unsigned task = blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP, lane = threadIdx.x % WARP;
  if (task >= rows * heads) return;
  unsigned team = 1;
  while (team < head_width) team *= 2;
  const Index row = task / unsigned(heads), width = heads * head_width;
  const Index place = task % unsigned(heads) * head_width + lane % team;
  const Index length = lengths ? lengths[row] : span;
  const bool inside = lane % team < head_width;
  const Values query = widen(inside ? q[row * width + place] : Eight{});
  const float scale = rsqrtf(float(head_width * 8));

  Values mixed = {};
  float top = LOWEST, total = 0;
  for (Index first = 0; first < length; first += WARP / team) {
    const Index at = first + lane / team;
    Values key = {}, value = {};
    if (at < length && inside) {
      const Eight* slot = keys_values + slots[row * stride + at] * 2 * width + place;
      key = widen(slot[0]);
      value = widen(slot[width]);
    }
    float score = 0;
    EACH(i) score += query.at[i] * key.at[i];
    score = across_lanes(score, Add(), 1, team) * scale;
    if (at < length) {
      const float higher = fmaxf(top, score), fade = __expf(top - higher), weight = __expf(score - higher);
      top = higher;
      total = total * fade + weight;
      EACH(i) mixed.at[i] = mixed.at[i] * fade + weight * value.at[i];
    }
  }

  const float fade = __expf(top - across_lanes(top, Larger(), team));
  const float share = fade / across_lanes(total * fade, Add(), team);
  EACH(i) mixed.at[i] = across_lanes(mixed.at[i] * share, Add(), team);
  if (lane < team && inside) out[row * width + place] = narrow(mixed);
}
