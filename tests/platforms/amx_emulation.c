// Preloaded, this gives libsmalti an AMX on a processor that has only AVX-512. The instructions
// fault, and a handler does what Intel's manual says of them, for blocks of 16 rows of 64 bytes.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

// NOLINTBEGIN(performance-no-int-to-ptr,clang-analyzer-security.insecureAPI.*)
typedef union {
  uint8_t levels[16][64];
  int8_t weights[16][16][4];
  uint16_t halves[16][32];
  int32_t ints[16][16];
  float floats[16][16];
} Block;

static __thread Block blocks[8];
static __thread int is_configured;

/// Grants the permission that Linux would refuse.
long system_call(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");
long system_call(long number, long a, long b, long c, long d, long e, long f) {
  if (number == SYS_arch_prctl && a == ARCH_REQ_XCOMP_PERM) return 0;
  static long (*real)(long, ...);
  if (real == NULL) *(void**)&real = dlsym(RTLD_NEXT, "syscall");
  return real(number, a, b, c, d, e, f);
}

static long allow_cpuid(int allowed) {
  return system_call(SYS_arch_prctl, ARCH_SET_CPUID, allowed, 0, 0, 0, 0);
}

static void answer_cpuid(greg_t* registers) {
  unsigned words[4];
  allow_cpuid(1);
  __cpuid_count(registers[REG_RAX], registers[REG_RCX], words[0], words[1], words[2], words[3]);
  allow_cpuid(0);
  // Other libraries would use more of it than is here.
  Dl_info caller;
  if ((unsigned)registers[REG_RAX] == 7 && (unsigned)registers[REG_RCX] == 0 &&
      dladdr((void*)registers[REG_RIP], &caller) && strstr(caller.dli_fname, "libsmalti."))
    words[3] |= 1U << 22 | 1U << 24 | 1U << 25;
  const int names[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX};
  for (int i = 0; i < 4; ++i) registers[names[i]] = words[i];
  registers[REG_RIP] += 2;
}

static float widened(uint16_t half) {
  const union {
    uint32_t bits;
    float number;
  } both = {(uint32_t)half << 16};
  return both.number;
}

static void multiply(int in_bytes, Block* sums, const Block* a, const Block* b) {
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < (in_bytes ? 64 : 32); ++k) {
      for (int j = 0; in_bytes && j < 16; ++j)
        sums->ints[row][j] += a->levels[row][k] * b->weights[k / 4][j][k % 4];
      for (int j = 0; !in_bytes && j < 16; ++j)
        sums->floats[row][j] +=
            widened(a->halves[row][k]) * widened(b->halves[k / 2][2 * j + k % 2]);
    }
  }
}

static void run_instruction(greg_t* registers) {
  static const int kNames[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                               REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                               REG_R12, REG_R13, REG_R14, REG_R15};
  // A VEX prefix of three bytes, the opcode, ModR/M, and perhaps SIB and a displacement.
  const uint8_t* code = (const uint8_t*)registers[REG_RIP];
  const int opcode = code[3] << 4 | (code[2] & 3), mod = code[4] >> 6, rm = code[4] & 7;
  const int displacement = mod == 1 ? 1 : mod == 2 || (mod == 0 && rm == 5) ? 4 : 0;
  registers[REG_RIP] += 5 + (mod != 3 && rm == 4) + displacement;
  Block* block = &blocks[code[4] >> 3 & 7];
  if (opcode == 0x490) {  // ldtilecfg or tilerelease
    is_configured = mod != 3;
    memset(blocks, 0, sizeof blocks);
  } else if (is_configured && opcode == 0x493) {  // tilezero
    memset(block, 0, sizeof *block);
  } else if (is_configured && opcode >> 4 == 0x4B) {  // tileloadd, tileloaddt1 or tilestored
    const greg_t start = registers[kNames[(code[5] & 7) | (~code[1] >> 2 & 8)]];
    const greg_t stride = registers[kNames[(code[5] >> 3 & 7) | (~code[1] >> 3 & 8)]];
    for (int row = 0; row < 16; ++row) {
      void* memory = (void*)(start + row * stride);
      opcode == 0x4B2 ? memcpy(memory, block->levels[row], 64)
                      : memcpy(block->levels[row], memory, 64);
    }
  } else if (is_configured && (opcode == 0x5E1 || opcode == 0x5C2)) {  // tdpbusd or tdpbf16ps
    multiply(opcode == 0x5E1, block, &blocks[rm], &blocks[~code[2] >> 3 & 7]);
  } else {
    abort();
  }
}

static void handle(int number, siginfo_t* fault, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  const char* code = (const char*)registers[REG_RIP];
  if (number == SIGILL && code[0] == '\xC4') {
    run_instruction(registers);
  } else if (fault->si_code == SI_KERNEL && memcmp(code, "\x0F\xA2", 2) == 0) {
    answer_cpuid(registers);
  } else {
    signal(number, SIG_DFL);
  }
}
// NOLINTEND(performance-no-int-to-ptr,clang-analyzer-security.insecureAPI.*)

__attribute__((constructor)) static void start(void) {
  const struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO};
  sigaction(SIGILL, &action, NULL);
  sigaction(SIGSEGV, &action, NULL);
  allow_cpuid(0);
}
