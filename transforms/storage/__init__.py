"""Steps that choose where data lies: in local buffers, in rolling buffers, or with padding."""

STEPS: dict[str, tuple[str, ...]] = {
    "local_storage": ("InLocalStorage", "OutLocalStorage", "LocalStorage"),
    "fuse_pipeline": ("FusePipeline", "TilePipeline"),
    "copy_to_layout": ("CopyToLayout",),
    "read_from_copy": ("ReadFromCopy",),
    "pad_array": ("PadArray",),
    "share_memory": ("ShareMemory",),
}
