// AdamW, which also rounds the weights to bf16 and clears the gradients while it has them.

struct alignas(16) Four {
  float at[4];
};

// `length` counts fours. The gradients are divided by `scale`. If `skip` is 1, they are only cleared.
extern "C" __global__ void adamw(Four* weights, Four* gradients, Four* first, Four* second, unsigned long long* working,
                                 const float* rate, const float* step, const float* scale, const float* skip,
                                 double beta1, double beta2, double epsilon, double weight_decay, Index length) {
  const float stride = *rate / (1 - powf(float(beta1), *step)), unbias = rsqrtf(1 - powf(float(beta2), *step));
  const float kept = 1 - *rate * float(weight_decay), share = 1 / *scale, fresh1 = 1 - beta1, fresh2 = 1 - beta2;
  const bool skipped = *skip == 1;
  for (Index at = Index(blockIdx.x) * blockDim.x + threadIdx.x; at < length; at += Index(gridDim.x) * blockDim.x) {
    Four weight = weights[at], gradient = gradients[at], mean = first[at], square = second[at];
    gradients[at] = Four{};
    if (skipped) continue;
    Values updated = {};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float slope = gradient.at[i] * share;
      mean.at[i] += fresh1 * (slope - mean.at[i]);
      square.at[i] += fresh2 * (slope * slope - square.at[i]);
      weight.at[i] = weight.at[i] * kept - stride * mean.at[i] / (sqrtf(square.at[i]) * unbias + float(epsilon));
      updated.at[i] = weight.at[i];
    }
    const Eight rounded = narrow(updated);
    weights[at] = weight;
    first[at] = mean;
    second[at] = square;
    working[at] = (unsigned long long)rounded.pairs[1] << 32 | rounded.pairs[0];
  }
}
