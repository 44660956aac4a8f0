// What the forward and backward kernels share.
//
// One block runs one sequence from its first step to its last, so blocks never wait for each other.
// Its threads form a grid: threadIdx.x is a unit and threadIdx.y a lane. The lanes share out the
// gates' matrix products; then lane 0 does its unit's arithmetic and keeps its state in registers.
//
// kernels.py defines REAL, CELL, PROJECTED, CAPACITY (the most units), ON_CHIP and MOST_THREADS.
// Shapes are as in _contract.py, and every array is C-contiguous.

using real = REAL;
using i64 = long long;  // what CuPy passes for a Python int; offsets can exceed 32 bits

enum class Cell { tanh, relu, lstm, gru, gru_reset_before };
constexpr Cell cell = Cell::CELL;
constexpr bool is_lstm = cell == Cell::lstm;
constexpr bool reset_before = cell == Cell::gru_reset_before;
constexpr bool is_gru = cell == Cell::gru || reset_before;
constexpr int G = is_lstm ? 4 : is_gru ? 3 : 1;

// The gates whose weights multiply h itself. With reset_before, the candidate's multiply r h.
constexpr int GATES_READING_H = reset_before ? 2 : G;

// How many arrays [T, B, H] the forward pass keeps for the backward pass:
//   LSTM              i, f, g, o, and with a projection o tanh(c)
//   GRU               r, z, n, W_hn h + b_hn
//   GRU, reset_before r, z, n, r h
constexpr int KEPT = is_lstm ? 4 + PROJECTED : is_gru ? 4 : 0;

__device__ inline real sigmoid(real a) { return real(0.5) + real(0.5) * tanh(real(0.5) * a); }

// One thread's row or column of each gate's weight matrix.
//
// ON_CHIP, there is a lane for every gate, and each holds its line in registers for the whole time
// loop. Otherwise every product reads the weights again.
struct WeightLine {
    const real* first;
    int gate_stride, stride, length;
    real held[ON_CHIP ? CAPACITY : 1];

    // A thread with no line gives length 0.
    __device__ WeightLine(const real* weights, int start, int gate_stride, int stride, int length)
        : first(length ? weights + start : weights),
          gate_stride(gate_stride),
          stride(stride),
          length(length) {
        if constexpr (ON_CHIP) {
#pragma unroll
            for (int k = 0; k < CAPACITY; ++k)
                held[k] = k < length ? first[threadIdx.y * gate_stride + k * stride] : 0;
        }
    }

    // ON_CHIP, `v` must be zero past the line's length: zero times leftover NaN would be NaN.
    __device__ real dot(int gate, const real* v) const {
        real sums[4] = {};  // four, so that no addition waits for the one before it
        if constexpr (ON_CHIP) {
#pragma unroll
            for (int k = 0; k < CAPACITY; ++k) sums[k % 4] += held[k] * v[k];
        } else {
            const real* line = first + gate * gate_stride;
#pragma unroll 16
            for (int k = 0; k < length; ++k) sums[0] += line[k * stride] * v[k];
        }
        return (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
};
