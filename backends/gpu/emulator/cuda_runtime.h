// CUDA's names for the emulator.
#pragma once
#define SDFG_API(name) cuda##name
#define SDFG_WARP_SIZE 32
#include "launches.hpp"

constexpr cudaError_t cudaErrorMemoryAllocation = sdfg::emulator::no_memory;
using cudaPointerAttributes = sdfg::emulator::PointerAttributes;

template <class... Parameters>
static cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** places, size_t, void* stream) {
  int at = 0;
  sdfg::emulator::enqueue_on(stream);
  return sdfg::emulator::Launch{kernel, grid, block, *static_cast<Parameters*>(places[at++])...}.status;
}

#define __CUDACC__ 1
