// The loop over time. The equations are those of _numpy/cells.py.

// Off chip the matrices come transposed, so that neighbouring threads read neighbouring addresses.
__device__ inline WeightLine row_of(const real* w, int gates, int rows, int columns, bool wanted) {
    const int row = threadIdx.x, length = wanted && row < rows ? columns : 0;
    const int gate_stride = gates == 1 ? 0 : ON_CHIP ? rows * columns : rows;
    return ON_CHIP ? WeightLine(w, row * columns, gate_stride, 1, length)
                   : WeightLine(w, row, gate_stride, gates * rows, length);
}

struct StepInput {
    real from_x[G];
    bool active;
};

extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1) forward(
    const real* __restrict__ from_x,  // [T, B, G H]: W_ih x
    const real* __restrict__ w_hh,
    const real* __restrict__ w_hr,    // null without a projection
    const real* __restrict__ b_ih,    // both null without biases
    const real* __restrict__ b_hh,
    const real* __restrict__ h0,      // [B, P]
    const real* __restrict__ c0,      // [B, H], LSTM only
    const bool* __restrict__ active,  // [T, B], or null if every step is real
    real* __restrict__ hs,            // out [T + 1, B, P]: h0, then h after each step
    real* __restrict__ cs,            // out [T + 1, B, H], LSTM only
    real* __restrict__ kept,          // out [KEPT, T, B, H], or null if nobody will ask
    i64 T, i64 B, i64 H, i64 P) {
    alignas(16) __shared__ real shared_h[CAPACITY];
    alignas(16) __shared__ real inner[CAPACITY];  // what a step's second product reads
    __shared__ real from_h[G][CAPACITY];

    const i64 b = blockIdx.x;
    const int unit = threadIdx.x, lane = threadIdx.y, lanes = ON_CHIP ? G : blockDim.y;
    const bool owns_unit = lane == 0 && unit < H, owns_h = lane == 0 && unit < P;
    const WeightLine recurrent = row_of(w_hh, G, H, P, true);
    const WeightLine projection = row_of(w_hr, 1, P, H, PROJECTED && lane == 0);

    real bias_x[G] = {}, bias_h[G] = {};
    if (owns_unit && b_ih) {
        for (int g = 0; g < G; ++g) bias_x[g] = b_ih[g * H + unit], bias_h[g] = b_hh[g * H + unit];
    }
    real h = 0, c = 0;
    if (owns_h) hs[b * P + unit] = h = h0[b * P + unit];
    if (is_lstm && owns_unit) cs[b * H + unit] = c = c0[b * H + unit];
    if (lane == 0) shared_h[unit] = h, inner[unit] = 0;

    const auto input_at = [&](i64 t) {
        StepInput input = {};
        if (owns_unit && t < T) {
            for (int g = 0; g < G; ++g) input.from_x[g] = from_x[((t * B + b) * G + g) * H + unit];
            input.active = !active || active[t * B + b];
        }
        return input;
    };

    StepInput next = input_at(0);
    for (i64 t = 0; t < T; ++t) {
        const StepInput input = next;
        next = input_at(t + 1);  // a step early, because reading it takes about as long as a step

        __syncthreads();  // shared_h is complete
        for (int g = lane; g < GATES_READING_H; g += lanes)
            from_h[g][unit] = recurrent.dot(g, shared_h);
        __syncthreads();  // from_h is complete

        const auto x_part = [&](int g) { return input.from_x[g] + bias_x[g]; };
        const auto h_part = [&](int g) { return from_h[g][unit] + bias_h[g]; };
        real h_new = 0, c_new = 0, keep[5] = {};
        if constexpr (is_lstm) {
            if (owns_unit) {
                const real i = sigmoid(x_part(0) + h_part(0)), f = sigmoid(x_part(1) + h_part(1));
                const real g = tanh(x_part(2) + h_part(2)), o = sigmoid(x_part(3) + h_part(3));
                c_new = f * c + i * g;
                h_new = o * tanh(c_new);
                keep[0] = i, keep[1] = f, keep[2] = g, keep[3] = o, keep[4] = h_new;
            }
            if constexpr (PROJECTED) {
                if (owns_unit) inner[unit] = h_new;
                __syncthreads();  // inner holds o tanh(c)
                if (owns_h) h_new = projection.dot(0, inner);
            }
        } else if constexpr (is_gru) {
            const real r = owns_unit ? sigmoid(x_part(0) + h_part(0)) : 0;
            if constexpr (reset_before) {
                if (owns_unit) inner[unit] = r * h;
                __syncthreads();  // inner holds r h
                if (lane == 2 % lanes) from_h[2][unit] = recurrent.dot(2, inner);
                __syncthreads();  // the candidate's product is complete
            }
            if (owns_unit) {
                const real z = sigmoid(x_part(1) + h_part(1));
                const real n = tanh(x_part(2) + (reset_before ? h_part(2) : r * h_part(2)));
                h_new = (1 - z) * n + z * h;
                keep[0] = r, keep[1] = z, keep[2] = n, keep[3] = reset_before ? r * h : h_part(2);
            }
        } else if (owns_unit) {
            const real a = x_part(0) + h_part(0);
            h_new = cell == Cell::tanh ? tanh(a) : a < 0 ? 0 : a;  // fmax would swallow NaN
        }

        if (input.active) h = h_new, c = c_new;
        if (owns_h) hs[((t + 1) * B + b) * P + unit] = shared_h[unit] = h;
        if (is_lstm && owns_unit) cs[((t + 1) * B + b) * H + unit] = c;
        if (kept && owns_unit) {
            for (int k = 0; k < KEPT; ++k) kept[((k * T + t) * B + b) * H + unit] = keep[k];
        }
    }
}
