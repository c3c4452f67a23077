// Runs a kernel that translate.py has turned into C++: a function that takes a Thread, and returns
// when that thread ends or has to wait. Every memory access is checked.
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

#include "counts.hpp"

using u16 = uint16_t; using u32 = uint32_t; using u64 = uint64_t;
using s16 = int16_t;  using s32 = int32_t;  using s64 = int64_t;
using b16 = u16; using b32 = u32; using b64 = u64; using f32 = float; using f16 = _Float16;
using u8 = uint8_t; using s8 = int8_t; using f64 = double;
using pred = bool;

// A register is 64 raw bits, and an instruction says what they mean.
template <class T> inline T as(u64 bits) { T value; memcpy(&value, &bits, sizeof value); return value; }
template <class T> inline u64 raw(T value) { u64 bits = 0; memcpy(&bits, &value, sizeof value); return bits; }

// A generic address is a global one, or lies in a window on to one of the other spaces.
constexpr u64 SHARED_BYTES = 48 * 1024, LOCAL_BYTES = 1024;
constexpr u64 SHARED_WINDOW = 1ull << 60, LOCAL_WINDOW = 2ull << 60, CONST_WINDOW = 3ull << 60;

enum State { RUNNING, AT_BARRIER, AT_WARP, ENDED };
struct Thread {
    u64* r;                    // its registers
    int resume, number, warp_synced;
    State state;
    u32 tid[3];
    u32 offered[6];            // to the rest of the warp, by a shuffle or a matrix product
    bool orders_memory;        // it waits at __syncwarp
    u32 mask;                  // of the lanes that it waits for; 0 for those that are active
    std::vector<std::pair<u32, u64>> copies;  // by cp.async, not yet waited for: to where, and from where
    alignas(16) unsigned char local[LOCAL_BYTES];
};
struct Touch { int thread = -1, time = 0; };
struct Shadow { Touch write, read, other_read; };

static u32 ctaid[3], nctaid[3], ntid[3], exchanged[32][6], dynamic_size, block_votes;
static std::vector<unsigned char> constants;
static const u64 *params, *ranges;
static int range_count, now, barrier_passed;
static u64 shared_size;
alignas(16) static unsigned char shared[SHARED_BYTES];
static Shadow shadows[SHARED_BYTES / 2];

static void require(bool condition, const char* fault) { if (!condition) throw std::runtime_error(fault); }

enum How { READ, WRITE, ATOMIC };
template <class T, int N> struct Vector { T at[N]; };

// Each instruction is on a line of its own, by which the counts tell them apart.
template <class T> T& global_at(Thread& t, u64 address, How how, int line = __builtin_LINE()) {
    require(address % sizeof(T) == 0, "misaligned global access");
    for (int i = 0; i < range_count; i++) {
        if (address < ranges[2 * i] || address + sizeof(T) > ranges[2 * i + 1]) continue;
        u64 aligned = ((u64)i << 40) + address - ranges[2 * i];  // as if each array began a sector
        if (counts) count_access(t.number, line, how == READ ? GLOBAL_READ : GLOBAL_WRITE, aligned, sizeof(T));
        return *(T*)address;
    }
    throw std::runtime_error("global access outside every argument");
}

// Two accesses race unless a barrier lies between them, in whatever order they ran here.
// Atomics are not watched.
template <class T> T& shared_at(Thread& t, u32 address, How how, int line = __builtin_LINE()) {
    if (counts && line) count_access(t.number, line, SHARED, address, sizeof(T));
    require(address % sizeof(T) == 0 && address + sizeof(T) <= shared_size, "stray shared access");
    bool write = how == WRITE;
    auto ordered = [&](Touch before) {
        return before.thread == t.number || before.time < barrier_passed ||
               (before.thread / 32 == t.number / 32 && before.time < t.warp_synced);
    };
    for (u32 at = address / 2; how != ATOMIC && at < (address + sizeof(T)) / 2; at++) {
        Shadow& s = shadows[at];
        require(ordered(s.write), "race in shared memory, after a write");
        if (write) require(ordered(s.read) && ordered(s.other_read), "race in shared memory, after a read");
        (write ? s.write : ordered(s.read) ? s.read : s.other_read) = {t.number, now};
    }
    return *(T*)(shared + address);
}

