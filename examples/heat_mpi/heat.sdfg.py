def heat(u: float64[N + 2, M], mean: float64[1], rounds: int64):
    """Each rank has N rows of a cylinder, between two rows of halo. The first and the last column stay as they are."""
    rank: int32
    ranks: int32
    requests: int64[4]
    v: float64[N + 2, M]
    mpi.rank(rank)
    mpi.size(ranks)
    above = (rank - 1) % ranks
    below = (rank + 1) % ranks
    v[:, :] = copy(u)
    for t in range(rounds):
        mpi.recv(u[0, :], source=above, tag=0, request=requests[0])
        mpi.recv(u[N + 1, :], source=below, tag=1, request=requests[1])
        mpi.send(u[N, :], dest=below, tag=0, request=requests[2])
        mpi.send(u[1, :], dest=above, tag=1, request=requests[3])
        mpi.wait(requests)
        for i in range(1, N + 1):
            for j in range(1, M - 1):
                v[i, j] = 0.2 * (u[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        mpi.recv(v[0, :], source=above, tag=0, request=requests[0])
        mpi.recv(v[N + 1, :], source=below, tag=1, request=requests[1])
        mpi.send(v[N, :], dest=below, tag=0, request=requests[2])
        mpi.send(v[1, :], dest=above, tag=1, request=requests[3])
        mpi.wait(requests)
        for k in range(1, N + 1):
            for j in range(1, M - 1):
                u[k, j] = 0.2 * (v[k, j] + v[k - 1, j] + v[k + 1, j] + v[k, j - 1] + v[k, j + 1])
    mean[0] = reduce("add", u[1:N + 1, :], initial=0.0)
    mpi.allreduce(mean, mean, op="sum")
    mean[0] = mean[0] / (ranks * N * M)
