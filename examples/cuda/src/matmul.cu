// c = a * b for square matrices of floats, row by row, in three versions. n is a multiple of 64.
// Every version runs in blocks of 16 x 16 threads. matmul.ptx is NVRTC's output for this file.

// A thread for each element of c, which reads its row and its column from global memory.
extern "C" __global__ void naive(const float *a, const float *b, float *c, int n) {
    int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
    float sum = 0;
#pragma unroll 1
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

// The block stages 16 x 16 tiles in shared memory, so each global load serves 16 threads.
extern "C" __global__ void tiled(const float *a, const float *b, float *c, int n) {
    __shared__ float a_tile[16][16], b_tile[16][16];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
#pragma unroll 1
    for (int start = 0; start < n; start += 16) {
        a_tile[y][x] = a[row * n + start + x];
        b_tile[y][x] = b[(start + y) * n + column];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 16; k++) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

// Each thread keeps 4 x 4 elements of c in registers, so 8 shared loads feed 16 multiply-adds.
extern "C" __global__ void blocked(const float *a, const float *b, float *c, int n) {
    __shared__ float a_tile[64][16], b_tile[16][64];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * 64 + y, column = blockIdx.x * 64 + x;
    float sums[4][4] = {};
#pragma unroll 1
    for (int start = 0; start < n; start += 16) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            a_tile[y + 16 * i][x] = a[(row + 16 * i) * n + start + x];
            b_tile[y][x + 16 * i] = b[(start + y) * n + column + 16 * i];
        }
        __syncthreads();
#pragma unroll 4
        for (int k = 0; k < 16; k++) {
#pragma unroll
            for (int i = 0; i < 4; i++) {
#pragma unroll
                for (int j = 0; j < 4; j++) sums[i][j] += a_tile[y + 16 * i][k] * b_tile[k][x + 16 * j];
            }
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
#pragma unroll
        for (int j = 0; j < 4; j++) c[(row + 16 * i) * n + column + 16 * j] = sums[i][j];
    }
}
