def printing(A: float64[N], N: int64):
    world: int32
    for i in map_range(N, schedule="parallel"):  # @1
        foreign('printf("%d,", (int)i); a = i;', inputs={'i': i}, outputs={'': world, 'a': A[i]})  # @2
    foreign('static int calls; a = ++calls;', inputs={}, outputs={'a': A[0]})  # @3
    for j in map_range(N):  # @4
        A[j] = 2 * A[j]  # @5
