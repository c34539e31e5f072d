"""Steps between loops and library nodes."""

STEPS: dict[str, tuple[str, ...]] = {
    "accumulation": ("EinsumLift", "EinsumExtend", "EinsumExpand"),
    "to_blas": ("Einsum2Dot", "Einsum2Gemm", "LoopsToBLAS"),
    "pack_product": ("PackProducts",),
    "batches": ("LoopOverBatch",),
    "align_product": ("AlignProduct",),
    "fold_zeroing": ("FoldZeroing",),
    "fuse_epilogue": ("FuseEpilogue",),
    "expand_library_node": ("ExpandLibraryNode",),
}
