"""The parts of the pass `vectorize`."""
