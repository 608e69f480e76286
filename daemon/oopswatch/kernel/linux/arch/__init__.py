"""One file for each architecture. Where two share a pattern's start, the stricter comes first."""

from oopswatch.kernel.linux.arch import (
    alpha,
    arm,
    arm64,
    loongarch,
    m68k,
    mips,
    parisc,
    powerpc,
    riscv,
    s390,
    sparc,
    um,
    x86,
    xtensa,
)

ARCHITECTURES = (
    um.UM,
    x86.X86_64,
    x86.I386,
    arm64.ARM64,
    arm.ARM,
    loongarch.LOONGARCH,
    xtensa.XTENSA,
    riscv.RISCV,
    powerpc.POWERPC,
    s390.S390,
    mips.MIPS,
    sparc.SPARC,
    parisc.PARISC,
    m68k.M68K,
    alpha.ALPHA,
)
