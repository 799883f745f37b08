// Calls one kernel on Bochs's Sapphire Rapids, inside this process and on its memory.
// Paging is off, so the emulated CPU's physical addresses are the process's own, and guard pages still fault.

#include <dlfcn.h>
#include <xmmintrin.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "bochs.h"
#include "cpu/cpu.h"
#include "cpu/decoder/ia_opcodes.h"
#include "gui/siminterface.h"
#include "memory/memory-bochs.h"
#include "param_names.h"
#include "pc_system.h"
#include "plugin.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

void bx_init_options();

// These take the place of Bochs's own, which are linked after them.
Bit8u *BX_MEM_C::getHostMemAddr(BX_CPU_C *, bx_phy_address address, unsigned) { return (Bit8u *)address; }

void BX_MEM_C::readPhysicalPage(BX_CPU_C *, bx_phy_address address, unsigned size, void *data) {
  memcpy(data, (void *)address, size);
}

void BX_MEM_C::writePhysicalPage(BX_CPU_C *, bx_phy_address address, unsigned size, void *data) {
  memcpy((void *)address, data, size);
}

EXPORTED void emulate(void *arguments, void *kernel);

static std::mutex one_cpu;
alignas(64) static Bit64u stack[1 << 17];
static const Bit64u RETURN_ADDRESS = 0x1000;

EXPORTED void start() {
  bx_init_siminterface();
  plugin_startup();
  bx_init_options();
  SIM->init_statistics();
  io->set_log_action(LOGLEV_INFO, ACT_IGNORE);
  SIM->get_param_enum(BXPN_CPU_MODEL)->set_by_name("sapphire_rapids");
  bx_pc_system.initialize(1000000);
  bx_pc_system.set_enable_a20(true);
  bx_cpu.initialize();
  bx_cpu.reset(BX_RESET_HARDWARE);
  bx_cpu.cr0.set32(0x33);
  bx_cpu.cr4.set_OSFXSR(1);
  bx_cpu.cr4.set_OSXSAVE(1);
  bx_cpu.xcr0.set32(bx_cpu.xcr0_suppmask);
  bx_cpu.efer.set_LMA(1);
  bx_cpu.sregs[BX_SEG_REG_CS].cache.u.segment.l = 1;
  bx_cpu.sregs[BX_SEG_REG_CS].cache.u.segment.d_b = 0;
  bx_cpu.handleCpuContextChange();
}

// There is no table of handlers, so a fault ends here.
void BX_CPU_C::interrupt(Bit8u vector, unsigned, bool, Bit16u) {
  fprintf(stderr, "exception %d at %llx\n", vector, (unsigned long long)bx_cpu.prev_rip);
  abort();
}

static Bit64u &word(unsigned name) { return bx_cpu.gen_reg[name].rrx; }

// A long loop calls Python now and then, which needs the real CPU's threads and system calls.
static void call_if_in_a_library() {
  Dl_info library;
  Bit64u &next = word(BX_64BIT_REG_RIP), &top = word(BX_64BIT_REG_RSP);
  if (next == (Bit64u)&emulate || !dladdr((void *)next, &library)) return;
  auto function = (Bit64u(*)(Bit64u, Bit64u, Bit64u))next;
  word(BX_64BIT_REG_RAX) = function(word(BX_64BIT_REG_RDI), word(BX_64BIT_REG_RSI), word(BX_64BIT_REG_RDX));
  next = *(Bit64u *)top;
  top += 8;
}

EXPORTED void emulate(void *arguments, void *kernel) {
  std::lock_guard<std::mutex> turn(one_cpu);
  Bit64u &next = word(BX_64BIT_REG_RIP), *top = std::end(stack) - 1;
  *top = RETURN_ADDRESS;
  word(BX_64BIT_REG_RSP) = (Bit64u)top;
  word(BX_64BIT_REG_RDI) = (Bit64u)arguments;
  bx_cpu.mxcsr.mxcsr = _mm_getcsr();
  for (next = (Bit64u)kernel; next != RETURN_ADDRESS;) {
    if (next == (Bit64u)&emulate) next = word(BX_64BIT_REG_RSI);  // one kernel calls another
    bx_cpu.async_event = 0;
    bx_cpu.prev_rip = next;
    bxICacheEntry_c *trace = bx_cpu.getICacheEntry();
    for (bxInstruction_c *i = trace->i; i < trace->i + trace->tlen && !bx_cpu.async_event; i++) {
      next += i->ilen();
      i->execute1(i);
      if (i->getIaOpcode() == BX_IA_CALL_Eq || i->getIaOpcode() == BX_IA_JMP_Eq) call_if_in_a_library();
      bx_cpu.prev_rip = next;
    }
  }
}
