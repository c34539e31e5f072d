! Calls a folder that was built from examples/multiply.sdfg.py:
!
!   sdfgtool build examples/multiply.sdfg.py -o multiply
!   gfortran multiply/multiply.f90 examples/fortran/main.f90 $(pkg-config --libs "$PWD/multiply/multiply.pc")
program main
  use, intrinsic :: iso_c_binding, only: c_double, c_int64_t
  use multiply, only: sdfg_multiply
  implicit none
  integer(c_int64_t), parameter :: n = 300, k = 200, m = 100
  real(c_double), allocatable :: a(:, :), b(:, :), c(:, :)

  ! The program's A[N, K] is a(k, n) here, so its C = A B is matmul(b, a).
  allocate (a(k, n), b(m, k), c(m, n))
  call random_number(a)
  call random_number(b)
  if (sdfg_multiply(a, b, c, K=k, M=m, N=n) /= 0) error stop "the call failed"
  if (.not. all(abs(c - matmul(b, a)) < 1d-10)) error stop "the product is wrong"
  print "(a)", "Fortran has the product"
end program