template <class T> T& local_at(Thread& t, u64 address) {
    require(address + sizeof(T) <= LOCAL_BYTES, "stray local access");
    return *(T*)(t.local + address);
}

template <class T> T& const_at(u64 address) {
    require(address + sizeof(T) <= constants.size(), "stray constant access");
    return *(T*)(constants.data() + address);
}

template <class T> T& generic_at(Thread& t, u64 address, How how) {
    u64 window = address >> 60 << 60;
    if (window == SHARED_WINDOW) return shared_at<T>(t, address - window, how);
    if (window == LOCAL_WINDOW) return local_at<T>(t, address - window);
    return window == CONST_WINDOW ? const_at<T>(address - window) : global_at<T>(t, address, how);
}

template <class T> T saturated(long double x) {
    return x != x ? 0 : fminl(fmaxl(x, std::numeric_limits<T>::lowest()), std::numeric_limits<T>::max());
}

static float add_towards_zero(float a, float b) {
    float nearest = a + b;
    return fabsl(nearest) > fabsl((long double)a + b) ? nextafterf(nearest, 0) : nearest;
}

static u32 permuted(u32 low, u32 high, u32 picks) {
    u32 y = 0;
    require(!(picks & 0x8888), "prmt's signs are not implemented");
    for (int i = 0; i < 4; i++) y |= (((u64)high << 32 | low) >> (picks >> 4 * i & 7) * 8 & 0xff) << 8 * i;
    return y;
}

static u32 reversed(u32 x) { u32 y = 0; for (int i = 0; i < 32; i++) y |= (x >> i & 1) << 31 - i; return y; }

// The lanes of a thread's mask that offered the same as `low` and `high`.
static u32 offering(Thread& t, u32 low, u32 high = 0) {
    u32 lanes = 0;
    for (int i = 0; i < 32; i++) lanes |= u32(exchanged[i][0] == low && exchanged[i][1] == high) << i;
    return lanes & t.mask;
}

static u32 shuffled(Thread& t, int lane) { return exchanged[0 <= lane && lane < 32 ? lane : t.number % 32][0]; }

struct bf16 {
    u16 bits;
    bf16() = default;
    bf16(float x) { u32 all = raw(x); bits = x != x ? 0x7fff : all + 0x7fff + (all >> 16 & 1) >> 16; }
    operator float() const { return as<float>(bits << 16); }
};

// In each 8 x 8 square, lane 4g + t offers row g at k = 2t and 2t + 1. With `halves` of K / 8, A's
// squares come first, upper before lower, and then those of B transposed.
template <class T> [[gnu::noinline]] float tensor_core(int lane, int element, int halves, float sum) {
    static float numbers[32][6][2];
    static int when;
    for (int i = 0; when != now && i < 32 * 6 * 2; i++) numbers[i / 12][i / 2 % 6][i % 2] = as<T>(exchanged[i / 12][i / 2 % 6] >> i % 2 * 16);
    when = now;
    int g = lane / 4, column = lane % 4 * 2 + element % 2;
    for (int half = 0; half < halves; half++)
        for (int k = 0; k < 8; k++)
            sum += numbers[4 * g + k / 2][2 * half + element / 2][k % 2] * numbers[4 * column + k / 2][2 * halves + half][k % 2];
    return sum;
}

// ldmatrix: lane 8 square + r has read row r of a square, and offers its 16 bytes.
static u32 from_square(int lane, int square, bool transposed) {
    int g = lane / 4, t = lane % 4;
    if (!transposed) return exchanged[8 * square + g][t];
    auto at = [&](int row) { return exchanged[8 * square + row][g / 2] >> g % 2 * 16 & 0xffff; };
    return at(2 * t) | at(2 * t + 1) << 16;
}

