// The warp shuffles for half floats that torch-scatter 2.1.2 calls, and HIP's headers do not have.
#pragma once

#include <c10/util/Half.h>
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

// at::Half converts to both float and __half, so a call with one is ambiguous without these.
__device__ inline at::Half __shfl_up(at::Half value, unsigned distance) {
  return __shfl_up(static_cast<float>(value), distance);
}
__device__ inline at::Half __shfl_down(at::Half value, unsigned distance) {
  return __shfl_down(static_cast<float>(value), distance);
}

// HIP refuses a 32-bit mask. Only two wrappers for CUDA pass one, and nothing calls them, so these need no body.
__device__ __half __shfl_up_sync(unsigned mask, __half value, unsigned distance);
__device__ __half __shfl_down_sync(unsigned mask, __half value, unsigned distance);
