"""Faults of one machine: each is one incident, names its device, and is quiet if provoked."""

import pytest

from oopswatch import parse

BTRFS_WARN = """\
------------[ cut here ]------------
BTRFS: Transaction aborted (error -5)
WARNING: CPU: 4 PID: 411 at fs/btrfs/transaction.c:2021 cleanup_transaction+0xd0/0xe0
Modules linked in: btrfs
CPU: 4 PID: 411 Comm: sync Not tainted 6.1.0 #1
RIP: 0010:cleanup_transaction+0xd0/0xe0
Call Trace:
 btrfs_commit_transaction+0x10/0x20
 ret_from_fork+0x22/0x30
---[ end trace 0000000000000000 ]---
"""
BTRFS_STOP = "BTRFS info (device sdb state EA): forced readonly\n"

EXT4_SHUTDOWN = "EXT4-fs (sda1): shut down requested (2)\n"
EXT4_REQUEST = "EXT4-fs (sda1): shut down requested (1)\n"
OFFLINE = "device offline error, dev sda, sector 2048 op 0x1:(WRITE) flags 0x800 phys_seg 1\n"
JOURNAL_LOST = "JBD2: I/O error when updating journal superblock for sda1-8.\n"
READ_ONLY = "EXT4-fs (sda1): Remounting filesystem read-only\n"
REMOVED = "ext4: disk removed while mounted"
LOGGED = "mce: [Hardware Error]: Machine check events logged\n"
CORRECTED = "mce: [Hardware Error]: CPU 2: Machine Check: 0 Bank 7: 8c00004000010090\n"
UNCORRECTED = "mce: [Hardware Error]: CPU 3: Machine Check: 0 Bank 5: bea0000000000108\n"
POWER_UE = (
    "MCE: CPU27: machine check (Severe)  UE Load/Store DAR: 00007fff8a000000 [Not recovered]\n"
    "MCE: CPU27: PID: 4412 Comm: stress NIP: [0000000010001234]\nMCE: CPU27: Initiator CPU\n"
)
HBA_RESET, HBA_OFFLINE = "SCSI: controller reset", "SCSI: controller taken offline"

