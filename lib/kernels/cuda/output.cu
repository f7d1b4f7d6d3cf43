// Passes over the logits, with a block for each row.

// The logarithm of the row's summed exponentials, in one pass.
__device__ inline float log_total(const Eight* row, Index width) {
  float top = LOWEST, total = 0;
  for (Index place = threadIdx.x; place < width; place += blockDim.x) {
    Values x = widen(row[place]);
    const float before = top;
    EACH(i) top = fmaxf(top, x.at[i]);
    total *= __expf(before - top);
    EACH(i) total += __expf(x.at[i] - top);
  }
  const float highest = across_block(top, Larger());
  return highest + logf(across_block(total * __expf(top - highest), Add()));
}

// Leaves the gradient in `logits`. A row with a negative label has no loss and no gradient.
extern "C" __global__ void __launch_bounds__(1024)
    cross_entropy(Eight* logits, const Index* labels, float* losses, double smoothing, Index width) {
  Eight* row = logits + blockIdx.x * width;
  const Index label = labels[blockIdx.x];
  if (label < 0) {
    for (Index place = threadIdx.x; place < width; place += blockDim.x) row[place] = Eight{};
    if (threadIdx.x == 0) losses[blockIdx.x] = 0;
    return;
  }
  const float total = log_total(row, width), spread = float(smoothing) / (width * 8), rest = 1 - float(smoothing);
  for (Index place = threadIdx.x; place < width; place += blockDim.x) {
    Values x = widen(row[place]);
    const int labelled = label - place * 8;
    EACH(i) {
      if (i == labelled) losses[blockIdx.x] = total - x.at[i];
      x.at[i] = __expf(x.at[i] - total) - spread - (i == labelled ? rest : 0);
    }
    row[place] = narrow(x);
  }
}

// A logit above its column, in bits that order as the logits do, the earlier column first. None is zero.
using Rank = unsigned long long;

// Among this thread's columns, the highest rank below `ceiling`.
__device__ inline Rank best_below(const Eight* row, Index width, Rank ceiling) {
  Rank best = 0;
  for (Index place = threadIdx.x; place < width; place += blockDim.x) {
    Values x = widen(row[place]);
    EACH(i) {
      const unsigned bits = __float_as_uint(x.at[i]);
      const Rank rank = Rank(bits >> 31 ? ~bits : bits | 0x80000000u) << 32 | ~unsigned(place * 8 + i);
      if (rank < ceiling && rank > best) best = rank;
    }
  }
  return best;
}

// The `count` largest log-probabilities, falling, and their columns. Only a round's winner looks at its columns again.
extern "C" __global__ void __launch_bounds__(1024)
    likeliest(const Eight* logits, float* scores, Index* columns, Index count, Index width) {
  const Eight* row = logits + blockIdx.x * width;
  const float total = log_total(row, width);
  Rank mine = best_below(row, width, ~Rank(0));
  for (Index round = 0; round < count; ++round) {
    if (across_block(mine, Larger()) != mine) continue;
    const unsigned ordered = mine >> 32;
    scores[blockIdx.x * count + round] = __uint_as_float(ordered >> 31 ? ordered & 0x7fffffffu : ~ordered) - total;
    columns[blockIdx.x * count + round] = ~unsigned(mine);
    if (round + 1 < count) mine = best_below(row, width, mine);
  }
}
