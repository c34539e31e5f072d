"""What it takes to run a loop in SIMD lanes, and what that gains."""
