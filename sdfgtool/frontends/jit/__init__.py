"""`sdfgtool.jit`: finds or makes the build that fits a call. Only making one needs DaCe."""
