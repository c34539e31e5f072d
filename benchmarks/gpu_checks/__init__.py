"""The cases and the jobs of benchmarks/gpu_check.py."""