FAULTS = [
    (
        "megaraid_sas 0000:03:00.0: FW in FAULT state Fault code:0x10000 subcode:0x0 func:f\n",
        (HBA_RESET, "warning", "0000:03:00.0", False),
    ),
    (
        "ufshcd-qcom 1d84000.ufshc: ufshcd_err_handler: reset and restore failed with err -5\n",
        (HBA_OFFLINE, "error", "1d84000.ufshc", False),
    ),
    (OFFLINE + EXT4_SHUTDOWN, (REMOVED, "error", "sda1", False)),
    (EXT4_SHUTDOWN + OFFLINE + READ_ONLY, (REMOVED, "error", "sda1", False)),
    (
        EXT4_SHUTDOWN + "Aborting journal on device sda1-8.\n"
        "I/O error, dev sda, sector 2048 op 0x1:(WRITE) flags 0x800 phys_seg 1 prio class 2\n"
        "Buffer I/O error on dev sda1, logical block 62423040, lost sync page write\n"
        + JOURNAL_LOST,
        (REMOVED, "error", "sda1", False),
    ),
    (
        "nvme0n1: detected capacity change from 1000215216 to 0\n"
        "EXT4-fs (nvme0n1p2): shut down requested (2)\n",
        (REMOVED, "error", "nvme0n1p2", False),
    ),
    (
        OFFLINE + "F2FS-fs (sda): Stopped filesystem due to reason: 0\n",
        ("f2fs: disk removed while mounted", "error", "sda", False),
    ),
    (
        "mpt3sas_cm0: fault_state(0x5862)!\nmpt3sas_cm0: sending diag reset !!\n"
        "mpt3sas_cm0: diag reset: SUCCESS\n",
        (HBA_RESET, "warning", "mpt3sas_cm0", False),
    ),
    (
        "mpt2sas0: fault_state(0x5862)!\nmpt2sas0: diag reset: FAILED\n",
        (HBA_OFFLINE, "error", "mpt2sas0", False),
    ),
    (
        "mpt3sas_cm1: SAS host is non-operational !!!!\n",
        (HBA_OFFLINE, "error", "mpt3sas_cm1", False),
    ),
    ("mpi3mr0: controller reset is triggered by fault\n", (HBA_RESET, "warning", "mpi3mr0", False)),
    ("mpi3mr0: controller is unrecoverable\n", (HBA_OFFLINE, "error", "mpi3mr0", False)),
    (
        "hpsa 0000:03:00.0: Controller lockup detected: 0xffff0000 after 30\n",
        (HBA_OFFLINE, "error", "0000:03:00.0", False),
    ),
    (
        "smartpqi 0000:03:00.0: controller offline: reason code 0x4 (no controller heartbeat)\n",
        (HBA_OFFLINE, "error", "0000:03:00.0", False),
    ),
    ("aacraid: Host bus reset request. SCSI hang ?\n", (HBA_RESET, "warning", None, False)),
    (
        "aacraid: Host adapter reset request. SCSI hang ?\n"
        "aacraid 0000:02:00.0: Controller reset type is 3\n",
        (HBA_RESET, "warning", "0000:02:00.0", False),
    ),
    ("ata3.00: disabled\n", ("ATA: device taken offline", "error", "ata3.00", False)),
    (
        "nvme 0000:04:00.0: Removing after probe failure status: -19\n",
        ("NVMe: controller taken offline", "error", "0000:04:00.0", False),
    ),
    (
        "NVRM: GPU at 0000:01:00.0 has fallen off the bus.\n",
        ("NVIDIA Xid 79", "error", "0000:01:00", False),
    ),
    (
        "MCE 0x3f4c81d: Killing java:4412 due to hardware memory corruption\n"
        "MCE 0x3f4c81d: dirty LRU page recovery: Recovered\n",
        ("uncorrected memory error", "error", "0x3f4c81d", True),
    ),
    (POWER_UE, ("uncorrected machine check", "error", "CPU27", True)),
    (
        LOGGED * 2 + UNCORRECTED + "Kernel panic - not syncing: Fatal machine check\n",
        ("uncorrected machine check in bank 5", "error", "CPU 3", True),
    ),
    (
        "{1}[Hardware Error]: event severity: fatal\n{1}[Hardware Error]:  fru_text: B4\n"
        "Kernel panic - not syncing: GHES: Fatal hardware error\n",
        ("fatal hardware error", "error", "B4", True),
    ),
    (
        "EXT4-fs error (device vda1): ext4_lookup:1853: inode #2: comm ls: deleted inode\n"
        "Aborting journal on device vda1-8.\n"
        "EXT4-fs (vda1): Remounting filesystem read-only\n"
        "EXT4-fs (vda1): Remounting filesystem read-only\n",
        ("ext4: file system went read-only", "error", "vda1", False),
    ),
    (
        "XFS (dm-3): log I/O error -5\n"
        "XFS (dm-3): Filesystem has been shut down due to log error (0x2).\n"
        "XFS (dm-3): Please unmount the filesystem and rectify the problem(s).\n",
        ("XFS: file system shut down", "error", "dm-3", False),
    ),
    (
        "XFS (sdc): Internal error i != 1 at line 3305 of file fs/xfs/libxfs/xfs_btree.c.\n"
        "CPU: 2 PID: 70 Comm: rm Not tainted 6.1.0 #1\nCall Trace:\n dump_stack_lvl+0x19/0x1b\n"
        " xfs_error_report+0x3b/0x40 [xfs]\n xfs_btree_delete+0x1db/0x1f0 [xfs]\n"
        " ret_from_fork+0x22/0x30\n"
        "XFS (sdc): Corruption of in-memory data (0x8) detected at xfs_trans_cancel+0x1/0x2 "
        "(fs/xfs/xfs_trans.c:1097).  Shutting down filesystem.\n",
        ("XFS: internal error in xfs_btree_delete", "error", "sdc", False),
    ),
    (BTRFS_STOP, ("btrfs: file system went read-only", "error", "sdb", False)),
    (BTRFS_STOP + BTRFS_WARN, ("WARNING in cleanup_transaction", "warning", "sdb", False)),
    (BTRFS_WARN + BTRFS_STOP, ("WARNING in cleanup_transaction", "warning", "sdb", False)),
    (
        "F2FS-fs (mmcblk0p9): Stopped filesystem due to reason: 3\n",
        ("f2fs: file system stopped", "error", "mmcblk0p9", False),
    ),
    (
        "nvme nvme1: I/O 12 QID 3 timeout, aborting\n"
        "nvme nvme1: I/O 12 QID 3 timeout, reset controller\n",
        ("NVMe: controller reset", "warning", "nvme1", False),
    ),
    (
        "nvme nvme1: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0xffff\n"
        "nvme nvme1: Disabling device after reset failure: -19\n",
        ("NVMe: controller taken offline", "error", "nvme1", False),
    ),
    (
        "sd 2:0:1:0: Device offlined - not ready after error recovery\n"
        + "sd 2:0:1:0: rejecting I/O to offline device\n" * 50,
        ("SCSI: device taken offline", "error", "2:0:1:0", False),
    ),
    (
        "md/raid:md127: Disk failure on sdd, disabling device.\n"
        "md/raid:md127: Operation continuing on 3 devices.\n",
        ("md: disk failure", "error", "sdd", False),
    ),
    (
        "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, signaled seq=7\n"
        "amdgpu 0000:03:00.0: amdgpu: GPU reset begin!\n"
        "amdgpu 0000:03:00.0: amdgpu: GPU reset(2) succeeded!\n",
        ("amdgpu: GPU hang", "warning", "0000:03:00.0", False),
    ),
    (
        "amdgpu 0000:03:00.0: amdgpu: ring sdma0 timeout, signaled seq=7, emitted seq=9\n"
        "amdgpu 0000:03:00.0: amdgpu: device lost from bus!\n"
        "amdgpu 0000:03:00.0: amdgpu: GPU reset(1) failed\n",
        ("amdgpu: GPU fell off the bus", "error", "0000:03:00.0", False),
    ),
    (
        "i915 0000:00:02.0: [drm] Resetting rcs0 for preemption time out\n"
        "i915 0000:00:02.0: [drm] Xorg[812] context reset due to GPU hang\n"
        "i915 0000:00:02.0: [drm] GPU HANG: ecode 12:1:85dffffb, in Xorg [812]\n",
        ("i915: GPU hang", "warning", "0000:00:02.0", False),
    ),
    (
        "xe 0000:03:00.0: [drm] Tile0: GT0: Timedout job: seqno=5, lrc_seqno=5, guc_id=9\n",
        ("xe: GPU hang", "warning", "0000:03:00.0", False),
    ),
    (
        "NVRM: Xid (PCI:0000:3b:00): 79, pid='<unknown>', GPU has fallen off the bus.\n"
        "NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.\n"
        "NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed\n",
        ("NVIDIA Xid 79", "error", "0000:3b:00", False),
    ),
    (
        "igb 0000:3b:00.0 eno1: NETDEV WATCHDOG: CPU: 3: transmit queue 0 timed out 5064 ms\n",
        ("NETDEV WATCHDOG: igb transmit queue timed out", "warning", "eno1", False),
    ),
    (
        "------------[ cut here ]------------\n"
        "NETDEV WATCHDOG: eno2 (igb): transmit queue 0 timed out\n"
        "WARNING: CPU: 3 PID: 0 at net/sched/sch_generic.c:525 dev_watchdog+0x207/0x210\n"
        "CPU: 3 PID: 0 Comm: swapper/3 Not tainted 6.1.0 #1\n"
        "RIP: 0010:dev_watchdog+0x207/0x210\nCall Trace:\n call_timer_fn+0x24/0x130\n"
        "---[ end trace 0000000000000000 ]---\n",
        ("NETDEV WATCHDOG: igb transmit queue timed out", "warning", "eno2", False),
    ),
    (
        'irq 16: nobody cared (try booting with the "irqpoll" option)\n'
        "CPU: 0 PID: 0 Comm: swapper/0 Not tainted 6.1.0 #1\nCall Trace:\n"
        " dump_stack_lvl+0x44/0x5c\n __report_bad_irq+0x35/0xa7\n note_interrupt+0x2a/0x70\n"
        " secondary_startup_64_no_verify+0xe5/0xeb\n"
        "handlers:\n[<000000009350caa2>] usb_hcd_irq [usbcore]\nDisabling IRQ #16\n",
        ("irq: nobody cared", "warning", "irq 16", False),
    ),
    (
        "{1}[Hardware Error]: Hardware error from APEI Generic Hardware Error Source: 4\n"
        "{1}[Hardware Error]: event severity: fatal\n"
        "{1}[Hardware Error]:   section_type: memory error\n"
        "{1}[Hardware Error]:   DIMM location: CPU 0 DIMM 2\n"
        "Kernel panic - not syncing: Fatal hardware error!\nKernel Offset: disabled\n",
        ("fatal memory hardware error", "error", "CPU 0 DIMM 2", True),
    ),
    (
        "mce: Uncorrected hardware memory error in user-access at 4a1c040\n"
        "EDAC MC1: 1 UE memory read error on DIMM_B2 (channel:1 slot:0 page:0x4a1c)\n"
        "Memory failure: 0x4a1c: Sending SIGBUS to db:41 due to hardware memory corruption\n"
        "Memory failure: 0x4a1c: recovery action for dirty LRU page: Recovered\n",
        ("uncorrected memory error", "error", "DIMM_B2", True),
    ),
    (
        "mce: [Hardware Error]: CPU 6: Machine Check: 0 Bank 5: bea0000000000108\n"
        "mce: [Hardware Error]: TSC 0 ADDR 1ffff8 MISC d012000100000000\n",
        ("uncorrected machine check in bank 5", "error", "CPU 6", True),
    ),
    (
        "pcieport 0000:00:1c.0: AER: Uncorrected (Fatal) error received: 0000:03:00.0\n"
        "nvme 0000:03:00.0: PCIe Bus Error: severity=Uncorrected (Fatal), type=Data Link Layer\n"
        "nvme 0000:03:00.0:   device [144d:a808] error status/mask=00000020/00400000\n"
        "nvme 0000:03:00.0:    [ 5] SDES                   (First)\n",
        ("fatal PCIe error", "error", "0000:03:00.0", True),
    ),
    (
        "mmc0: card aaaa removed\nEXT4-fs (mmcblk0p2): shut down requested (2)\n",
        ("ext4: disk removed while mounted", "error", "mmcblk0p2", False),
    ),
    (
        "BTRFS critical (device sdb1): btrfs device id 1 has gone missing, can "
        "not maintain read-write\n"
        "BTRFS critical (device sdb1 state E): emergency shutdown\n",
        ("btrfs: disk removed while mounted", "error", "sdb1", False),
    ),
    (
        "exFAT-fs (sdc1): error, invalid access to FAT\n"
        "exFAT-fs (sdc1): Filesystem has been set read-only\n",
        ("exFAT: file system went read-only", "error", "sdc1", False),
    ),
    (
        "bcachefs (nvme0n1p3): fatal error - emergency read only\n",
        ("bcachefs: file system went read-only", "error", "nvme0n1p3", False),
    ),
    (
        "EXT2-fs (sda2): error: remounting filesystem read-only\n",
        ("EXT2: file system went read-only", "error", "sda2", False),
    ),
    (
        "UBIFS warning (ubi0:1 pid 70): ubifs_ro_mode: switched to read-only mode, error -5\n",
        ("UBIFS: file system went read-only", "error", "ubi0", False),
    ),
    (
        "gizmofs (sdd): remounting read-only\n",
        ("gizmofs: file system went read-only", "error", "sdd", False),
    ),
    (
        "gfs2: fsid=rack:home.0: about to withdraw this file system\n",
        ("GFS2: file system withdrawn", "error", "home.0", False),
    ),
    (
        "WARNING: Pool 'tank' has encountered an uncorrectable I/O failure and "
        "has been suspended.\n",
        ("ZFS: pool suspended", "error", "tank", False),
    ),
    (
        "nfs: server filer3 not responding, still trying\n"
        "nfs: server filer3 not responding, still trying\n",
        ("NFS: server not responding", "warning", "filer3", False),
    ),
    (
        "device-mapper: thin: 253:2: switching pool to read-only mode\n",
        ("dm-thin: volume stopped taking writes", "error", "253:2", False),
    ),
    (
        "e1000e 0000:00:19.0 lan: Detected Hardware Unit Hang:\n"
        "  TDH                  <22>\n"
        "buffer_info[next_to_clean]:\n"
        "PCI Status             <10>\n",
        ("e1000e: transmit queue hung", "warning", "lan", False),
    ),
    (
        "igb 0000:01:00.0: Detected Tx Unit Hang\n"
        "igb 0000:01:00.0 eno1: NETDEV WATCHDOG: CPU: 3: transmit queue 0 timed out 5064 ms\n",
        ("igb: transmit queue hung", "warning", "eno1", False),
    ),
    (
        "ixgbe 0000:04:00.1: Adapter removed\n",
        ("ixgbe: network card lost", "error", "0000:04:00.1", False),
    ),
    (
        "mlx5_core 0000:3b:00.0: poll_health:819:(pid 0): Fatal error 1 detected\n"
        "mlx5_core 0000:3b:00.0: mlx5_health_try_recover:348:(pid 9): health recovery failed\n",
        ("mlx5_core: network card lost", "error", "0000:3b:00.0", False),
    ),
    (
        "iwlwifi 0000:00:14.3: Microcode SW error detected. Restarting 0x0.\n",
        ("iwlwifi: network card's firmware stopped", "warning", "0000:00:14.3", False),
    ),
    (
        "amdgpu 0000:03:00.0: amdgpu: MES failed to respond to msg=ADD_QUEUE\n"
        "amdgpu 0000:03:00.0: amdgpu: device lost from bus!\n"
        "amdgpu 0000:03:00.0: amdgpu: GPU reset end with ret = -19\n",
        ("amdgpu: GPU fell off the bus", "error", "0000:03:00.0", False),
    ),
    (
        "nvidia-nvswitch0: SXid (PCI:0000:a9:00.0): 20034, Fatal, Link 30 LTSSM Fault Up\n",
        ("NVIDIA SXid 20034", "error", "0000:a9:00.0", True),
    ),
    (
        "NVRM: The NVIDIA GPU 0000:3b:00.0\n"
        "NVRM: (PCI ID: 10de:2330) installed in this system has\n"
        "NVRM: fallen off the bus and is not responding to commands.\n",
        ("NVIDIA Xid 79", "error", "0000:3b:00", False),
    ),
    (
        "cxl_pci 0000:0d:00.0: CXL Bus Error: severity=Uncorrectable (Fatal), t"
        "ype=Transaction Layer\n",
        ("fatal CXL error", "error", "0000:0d:00.0", True),
    ),
    (
        "pcieport 0000:00:1c.0: DPC: containment event, status:0x1f15, ERR_FATAL received\n",
        ("PCIe error contained", "error", "0000:00:1c.0", True),
    ),
    (
        "EDAC DEVICE0: UE: l2c instance: l2c0 block: cache0 count: 1 'L2 data RAM'\n",
        ("uncorrected cache or interconnect error", "error", "l2c0", True),
    ),
    (
        "NMI: PCI system error (SERR) for reason a1 on CPU 0.\n"
        "Dazed and confused, but trying to continue\n",
        ("PCI system error", "error", None, True),
    ),
]

