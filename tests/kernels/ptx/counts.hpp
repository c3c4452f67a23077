// What a launch asked of memory, counted as the emulator counts it for the Numba kernels.
#include <algorithm>
#include <map>
#include <set>
#include <tuple>

enum Count { SECTORS_READ, SECTORS_WRITTEN, SHARED_REQUESTS, BANK_CONFLICTS, DISTINCT_BYTES, COUNTS };
enum Kind { GLOBAL_READ, GLOBAL_WRITE, SHARED };
static uint64_t* counts;  // null, unless they are wanted

// A request is what a warp's lanes ask for at one instruction, each for the same time.
struct Request { uint64_t size; std::map<int, uint64_t> addresses; };
static std::map<std::tuple<int, int, int>, int> times;
static std::map<std::tuple<int, int, int, int>, Request> requests;
static std::set<std::pair<uint64_t, int>> touched;  // in units of two bytes

[[gnu::noinline]] static void count_access(int thread, int line, Kind kind, uint64_t address, uint64_t size) {
    Request& request = requests[{kind, thread / 32, line, times[{kind, thread, line}]++}];
    request.size = size, request.addresses[thread % 32] = address;
    for (uint64_t at = address; kind != SHARED && at < address + size; at += 2) touched.insert({at, kind});
}

static void count_block() {
    for (auto& [key, request] : requests) {
        int kind = std::get<0>(key), lanes = 128 / std::max<uint64_t>(request.size, 4);  // served in one turn
        std::set<uint64_t> sectors;
        std::map<int, std::map<int, std::set<uint64_t>>> words;  // by turn, and by bank
        for (auto [lane, address] : request.addresses) {
            sectors.insert(address / 32);
            for (uint64_t at = address; at < address + request.size; at += 4) words[lane / lanes][at / 4 % 32].insert(at / 4);
        }
        if (kind != SHARED) { counts[kind] += sectors.size(); continue; }
        counts[SHARED_REQUESTS]++;
        for (auto& [turn, banks] : words) {
            size_t most = 0;
            for (auto& [bank, asked] : banks) most = std::max(most, asked.size());
            counts[BANK_CONFLICTS] += most - 1;
        }
    }
    counts[DISTINCT_BYTES] = 2 * touched.size();
    requests.clear(), times.clear();
}
