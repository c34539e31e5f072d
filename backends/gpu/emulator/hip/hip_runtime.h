// HIP's names for the emulator.
#pragma once
#define SDFG_API(name) hip##name
#define SDFG_WARP_SIZE 64
#include "../launches.hpp"

#define HIP_VERSION_MAJOR 6
constexpr hipError_t hipErrorOutOfMemory = sdfg::emulator::no_memory;
using hipPointerAttribute_t = sdfg::emulator::PointerAttributes;

template <class... Parameters>
static void hipLaunchKernelGGL(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t, void* stream, Parameters... arguments) {
  sdfg::emulator::enqueue_on(stream);
  sdfg::emulator::Launch{kernel, grid, block, arguments...};
}

#define __HIPCC__ 1