PROVOKED_OR_CORRECTED = [
    EXT4_REQUEST + JOURNAL_LOST + READ_ONLY,
    (EXT4_SHUTDOWN + JOURNAL_LOST).replace("sda1", "loop0"),
    LOGGED,
    LOGGED + CORRECTED,
    "MCE: CPU2: machine check (Warning)  SLB Multihit DAR: c00000000a2b4000 [Recovered]\n",
    "ata2.00: unsupported device, disabling\nata2.00: disabled\n",
    "EXT4-fs (loop3): Remounting filesystem read-only\n",
    "XFS (sdb): User initiated shutdown received.\n"
    "XFS (sdb): Log I/O Error (0x6) detected at xfs_fs_goingdown+0x5/0x16 "
    "(fs/xfs/xfs_fsops.c:466).  Shutting down filesystem.\n",
    "XFS (loop0): Filesystem has been shut down due to log error (0x2).\n",
    "BTRFS info (device loop1: state EA): forced readonly\n",
    "F2FS-fs (sdb): Stopped filesystem due to reason: 1\n",
    "FAT-fs (loop2): Filesystem has been set read-only\n",
    "gfs2: fsid=syz:syz.0: about to withdraw this file system\n",
    "OCFS2: ERROR (device loop0): ocfs2_validate_inode_block: Invalid dinode\n",
    "NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x1 (Reset) to 0x0 (None)\n",
    "nvidia-nvswitch3: SXid (PCI:0000:a9:00.0): 12028, Non-fatal, Link 32 egress non-posted PRIV\n",
    "EDAC DEVICE0: CE: l2c instance: l2c0 block: cache0 count: 1 'L2 data RAM'\n",
    LOGGED + "[Hardware Error]: Deferred error, no action required.\n",
    CORRECTED.replace("8c000", "8c001") + "mce: [Hardware Error]: PROCESSOR 0:50657 TIME 1\n",
    "md/raid1:md0: Disk failure on loop1, disabling device.\n",
    "Injecting memory failure for pfn 0x4a1c at process virtual address 0x20000000\n"
    "Memory failure: 0x4a1c: recovery action for dirty LRU page: Recovered\n",
    "amdgpu 0000:03:00.0: amdgpu: ring gfx_0.0.0 timeout, but soft recovered\n",
    "NVRM: Xid (PCI:0000:3b:00): 31, pid=412, name=train, Ch 00000008, MMU Fault\n",
    "mce: [Hardware Error]: CPU 2: Machine Check: 0 Bank 7: 8c00004000010090\n",
    "{2}[Hardware Error]: Hardware error from APEI Generic Hardware Error Source: 0\n"
    "{2}[Hardware Error]: event severity: corrected\n",
    "[Hardware Error]: Corrected error, no action required.\n"
    "[Hardware Error]: CPU:0 (17:31:0) MC17_STATUS[Over|CE|MiscV]: 0xdc2040000000011b\n",
    "nvme 0000:03:00.0: PCIe Bus Error: severity=Correctable, type=Physical Layer\n",
]


