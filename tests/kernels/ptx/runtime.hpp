// Runs a kernel that translate.py has turned into C++: a function that takes a Thread, and returns
// when that thread ends or has to wait. Every memory access is checked.
#include <cmath>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

using u16 = uint16_t; using u32 = uint32_t; using u64 = uint64_t;
using s16 = int16_t;  using s32 = int32_t;  using s64 = int64_t;
using b16 = u16; using b32 = u32; using b64 = u64; using f32 = float; using f16 = _Float16;
using pred = bool;

// A register is 64 raw bits, and an instruction says what they mean.
template <class T> inline T as(u64 bits) { T value; memcpy(&value, &bits, sizeof value); return value; }
template <class T> inline u64 raw(T value) { u64 bits = 0; memcpy(&bits, &value, sizeof value); return bits; }

enum State { RUNNING, AT_BARRIER, AT_WARP, ENDED };
struct Thread {
    u64* r;                    // its registers
    int resume, number, warp_synced;
    State state;
    u32 tid[3];
    u32 offered[3];            // to the rest of the warp, by a shuffle or a matrix product
    bool orders_memory;        // it waits at __syncwarp
};
struct Touch { int thread = -1, time = 0; };
struct Shadow { Touch write, read, other_read; };

constexpr u64 SHARED_BYTES = 48 * 1024;
static u32 ctaid[3], nctaid[3], ntid[3], exchanged[32][3];
static const u64 *params, *ranges;
static int range_count, now, barrier_passed;
static u64 shared_size;
static unsigned char shared[SHARED_BYTES];
static Shadow shadows[SHARED_BYTES / 2];

static void require(bool condition, const char* fault) { if (!condition) throw std::runtime_error(fault); }

template <class T> T& global_at(u64 address) {
    require(address % sizeof(T) == 0, "misaligned global access");
    for (int i = 0; i < range_count; i++)
        if (ranges[2 * i] <= address && address + sizeof(T) <= ranges[2 * i + 1]) return *(T*)address;
    throw std::runtime_error("global access outside every argument");
}

// Two accesses race unless a barrier lies between them, in whatever order they ran here.
template <class T> T& shared_at(Thread& t, u32 address, bool write) {
    require(address % sizeof(T) == 0 && address + sizeof(T) <= shared_size, "stray shared access");
    auto ordered = [&](Touch before) {
        return before.thread == t.number || before.time < barrier_passed ||
               (before.thread / 32 == t.number / 32 && before.time < t.warp_synced);
    };
    for (u32 at = address / 2; at < (address + sizeof(T)) / 2; at++) {
        Shadow& s = shadows[at];
        require(ordered(s.write), "race in shared memory, after a write");
        if (write) require(ordered(s.read) && ordered(s.other_read), "race in shared memory, after a read");
        (write ? s.write : ordered(s.read) ? s.read : s.other_read) = {t.number, now};
    }
    return *(T*)(shared + address);
}

// mma.m16n8k8: lane 4g + t offers A's rows g and g + 8, and B's column g, each at k = 2t and 2t + 1.
static float tensor_core(int lane, int element, float sum) {
    int g = lane / 4, column = lane % 4 * 2 + element % 2;
    for (int k = 0; k < 8; k++) {
        float a = as<f16>(exchanged[4 * g + k / 2][element / 2] >> k % 2 * 16);
        float b = as<f16>(exchanged[4 * column + k / 2][2] >> k % 2 * 16);
        sum += a * b;
    }
    return sum;
}

static float fma_down(float a, float b, float c) {
    long double exact = (long double)a * b + c;
    float nearest = exact;
    return nearest > exact ? nextafterf(nearest, -INFINITY) : nearest;
}

static void run_warp(State (*kernel)(Thread&), Thread* lanes) {
    while (true) {
        int waiting = 0;
        for (int i = 0; i < 32; i++) {
            if (lanes[i].state == RUNNING) lanes[i].state = kernel(lanes[i]);
            waiting += lanes[i].state == AT_WARP && lanes[i].resume == lanes[0].resume;
        }
        bool any = false;
        for (int i = 0; i < 32; i++) any |= lanes[i].state == AT_WARP;
        if (!any) return;
        require(waiting == 32, "only part of a warp reached a warp instruction");
        now++;
        for (int i = 0; i < 32; i++) {
            memcpy(exchanged[i], lanes[i].offered, sizeof exchanged[i]);
            if (lanes[i].orders_memory) lanes[i].warp_synced = now;
            lanes[i].state = RUNNING;
        }
    }
}

static void run_block(State (*kernel)(Thread&), int registers) {
    u32 count = ntid[0] * ntid[1] * ntid[2];
    require(count % 32 == 0 && count <= 1024, "a block must be whole warps, and at most 1,024 threads");
    static std::vector<u64> files;
    files.resize((size_t)count * registers);
    std::vector<Thread> threads;
    for (u32 i = 0; i < count; i++)
        threads.push_back({&files[(size_t)i * registers], 0, (int)i, 0, RUNNING,
                           {i % ntid[0], i / ntid[0] % ntid[1], i / ntid[0] / ntid[1]}});
    memset(shared, 0xff, shared_size);  // NaN, in float32 and in float16
    while (true) {
        barrier_passed = ++now;
        for (u32 i = 0; i < count; i += 32) run_warp(kernel, &threads[i]);
        for (Thread& t : threads)
            require(t.state == threads[0].state && (t.state == ENDED || t.resume == threads[0].resume),
                    "only part of a block reached a barrier");
        if (threads[0].state == ENDED) return;
        for (Thread& t : threads) t.state = RUNNING;
    }
}

// Returns what went wrong, or null.
static const char* launch(State (*kernel)(Thread&), int registers, u64 shared_bytes, const u32* shape,
                          const u64* arguments, const u64* memory, int arrays) {
    static std::string fault;
    memcpy(nctaid, shape, sizeof nctaid), memcpy(ntid, shape + 3, sizeof ntid);
    params = arguments, ranges = memory, range_count = arrays, shared_size = shared_bytes;
    try {
        require(shared_size <= SHARED_BYTES, "too much shared memory");
        require(nctaid[0] && nctaid[1] - 1 < 65535 && nctaid[2] - 1 < 65535, "a grid out of range");
        for (ctaid[2] = 0; ctaid[2] < nctaid[2]; ctaid[2]++)
            for (ctaid[1] = 0; ctaid[1] < nctaid[1]; ctaid[1]++)
                for (ctaid[0] = 0; ctaid[0] < nctaid[0]; ctaid[0]++) run_block(kernel, registers);
    } catch (const std::exception& error) {
        return (fault = error.what()).c_str();
    }
    return nullptr;
}
