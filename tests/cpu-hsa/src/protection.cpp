// Keeps the host out of device memory.
#include "protection.h"

#include <cpuid.h>
#include <sys/mman.h>

#include <map>
#include <mutex>

namespace {

constexpr size_t kPage = 4096;
constexpr int kOpen = PROT_READ | PROT_WRITE;

// A key closes pages thread by thread. Without one, they can only be closed while no device is at work.
enum Mode { kOff, kByKey, kWhileIdle };

bool has_keys() {
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSPKE);
}

Mode mode() {
  static const auto number = env_number("CPU_HSA_PROTECT", has_keys() ? kByKey : kWhileIdle);
  if (number > kWhileIdle) fatal("CPU_HSA_PROTECT must be 0, 1 or 2");
  return Mode(number);
}

int key() {
  static const int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
  if (key < 0) fatal("no memory protection keys here; set CPU_HSA_PROTECT to 0 or 2");
  return key;
}

std::mutex mutex;
auto &hidden = *new std::map<char *, size_t>;
int at_work;

void protect(char *start, size_t size, int access) {
  size_t lead = handle_of(start) % kPage;
  if (mode() == kByKey ? pkey_mprotect(start - lead, size + lead, access, key())
                       : mprotect(start - lead, size + lead, access))
    fatal("cannot protect device memory");
}

void protect_all(int access) {
  for (auto [start, size] : hidden) protect(start, size, access);
}

}  // namespace

void hide_from_host(void *address, size_t size) {
  auto *start = static_cast<char *>(address);
  if (mode() == kByKey) protect(start, size, kOpen);
  if (mode() != kWhileIdle) return;
  std::lock_guard lock(mutex);
  hidden[start] = size;
  if (!at_work) protect(start, size, PROT_NONE);
}

void forget_hidden(void *address, size_t size) {
  auto *start = static_cast<char *>(address);
  std::lock_guard lock(mutex);
  hidden.erase(hidden.lower_bound(start), hidden.lower_bound(start + size));
}

DeviceAccess::DeviceAccess() {
  if (mode() == kByKey) pkey_set(key(), 0);
  if (mode() != kWhileIdle) return;
  std::lock_guard lock(mutex);
  if (!at_work++) protect_all(kOpen);
}

DeviceAccess::~DeviceAccess() {
  if (mode() == kByKey) pkey_set(key(), PKEY_DISABLE_ACCESS);
  if (mode() != kWhileIdle) return;
  std::lock_guard lock(mutex);
  if (!--at_work) protect_all(PROT_NONE);
}
