// Stands for hipBLAS: a library that calls another.
int rocblas_sscal(int *values, int depth);

int hipblasSscal(int *values) { return rocblas_sscal(values, 0) ? 6 : 0; }