def stamped(log):
    lines = enumerate(log.splitlines(keepends=True), 100)
    return "".join(f"[   41.{number:06}] {line}" for number, line in lines)


@pytest.mark.parametrize("form", [str, stamped])
@pytest.mark.parametrize(("log", "expected"), FAULTS, ids=[each[1][0] for each in FAULTS])
def test_a_burst_is_one_fault_of_one_device(log, expected, form):
    (crash,) = parse(form(log))
    assert (crash.title, crash.severity, crash.device, crash.hardware_fault) == expected
    assert crash.per_machine
    assert crash.explanation
    assert log.splitlines()[-1] in crash.report


@pytest.mark.parametrize("log", PROVOKED_OR_CORRECTED)
def test_what_was_provoked_or_corrected_is_a_notice(log):
    assert [crash.severity for crash in parse(stamped(log))] == ["notice"]


def test_two_devices_are_two_incidents_even_if_their_lines_alternate():
    log = "".join(f"sd 2:0:{n % 2}:0: rejecting I/O to offline device\n" for n in range(6))
    assert [crash.device for crash in parse(log)] == ["2:0:0:0", "2:0:1:0"]


def test_a_failure_does_not_hide_in_the_notice_before_it():
    log = "EDAC MC0: 1 CE read error on DIMM_A1 (x)\nEDAC MC0: 1 UE read error on DIMM_A1 (x)\n"
    assert [crash.severity for crash in parse(log)] == ["notice", "error"]


