// Backpropagation through time. `dv` means dL/dv, and `a` is a gate before its activation.
//
// The kernel does only what must go step by step. It leaves da for every step, from which a few
// large matrix products give dx and the weights' gradients.

__device__ inline WeightLine column_of(const real* w, int gates, int rows, int columns,
                                       bool wanted) {
    const int column = threadIdx.x, length = wanted && column < columns ? rows : 0;
    return WeightLine(w, column, gates == 1 ? 0 : rows * columns, columns, length);
}

struct StepRecord {
    real kept[4], before, after;  // the state around the step: an LSTM's c, otherwise h
    real dy;
    bool active;
};

extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1) backward(
    const real* __restrict__ w_hh,
    const real* __restrict__ w_hr,
    const real* __restrict__ hs,       // these four as the forward kernel had them
    const real* __restrict__ cs,
    const real* __restrict__ kept,
    const bool* __restrict__ active,
    const real* __restrict__ dy,       // [T, B, P], zero in the padding
    const real* __restrict__ dh_last,  // [B, P]
    const real* __restrict__ dc_last,  // [B, H], LSTM only
    real* __restrict__ dfrom_x,        // out [T, B, G H]: d(W_ih x), which is da
    real* __restrict__ dfrom_h,        // out [T, B, G H]: d(W_hh h), or null where that is da too
    real* __restrict__ dbiases,        // out [B, 2, G H]: each sequence's db_ih and db_hh, or null
    real* __restrict__ dh0,            // out [B, P]
    real* __restrict__ dc0,            // out [B, H], LSTM only
    real* __restrict__ dhs,            // out [T, B, P], or null
    real* __restrict__ dcs,            // out [T, B, H], or null
    i64 T, i64 B, i64 H, i64 P) {
    alignas(16) __shared__ real shared_dh[CAPACITY];  // what the projection's product reads
    alignas(16) __shared__ real shared_dfrom_h[G][CAPACITY];
    __shared__ real dh_through[G][CAPACITY];  // each gate's part of d(previous h)

    const i64 b = blockIdx.x;
    const int unit = threadIdx.x, lane = threadIdx.y, lanes = ON_CHIP ? G : blockDim.y;
    const bool owns_unit = lane == 0 && unit < H, owns_h = lane == 0 && unit < P;
    const WeightLine recurrent = column_of(w_hh, G, H, P, true);
    const WeightLine projection = column_of(w_hr, 1, P, H, PROJECTED && lane == 0);

    real dh = owns_h ? dh_last[b * P + unit] : 0;
    real dc = is_lstm && owns_unit ? dc_last[b * H + unit] : 0;
    real dbias_x[G] = {}, dbias_h[G] = {};
    if (lane == 0) {
        shared_dh[unit] = 0;
        for (int g = 0; g < G; ++g) shared_dfrom_h[g][unit] = 0;
    }

    const auto record_at = [&](i64 t) {
        StepRecord step = {};
        if (owns_unit && t >= 0) {
            for (int k = 0; k < (KEPT ? 4 : 0); ++k)
                step.kept[k] = kept[((k * T + t) * B + b) * H + unit];
            const real* states = is_lstm ? cs : hs;
            step.before = states[(t * B + b) * H + unit];
            step.after = states[((t + 1) * B + b) * H + unit];
            step.dy = owns_h ? dy[(t * B + b) * P + unit] : 0;
            step.active = !active || active[t * B + b];
        }
        return step;
    };

    StepRecord next = record_at(T - 1);
    for (i64 t = T - 1; t >= 0; --t) {
        const StepRecord step = next;
        next = record_at(t - 1);

        // In the padding, zeros go through the step while dh and dc wait outside it.
        dh += step.dy;
        const real dh_new = step.active ? dh : 0;
        if (dhs && owns_h) dhs[(t * B + b) * P + unit] = dh_new;

        real da[G] = {}, da_h[G] = {}, dh_direct = 0;
        if constexpr (is_lstm) {
            real dout = dh_new;
            if constexpr (PROJECTED) {
                if (owns_h) shared_dh[unit] = dh_new;
                __syncthreads();  // shared_dh is complete
                if (owns_unit) dout = projection.dot(0, shared_dh);
            }
            if (owns_unit) {
                const real i = step.kept[0], f = step.kept[1], g = step.kept[2], o = step.kept[3];
                const real tanh_c = tanh(step.after);
                const real dc_new = (step.active ? dc : 0) + dout * o * (1 - tanh_c * tanh_c);
                da[0] = dc_new * g * i * (1 - i);
                da[1] = dc_new * step.before * f * (1 - f);
                da[2] = dc_new * i * (1 - g * g);
                da[3] = dout * tanh_c * o * (1 - o);
                if (step.active) dc = dc_new * f;
                if (dcs) dcs[(t * B + b) * H + unit] = dc_new;
            }
        } else if constexpr (is_gru) {
            const real r = step.kept[0], z = step.kept[1], n = step.kept[2], h = step.before;
            da[2] = dh_new * (1 - z) * (1 - n * n);
            da[1] = dh_new * (h - n) * z * (1 - z);
            dh_direct = dh_new * z;
            real dr = da[2] * step.kept[3];
            if constexpr (reset_before) {
                if (owns_unit) shared_dfrom_h[2][unit] = da[2];
                __syncthreads();  // the candidate's da is complete
                if (lane == 2 % lanes) dh_through[2][unit] = recurrent.dot(2, shared_dfrom_h[2]);
                __syncthreads();  // d(r h) is complete
                const real drh = owns_unit ? dh_through[2][unit] : 0;
                dr = drh * h;
                dh_direct += drh * r;
            }
            da[0] = dr * r * (1 - r);
        } else if constexpr (cell == Cell::relu) {
            da[0] = step.after <= 0 ? 0 : dh_new;
        } else {
            da[0] = dh_new * (1 - step.after * step.after);
        }

        if (owns_unit) {
            for (int g = 0; g < G; ++g) {
                da_h[g] = cell == Cell::gru && g == 2 ? da[g] * step.kept[0] : da[g];
                shared_dfrom_h[g][unit] = da_h[g];
                dbias_x[g] += da[g], dbias_h[g] += da_h[g];
                const i64 at = ((t * B + b) * G + g) * H + unit;
                dfrom_x[at] = da[g];
                if (cell == Cell::gru) dfrom_h[at] = da_h[g];
            }
        }
        __syncthreads();  // shared_dfrom_h is complete
        for (int g = lane; g < GATES_READING_H; g += lanes)
            dh_through[g][unit] = recurrent.dot(g, shared_dfrom_h[g]);
        __syncthreads();  // dh_through is complete
        if (owns_h && step.active) {
            dh = dh_direct;
            for (int g = 0; g < GATES_READING_H; ++g) dh += dh_through[g][unit];
        }
    }

    if (owns_h) dh0[b * P + unit] = dh;
    if (is_lstm && owns_unit) dc0[b * H + unit] = dc;
    if (dbiases && owns_unit) {
        for (int g = 0; g < G; ++g) {
            dbiases[(b * 2 * G + g) * H + unit] = dbias_x[g];
            dbiases[((b * 2 + 1) * G + g) * H + unit] = dbias_h[g];
        }
    }
}
