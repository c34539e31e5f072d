#include <stdio.h>

#include "multiply.h"

enum { N = 300, K = 200, M = 100 };
static double A[N][K], B[K][M], C[N][M];

int main(void) {
  for (int k = 0; k < K; ++k) {
    for (int i = 0; i < N; ++i) A[i][k] = i;
    for (int j = 0; j < M; ++j) B[k][j] = j;
  }
  if (sdfg_multiply(*A, *B, *C, K, M, N)) return 1;
  printf("C[7][3] is %g\n", C[7][3]);
}