@pytest.mark.parametrize(
    "log",
    [
        f"[ 41.000000] {EXT4_REQUEST}[ 45.000000] {READ_ONLY}",
        EXT4_REQUEST + READ_ONLY.replace("sda1", "sdb1"),
        LOGGED + CORRECTED + UNCORRECTED,
    ],
)
def test_a_notice_takes_in_only_the_failure_that_it_accounts_for(log):
    assert [crash.severity for crash in parse(log)] == ["notice", "error"]


@pytest.mark.parametrize(
    "log",
    [
        f"[ 41.000000] {OFFLINE}[ 941.000000] {EXT4_SHUTDOWN}",
        stamped(EXT4_SHUTDOWN + READ_ONLY),
        stamped(OFFLINE + EXT4_SHUTDOWN.replace("sda1", "sdab1") + JOURNAL_LOST),
        stamped((EXT4_SHUTDOWN + JOURNAL_LOST).replace("sda1", "dm-0")),
        "sda: detected capacity change from 512 to 0\nsda: detected capacity change from 0 to 512\n"
        + EXT4_SHUTDOWN,
    ],
)
def test_a_shutdown_of_unknown_cause_pages_and_gives_both_causes(log):
    (crash,) = parse(log)
    assert (crash.title, crash.severity) == ("ext4: file system shut down", "error")
    assert "its disk was removed, or a program asked for that" in crash.explanation


