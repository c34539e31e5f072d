"""Steps that move work to a GPU, and shape its kernels."""

STEPS: dict[str, tuple[str, ...]] = {
    "docc_kernels": ("CUDATransform", "ROCMTransform", "CUDAOffloadTransform", "ROCMOffloadTransform"),
    "thread_dimensions": (
        "CUDAParallelizeNestedMap",
        "ROCMParallelizeNestedMap",
        "GPULoopReordering",
        "GPUThreadBlockMap",
    ),
    "kernel_storage": ("KernelLocalStorage",),
    "one_block": ("GPUOneBlock",),
    "run_on_host": ("GPURunOnHost",),
    "tiling": ("GPUConditionPropagation", "GPUTiling"),
    "transform_map": ("GPUTransformMap",),
    "transform_program": ("GPUTransformSDFG",),
}
