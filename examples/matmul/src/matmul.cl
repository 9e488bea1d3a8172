// c = a * b for square matrices of floats, row by row, in three versions. n is a multiple of 16.
// They are tuned for a CPU, which is what PoCL runs them on.

// A work-item for each element of c. It walks down a column of b, and uses one float of each line.
kernel void naive(global const float *a, global const float *b, global float *c, int n) {
    int column = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

// A work-item for 16 neighbours in a row, so each load from b is a whole line and fills a vector.
kernel void vectorized(global const float *a, global const float *b, global float *c, int n) {
    int column = 16 * get_global_id(0), row = get_global_id(1);
    float16 sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * vload16(0, b + k * n + column);
    vstore16(sum, 0, c + row * n + column);
}

// A work-item for 8 such rows, so each load from b feeds 8 independent multiply-adds.
kernel void blocked(global const float *a, global const float *b, global float *c, int n) {
    int column = 16 * get_global_id(0), row = 8 * get_global_id(1);
    float16 sums[8] = {0};
    for (int k = 0; k < n; k++) {
        float16 line = vload16(0, b + k * n + column);
#pragma unroll
        for (int i = 0; i < 8; i++) sums[i] += a[(row + i) * n + k] * line;
    }
#pragma unroll
    for (int i = 0; i < 8; i++) vstore16(sums[i], 0, c + (row + i) * n + column);
}
