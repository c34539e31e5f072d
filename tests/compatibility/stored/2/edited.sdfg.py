def sums(X: float64[N, K], y: float64[N], B: float64[N], C: float64[N], D: float64[N], K: int64, N: int64):
    total: float64
    for k in range(N):
        D[k] = 2.0 * B[k]
    for k in range(N):
        B[k] = 2.0 * y[k]
    for k in range(N):
        C[k] = 3.0 * B[k]
    for row in range(N):
        total = 0.0
        for column in range(K):
            total = total + X[row, column]
        y[row] = total
