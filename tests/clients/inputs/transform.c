// Transforms one wave with FFTW's MPI library, and prints the size and the place of the largest coefficient.
#include <complex.h>
#include <fftw3-mpi.h>
#include <stdio.h>

enum { side = 64 };

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  fftw_mpi_init();
  ptrdiff_t rows, first;
  fftw_complex* data = fftw_alloc_complex(fftw_mpi_local_size_2d(side, side, MPI_COMM_WORLD, &rows, &first));
  fftw_plan plan = fftw_mpi_plan_dft_2d(side, side, data, data, MPI_COMM_WORLD, FFTW_FORWARD, FFTW_ESTIMATE);
  for (ptrdiff_t i = 0; i < rows * side; ++i)
    data[i] = cexp(2 * 3.141592653589793 * I * (double)(50 * (first + i / side) + 3 * i) / side);
  fftw_execute(plan);
  for (ptrdiff_t i = 0; i < rows * side; ++i)
    if (cabs(data[i]) > 1e-6) printf("%.0f at %td %td\n", cabs(data[i]), first + i / side, i % side);
  fftw_destroy_plan(plan);
  fftw_free(data);
  MPI_Finalize();
}
