def multiply(A: float64[N, K], B: float64[K, M], C: float64[N, M]):
    C[:, :] = einsum("ik,kj->ij", A, B)