// cp.async may write at any time until it is waited for. So it writes NaN at once, and the data at the last moment.
using Chunk = Vector<u32, 4>;
static void start_copy(Thread& t, u32 to, u64 from, int line = __builtin_LINE()) {
    global_at<Chunk>(t, from, READ, line);
    shared_at<Chunk>(t, to, WRITE, line) = {~0u, ~0u, ~0u, ~0u};
    t.copies.push_back({to, from});
}

static void finish_copies(Thread& t) {
    for (auto [to, from] : t.copies) shared_at<Chunk>(t, to, WRITE, 0) = *(Chunk*)from;
    t.copies.clear();
}

static float fma_down(float a, float b, float c) {
    long double exact = (long double)a * b + c;
    float nearest = exact;
    return nearest > exact ? nextafterf(nearest, -INFINITY) : nearest;
}

static void run_warp(State (*kernel)(Thread&), Thread* lanes, int count) {
    while (true) {
        Thread* first = nullptr;
        u32 waiting = 0;
        for (int i = 0; i < count; i++) {
            if (lanes[i].state == RUNNING) lanes[i].state = kernel(lanes[i]);
            if (lanes[i].state != AT_WARP) continue;
            if (!first) first = &lanes[i];
            waiting |= u32(lanes[i].resume == first->resume && lanes[i].mask == first->mask) << i;
        }
        if (!first) return;
        require(!first->mask || waiting == first->mask, "only part of a warp reached a warp instruction");
        now++;
        for (int i = 0; i < count; i++) {
            if (!(waiting >> i & 1)) continue;
            lanes[i].mask = waiting;
            memcpy(exchanged[i], lanes[i].offered, sizeof exchanged[i]);
            if (lanes[i].orders_memory) lanes[i].warp_synced = now;
            lanes[i].state = RUNNING;
        }
    }
}

static void run_block(State (*kernel)(Thread&), int registers) {
    u32 count = ntid[0] * ntid[1] * ntid[2];
    require(count <= 1024, "a block has at most 1,024 threads");
    static std::vector<u64> files;
    files.resize((size_t)count * registers);
    std::vector<Thread> threads;
    for (u32 i = 0; i < count; i++)
        threads.push_back({&files[(size_t)i * registers], 0, (int)i, 0, RUNNING,
                           {i % ntid[0], i / ntid[0] % ntid[1], i / ntid[0] / ntid[1]}});
    memset(shared, 0xff, shared_size);  // NaN, in float32 and in float16
    while (true) {
        barrier_passed = ++now;
        for (u32 i = 0; i < count; i += 32) run_warp(kernel, &threads[i], std::min(32u, count - i));
        for (Thread& t : threads)
            require(t.state == threads[0].state && (t.state == ENDED || t.resume == threads[0].resume),
                    "only part of a block reached a barrier");
        if (threads[0].state == ENDED) return counts ? count_block() : void();
        block_votes = 0;
        for (Thread& t : threads) t.state = RUNNING, block_votes += t.offered[0];
    }
}

// Returns what went wrong, or null.
static const char* launch(State (*kernel)(Thread&), int registers, u64 shared_bytes, const u32* shape,
                          const u64* arguments, const u64* memory, int arrays, u64* wanted) {
    static std::string fault;
    counts = wanted, touched.clear();
    memcpy(nctaid, shape, sizeof nctaid), memcpy(ntid, shape + 3, sizeof ntid);
    params = arguments, ranges = memory, range_count = arrays, dynamic_size = shape[6];
    shared_size = shared_bytes + dynamic_size;
    try {
        require(shared_size <= SHARED_BYTES, "too much shared memory");
        require(ntid[2] <= 64 && nctaid[0] && nctaid[1] - 1 < 65535 && nctaid[2] - 1 < 65535, "a grid out of range");
        for (ctaid[2] = 0; ctaid[2] < nctaid[2]; ctaid[2]++)
            for (ctaid[1] = 0; ctaid[1] < nctaid[1]; ctaid[1]++)
                for (ctaid[0] = 0; ctaid[0] < nctaid[0]; ctaid[0]++) run_block(kernel, registers);
    } catch (const std::exception& error) {
        return (fault = error.what()).c_str();
    }
    return nullptr;
}
