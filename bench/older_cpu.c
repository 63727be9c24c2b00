// Preloaded, this hides a processor's newer instructions from every library in the process. Linux
// makes CPUID fault, and the handler answers for it. BENCH_CPU is "avx2" or "avx512".
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static int keeps_avx512;

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer(int number, siginfo_t* fault, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (fault->si_code != SI_KERNEL || memcmp((void*)registers[REG_RIP], "\x0F\xA2", 2) != 0) {
    signal(number, SIG_DFL);
    return;
  }
  const unsigned leaf = registers[REG_RAX];
  const unsigned part = registers[REG_RCX];
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  allow_cpuid(1);
  __cpuid_count(leaf, part, eax, ebx, ecx, edx);
  allow_cpuid(0);
  if (leaf == 7 && part == 0) {
    if (!keeps_avx512)
      ebx &= ~(bit_AVX512F | bit_AVX512DQ | bit_AVX512CD | bit_AVX512BW | bit_AVX512VL);
    ebx &= ~bit_AVX512IFMA;
    ecx &= ~(bit_AVX512VBMI | bit_AVX512VBMI2 | bit_AVX512VNNI | bit_AVX512BITALG |
             bit_AVX512VPOPCNTDQ | bit_GFNI);
    edx &= ~(0xFU << 22);  // AMX, and AVX-512's float16
  }
  if (leaf == 7 && part == 1) eax &= ~(bit_AVXVNNI | bit_AVX512BF16);
  registers[REG_RAX] = eax;
  registers[REG_RBX] = ebx;
  registers[REG_RCX] = ecx;
  registers[REG_RDX] = edx;
  registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
  const char* cpu = getenv("BENCH_CPU");
  keeps_avx512 = cpu != NULL && strcmp(cpu, "avx512") == 0;
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
  if (allow_cpuid(0) != 0) err(1, "this machine cannot hide instructions");
}