@pytest.mark.parametrize(
    ("number", "rest", "severity"),
    [
        *((number, "x", "error") for number in (46, 54, 110, 136, 155, 156, 158)),
        (149, "NETIR_LINK_EVT  Fatal   XC0 i0 Link 03", "error"),
        (149, "NETIR_LINK_EVT  Nonfatal   XC0 i0 Link 03", "warning"),
        (154, "GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)", "error"),
        (187, "one that no catalogue has yet", "warning"),
        (13, "Graphics Exception", "notice"),
    ],
)
def test_an_xid_is_a_notice_only_if_it_is_known_to_be_harmless(number, rest, severity):
    (crash,) = parse(f"NVRM: Xid (PCI:0000:11:00): {number}, {rest}\n")
    assert (crash.title, crash.severity) == (f"NVIDIA Xid {number}", severity)
    assert ("carried on" in crash.explanation) == (severity == "notice")


def test_a_disk_that_stops_gets_the_kernels_hint_and_no_verdict():
    (crash,) = parse(
        "nvme nvme0: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0x10\n"
        "nvme nvme0: Does your device have a faulty power saving mode enabled?\n"
        'nvme nvme0: Try "nvme_core.x=0" and report a bug\n'
        "nvme nvme0: Disabling device after reset failure: -19\n"
    )
    assert crash.explanation == (
        "nvme0 did not recover, and was taken out of use. The kernel adds: Does your device have "
        'a faulty power saving mode enabled? Try "nvme_core.x=0" and report a bug.'
    )


