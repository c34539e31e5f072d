"""Steps that choose where data lies: in local buffers, in rolling buffers, or with padding."""

STEPS: dict[str, tuple[str, ...]] = {
    "local_storage": ("InLocalStorage", "OutLocalStorage", "LocalStorage"),
    "fuse_pipeline": ("FusePipeline", "TilePipeline"),
    "pad_array": ("PadArray",),
    "share_memory": ("ShareMemory",),
}
