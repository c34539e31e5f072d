def sums(
    X: float64[N, K],
    y: float64[N],
    B: float64[N],
    C: float64[N],
    D: float64[N],
    K: assume(int64, 64),
    N: int64,
):
    total_0: float64[max(N, 0)]
    for k in range(N):  # @1
        D[k] = 2.0 * B[k]  # @2
    for k in range(N):  # @3
        B[k] = 2.0 * y[k]  # @4
    for k_tile0 in map_range(0, N, 8):  # @12
        for k in range(k_tile0, min(k_tile0 + 8, N)):  # @5
            C[k] = 3.0 * B[k]  # @6
    for row0 in map_range(N, schedule="auto"):  # @14
        total_0[row0] = 0.0  # @16
    for column0 in reduce_range(K, into=[total_0], schedule="auto"):  # @17
        for row1 in map_range(N, schedule="auto"):  # @19
            total_0[row1] = total_0[row1] + X[row1, column0]  # @21
    for row2 in map_range(N, schedule="auto"):  # @22
        y[row2] = total_0[row2]  # @24
