"""Programs that are hard to say in DaCe's terms, for our reader to read back and for DaCe to run."""

import numpy as np

from sdfgtool.ir.algebra import evaluate
from sdfgtool.ir.expr import ONE, Ref
from support import parse

PROGRAMS = {
    "integers": """
        def f(I: int32[N], U: uint32[N], R: int64[N, 20], u: uint32, small: int8):
            for i in map_range(N):
                a = I[i] - 5
                R[i, 0] = a // 2
                R[i, 1] = a % -3
                R[i, 2] = tdiv(a, 2) + 10 * trem(a, 3)
                R[i, 3] = (a / 2) * 4
                R[i, 4] = a ** 3 + a ** 0
                R[i, 5] = 2 ** a + (-1) ** a
                R[i, 6] = (U[i] - uint32(9)) // u
                R[i, 7] = min(a, U[i]) + max(small, a)
                R[i, 8] = int8(a * 100) + uint8(a) + abs(small)
                R[i, 9] = (a << 3) ^ (~a & 5) | (int64(1) << 40) >> i
                R[i, 10] = a if a > 0 else U[i]
                R[i, 11] = (a and i) + (not a) + bool(a * 0.25)
                R[i, 12] = int64(a) // N + i % int64(3)
                R[i, 13] = int32(-2147483648) + (a > 0) - -3
            k = small // 3
            for j in range(k, 2):
                R[0, 14] += j
    """,
    "floats": """
        def f(X: float64[N], S: float32[N], R: float64[N, 14], Z: complex128[N], W: complex64[N]):
            for i in map_range(N):
                x = X[i] - 0.5
                R[i, 0] = x // 0.1 + 1.0 // (0.1 + 0 * x)
                R[i, 1] = x % -0.3
                R[i, 2] = (S[i] + float32(16777216.0)) - float32(16777216.0)
                R[i, 3] = max(sqrt(x), 0.0)
                R[i, 4] = min(0.25, sqrt(x))
                R[i, 5] = fmax(sqrt(x), float64("-inf")) + isnan(sqrt(x))
                R[i, 6] = x ** -2 + X[i] ** 0.3 + x ** 2
                R[i, 7] = round(x * 5) + floor(x / 0.3) + ceil(x) + trunc(x * 9) + rint(x * 5) + sqrt(i)
                R[i, 8] = erf(x) + atan2(x, 2) + log1p(X[i]) + copysign(2, x) + abs(x) + fmod(x, 0.2)
                R[i, 9] = float64("nan") if x < 0 else float64("inf")
                R[i, 10] = abs(Z[i]) + real(W[i]) - imag(Z[i] * W[i])
                R[i, 11] = Z[i] * 2
                W[i] = conj(Z[i]) * W[i] / S[i] + complex(x, 1) - 1
                Z[i] = exp(Z[i]) + Z[i] ** 2 if Z[i] != 0 else x
    """,
    "subscripts": """
        def f(A: float64[N], B: float64[N, 8], P: int32[N], u: uint32, d: int32):
            for i in map_range(N):
                B[i, 0] = A[(i - 1) % N]
                B[i, 1] = A[(i - 3) // 2 + 2]
                B[i, 2] = A[P[P[i] % N] % N]
                B[i, 3] = A[i - 1] if i > 0 else A[N - 1]
                B[i, 4] = A[i >> 1] + A[((u - 9) >> 3) + 1]
                B[i, 5] = A[i // (d - 3)] if d != 3 else A[tdiv(i - 1, 2)]
                B[i, 6] = A[(i * 1103515245) % 5]
            for k in range(N):
                A[P[k] % N] += k
                if k > 0 and A[P[k - 1] % N] > 2:
                    break
            n = 0
            while A[P[n] % N] > 0 and n < N - 1:
                n += 1
            A[n] = -1
    """,
    "guarded_in_place": """
        def f(A: float64[N], B: float64[N]):
            for i in range(N):
                if i > 0:
                    A[i] += A[i - 1]
            for i in range(N):
                B[i] = A[i - 1] if i > 0 else (i == N - 1 or A[i + 1] > 0.5)
                A[i] = 2 * B[i]
    """,
    "sized_after_a_return": """
        def f(A: float64[N]):
            n: int64
            with call():
                T: float64[n]
                for i in range(N):
                    if A[i] > 100:
                        return
                n = N + 1
                T[:] = 2
                A[:] = A[:] + T[1:n]
            A[0] = 1
    """,
    "order": """
        def f(A: float64[N], B: float64[N], C: float64[N], M: float64[N, N], s: float64[2]):
            B[:] = copy(A)
            A[:] = 0
            C[:] = A + B
            A[:] = copy(C)
            C[:] = einsum("ik,k->i", M, B)
            B[:] = einsum("ik,k->i", M, A)
            s[0] = M[0, 0]
            M[0, :] = copy(C)
            s[1] = reduce("add", M, initial=0)
            M[:, :] = 2
            M[1:N, 0] = copy(B[0 : N - 1])
            A[1:N] = copy(A[0 : N - 1])
            for i in map_range(N):
                t = M[i, 0]
                for j in map_range(N):
                    M[i, j] += j
                C[i] += t + M[i, 1]
                for j in map_range(N):
                    M[i, j] *= C[i]
    """,
    "aliases": """
        def f(A: float64[N], B: float64[N], j: int64):
            for i in range(N):
                A[i] = B[i] + 1
                B[i] = A[j] * 2
                A[j] = A[i] + B[i]
                if B[i] > 3:
                    A[i] = 0
                B[i] += A[i]
    """,
    "ranges": """
        def f(A: float64[N], B: float64[N, N], S: int32):
            for i in map_range(N - 1, -1, -2):
                A[i] += i
            for i in range(N - 1, 0, -S):
                A[i - 1] += A[i]
            for i in map_range(N - 1, 0, -S):
                A[i] *= 2
            for i in map_range(1, N, S, schedule="parallel"):
                for j in map_range(i, min(i + 3, N), schedule="vector", unroll=True):
                    B[i, j] = i - j
            for i in map_range(5, 2):
                A[i + N] = 0
            for i in map_range(1, N, schedule="parallel"):
                A[i] += A[i - 1]
            B[0, :] = copy(A[N - 1 : -1 : -1])
            B[1, 0:6:2] = copy(A[0:3])
            B[2, 9:N] = copy(A[9:N])
    """,
    "reductions": """
        def f(A: float64[N, N], P: int32[N], H: int64[N + 1], R: float64[6], K: int32[2]):
            total = 1.0
            top = 0.0
            count = 0
            for i in reduce_range(N, into=[total, top, count, H, R, K], schedule="parallel"):
                total = total - A[i, 0] + A[i, 1]
                top = max(top, A[i, 2])
                H[P[i] % N] += 1
                H[i + 1] += 2
                K[0] |= P[i]
                R[3] = fmin(R[3], A[i, 3] - 1)
                if A[i, 0] > 0.5:
                    count += 1
                    R[2] *= A[i, 1]
            for i in range(count):
                R[4] += 1
            R[0] = total
            R[1] = top
            for i in reduce_range(N, into=[R], schedule="parallel"):
                row = 0.0
                for j in range(i):
                    row = row * 0.5 + A[i, j]
                R[5] += row
    """,
    "jumps": """
        def f(A: float64[N], B: float64[N], limit: float64, n: int32):
            for i in range(N):
                with call():
                    for j in range(N):
                        if A[j] > A[i]:
                            return
                        B[i] += 1
                    if i == 3:
                        continue
                    B[i] += 10
                B[i] += 100
            for i in map_range(N):
                if A[i] < 0.3:
                    continue
                B[i] += 1000
            while True:
                n -= 1
                limit *= 2
                if n % 2:
                    continue
                elif n < 0:
                    break
                A[0] += limit
            if A[1] >= 0:
                return
            A[2] = 7
    """,
    "lifetimes": """
        def f(A: float64[N], B: float64[N]):
            carried: float64[2]
            for i in range(N):
                carried[1] = A[i] if i == 0 else carried[0]
                carried[0] = carried[1] + 1
                B[i] = carried[0]
            for i in range(1, N):
                m = i + 1
                T: float64[m]
                for j in range(m):
                    T[j] = A[j] * i
                for j in range(m):
                    B[i] += T[m - 1 - j]
            for i in map_range(N, schedule="parallel"):
                row: array(float64[4], storage="stack")
                row[:] = copy(A[0:4])
                this = row[1]
                row[:] = row * i + this
                this = reduce("max", row, initial=float64("-inf"))
                B[i] += this
            this = 2.0
            for i in map_range(N):
                A[i] *= this
    """,
    "views": """
        def f(A: float64[N, 6], F: array(float64[4, N], strides=[1, 4]), B: float64[N * 6], P: int32[N]):
            for i in map_range(N):
                B[i] = A.view(1, [N, 2], [5, 2])[i, 1] + F.view(0, [4 * N], [1])[P[i] % 4]
            for i in map_range(N):
                A.view(0, [2, 3 * N], [3 * N, 1])[1, i] += B.view(2, [N, 2], [2, 1])[i, 1]
            F[:, :] = einsum("ki,jk->ij", B.view(3, [3, 4], [4, 1])[:, :], A.view(2, [N, 3], [4, 1])[:, :])
            A[:, 0:4] = transpose(F)
            T: float64[6, N]
            T[:, :] = copy(A)
            A[0:2, :] = copy(T.view(1, [3, 4], [4, 1])[:, :])
            B[:] = copy(A)
            B[0 : 4 * N] = copy(F)
            A[0, 0:4] = reduce("add", F[:, 0:N:2], axes=[1])
    """,
    "products": """
        def f(A: float64[N, 4], B: float64[4, 3], C: float64[N, 3], T: float64[2, N, 4], U: float64[2, 4, 3],
              V: float64[2, N, 3], W: float64[3, 2, N], x: float64[4], y: float64[N], s: float64[4], alpha: float64):
            C[:, :] = einsum("ik,kj->ij", A, B, alpha=2.0, beta=0.5)
            C[:, :] = einsum("kj,ik->ij", B, T[1, :, :], beta=1)
            B[:, :] = einsum("ki,kj->ij", A, C, alpha=alpha, beta=alpha)
            y[:] = einsum("ik,k->i", A, x, alpha=-1, beta=2)
            x[:] = einsum("k,ki->i", C[:, 1], A)
            s[0] = einsum("i,i->", x, B[:, 2])
            s[1] = einsum("i,i->", y, y, beta=1)
            V[:, :, :] = einsum("bik,bkj->bij", T, U)
            W[:, :, :] = transpose(V, axes=[2, 0, 1])
            V[:, :, :] = einsum("bik,kj->bij", T, B)
            s[2:4] = einsum("ijk,kj->i", V[:, 0:4, :], W[:, 0, 0:4])
            y[:] = einsum("ik,kj,j->i", A, B, C[0, :])
            A[:, :] = einsum("i,j->ij", y, x)
            C[:, 0] = reduce("min", V[1, :, :], axes=[1], initial=alpha)
    """,
    "solvers": """
        def f(A: float64[N, N], B: float64[N, 2], L: float64[N, N], X: float64[N, 2], I: float64[N, N]):
            S: float64[N, N]
            S[:, :] = einsum("ik,jk->ij", A, A)
            for i in map_range(N):
                S[i, i] += N
            L[:, :] = cholesky(S)
            X[:, :] = solve(S, B)
            I[:, :] = inverse(S)
            A[0:3, 0:3] = cholesky(S[0:3, 0:3], lower=False)
    """,
    "names": """
        def f(total: int32[N], A: float64[N], Q: float64[3, 2], terms: int32, alpha: float64):
            for new in range(terms):
                A[new] += 1
            half = tdiv(total[0] - 9, 2) * 2
            for exp in range(half, int32(alpha / 0.3 * 0.6)):
                A[0] += exp
            while Q[0, 0] < 3 and total[1] < 20:
                Q[:, :] = copy(A[5:-1:-1])
                A[:] = A + 1
            flag = not sqrt(-alpha) < 1
            for i in range(N if flag else 0):
                A[i] *= 2
    """,
    "queues": """
        def f(A: float64[N], kept: float64[N], G: float64[2, 2], n: int64[3]):
            Q: array(float64[1], storage="stream")
            for i in map_range(N):
                if A[i] > 0.5:
                    push(Q[0], A[i])
            pop(Q[0], kept[:], n[0])
            push(Q[0], A[0:5])
            pop(Q[0], G[:, :], n[1])
            pop(Q[0], G[0, :], n[2])
    """,
    "stored": """
        def f(A: float64[N], B: float64[...]):
            weights: array(float64[2, 2], values=[1, 2.5, -3, 4])
            seen: array(float64[N], persistent=True)
            for i in map_range(N):
                seen[i] += A[i] * weights[1, i % 2]
                for j in range(2):
                    B[i] = B[i] * 0.5 + seen[i] * weights[0, j]
    """,
    "extrema_of_nan": """
        def f(A: float64[N], R: float64[N, 10], F: float32[N, 2], hi: float64[8], lo: float32[2]):
            X: float64[N]
            for i in map_range(N):
                X[i] = float64("nan") if i % 3 == 0 else A[i]
                R[i, 0] = max(X[i], A[0])
                R[i, 1] = max(A[0], X[i])
                R[i, 2] = min(X[i], 0.5)
                R[i, 3] = min(0.5, X[i])
                R[i, 4] = fmax(X[i], A[0]) + fmax(A[0], X[i])
                R[i, 5] = fmin(X[i], 0.5) + fmin(0.5, X[i])
                R[i, 6] = min(max(X[i], 0.25), max(i, X[i]))
                F[i, 0] = max(float32(X[i]), F[i, 1])
                F[i, 1] = min(F[i, 1], float32(X[i]))
            for i in range(N):
                if max(X[i], 0.0) >= 0:
                    for j in range(2):
                        R[i, 7] += 1
            hi[0] = 0
            hi[1] = X[0]
            for i in reduce_range(N, into=[hi], schedule="parallel"):
                hi[0] = max(hi[0], X[i])
                hi[1] = max(hi[1], A[i])
            for i in reduce_range(N, into=[lo], schedule="parallel"):
                lo[0] = min(lo[0], float32(X[i]))
            for i in reduce_range(N, into=[lo], schedule="parallel"):
                lo[1] = fmin(lo[1], float32(X[i]))
            hi[2] = reduce("max", X[:], axes=[0], initial=0)
            hi[3] = reduce("fmin", X[:], axes=[0], initial=1)
            hi[4] = reduce("max", X[::3], axes=[0], initial=0)
            hi[5] = reduce("fmax", X[:], axes=[0], initial=float64("nan"))
            hi[6] = reduce("min", X[:], axes=[0], initial=float64("nan"))
            hi[7] = reduce("max", X[:], axes=[0])
    """,
    "formulas": """
        def f(A: float64[N], F: float32[N], K: int64[N], s: float64[2], r: float32[1], k: int64[1]):
            for i in reduce_range(N, into=[s, r, k], schedule="parallel"):
                t = 0.1 * A[i]
                s[i % 2] = s[i % 2] + t + s[i % 2] * t
                r[0] = r[0] + F[i] - float32(0.5) * r[0] * F[i]
                k[0] = k[0] + K[i] + 2 * k[0] * K[i]
    """,
    "results": """
        def f(A: float64[N], __return_0: float64[N], __return_1: float64[N]):
            __return_0[:] = A[:]
            for i in map_range(N):
                __return_1[i] = A[i]
                while __return_1[i] < 4:
                    __return_1[i] *= 2
    """,
    "cpp": r"""
        def f(A: float64[N, 3], B: float64[N]):
            global_code("static double twice(double x) { return 2 * x; }")
            for i in map_range(N):
                foreign("if (j % 2) return; B += twice(A[2]) + k;", inputs={"A": A[i, :], "j": i, "k": N + 1},
                        outputs={"B": B[i]})
            foreign("for (int i = 1; i < N; ++i) out[i] += out[i - 1] * one[0];", inputs={"N": N, "one": A[0, 1:2]},
                    outputs={"out": B[:]})
    """,
}
_SCALARS = {"N": 7, "u": 3, "small": -7, "d": 3, "j": 2, "S": 2, "n": 5, "limit": 0.5, "terms": 3, "alpha": 1.5}


def case(name):
    """The program, and arguments for it."""
    program, random = parse(PROGRAMS[name]), np.random.default_rng(1)
    inputs = {}
    for argument in program.arguments:
        container = program.containers[argument]
        if not container.shape:
            inputs[argument] = np.dtype(container.dtype.name).type(_SCALARS[argument])
            continue
        shape = [evaluate(extent or Ref("N"), _SCALARS) for extent in container.shape]
        values = random.random(shape) * (10 if container.dtype.is_integer else 1)
        values = values + 1j * random.random(shape) if container.dtype.is_complex else values
        inputs[argument] = values.astype(container.dtype.name, order="C" if container.strides[-1] == ONE else "F")
    return program, inputs