def test_a_deferred_error_is_not_called_corrected():
    (crash,) = parse("mce: [Hardware Error]: CPU 2: Machine Check: 0 Bank 17: 9c2030000000011b\n")
    assert (crash.title, crash.severity, crash.cpu) == ("deferred machine check", "warning", 2)
    assert crash.explanation.endswith("a cache error; deferred.")


@pytest.mark.parametrize(
    "line",
    [
        "Bluetooth: hci3: command 0x0406 tx timeout",
        "usb 3-1: Device not responding to setup address.",
        "EXT4-fs (sda1): mounted filesystem with ordered data mode. Quota mode: none.",
        "EXT4-fs (sda1): INFO: recovery required on readonly filesystem",
        "hfsplus: Filesystem is marked locked, mounting read-only.",
        "device-mapper: thin: 253:2: switching pool to write mode",
        "nfs: server filer3 OK",
        "igb 0000:01:00.0: clearing Tx timestamp hang",
        "NVRM: The NVIDIA GPU 0000:3b:00.0",
        "mmc0: card aaaa removed",
    ],
)
def test_routine_messages_in_the_same_words_are_no_fault(line):
    assert not list(parse(stamped(f"{line}\n")))


def test_a_reset_that_was_asked_for_is_no_fault():
    log = (
        "mpt3sas_cm0: sending diag reset !!\nmpt3sas_cm0: diag reset: SUCCESS\n"
        "mpi3mr0: controller reset is triggered by sysfs invocation\n"
    )
    assert not list(parse(log))


def test_a_machine_check_on_power_and_its_oops_are_one_crash():
    (crash,) = parse(POWER_UE + "Oops: Machine check, sig: 7 [#1]\n")
    assert (crash.kind, crash.device, crash.hardware_fault) == ("machine-check", "CPU27", True)


def test_a_fault_takes_in_one_related_warning_and_no_other():
    second = BTRFS_WARN.replace("cleanup_transaction", "btrfs_sync_log")
    titles = [crash.title for crash in parse(BTRFS_STOP + BTRFS_WARN + second)]
    assert titles == ["WARNING in cleanup_transaction", "WARNING in btrfs_sync_log"]


def test_a_hung_gpu_names_the_process():
    (crash,) = parse("i915 0000:00:02.0: [drm] GPU HANG: ecode 9:1:85dffffb, in Xorg [812]\n")
    assert (crash.comm, crash.pid) == ("Xorg", 812)


@pytest.mark.parametrize(
    ("log", "meaning"),
    [
        (
            "mce: [Hardware Error]: CPU 2: Machine Check Exception: 5 Bank 7: bd80000000100090\n",
            "a memory error; uncorrected; software must act on it.",
        ),
        (
            "mce: [Hardware Error]: CPU 2: Machine Check Exception: 5 Bank 4: f200000000070005\n",
            "a parity error inside the processor; uncorrected; earlier errors were overwritten; "
            "the processor's state is corrupt.",
        ),
        ("SError Interrupt on CPU2, code 0xbe000411 -- SError\n", "a RAS error, unrecoverable."),
    ],
)
def test_a_status_word_is_decoded(log, meaning):
    (crash,) = parse(log)
    assert crash.hardware_fault
    assert crash.explanation.endswith(meaning)
