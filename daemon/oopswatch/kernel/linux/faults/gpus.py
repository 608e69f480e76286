"""GPUs that hang, are reset or fall off the bus."""

import re
from dataclasses import replace

from oopswatch.kernel.events.crash import Severity
from oopswatch.kernel.linux import shapes
from oopswatch.kernel.linux.faults.header import CORRECTED, PCI_DEVICE, fault
from oopswatch.kernel.linux.grammar import many
from oopswatch.kernel.linux.schema import Family, Header, Patterns
from oopswatch.kernel.linux.shapes import Shape

_DETAIL = Shape("GPU_DETAIL")
_NVIDIA_CARD = shapes.Hint("NVIDIA_CARD", is_commonplace=True)

PATTERNS: Patterns = {
    _NVIDIA_CARD: {
        r"NVRM: (?:The NVIDIA GPU \S+|\(PCI ID: \S+ installed in this system has)$": (
            "NVRM: The NVIDIA GPU 0000:3b:00.0"
        ),
    },
    _DETAIL: {
        r"amdgpu \S+: (?:amdgpu: )? ?(?:Process |(?:Starting|Ring) \S+ (?:ring )?reset"
        r"|(?:MODE\d|BACO) reset|GPU reset(?:\(\d+\))? (?:succeeded|end)|VRAM is lost"
        r"|[Ff]ailed to (?:evict|remove hardware queue)|MES might be)": (
            "amdgpu 0000:03:00.0: amdgpu: GPU reset(2) succeeded!"
        ),
        r"\[drm:amdgpu_job_timedout[^*]{1,20}\*ERROR\* Process ": (
            "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* Process information: process Xorg pid 812"
        ),
        r"i915 \S+: \[drm\] .{1,40} context reset due to": (
            "i915 0000:00:02.0: [drm] Xorg[812] context reset due to GPU hang"
        ),
        r"xe \S+: \[drm\] (?:\w+: )*(?:trying reset|reset (?:queued|started|done))": (
            "xe 0000:03:00.0: [drm] GT0: reset done"
        ),
    },
}

_GPU = Family(name="GPU fault", grammar=many(_DETAIL), preamble=frozenset({_NVIDIA_CARD}))

_TASK = (
    r"[Pp]rocess (?!information)(?P<comm>\S{1,16}) pid (?P<pid>[1-9]\d{0,8})",
    r"\bin (?P<comm>[^\[\n]{1,16}) \[(?P<pid>[1-9]\d{0,8})\]",
    r"pid=(?P<pid>\d{1,9}), name=(?P<comm>[^,\n]{1,16}),",
)
"""How the drivers name the process whose work hung the GPU."""

_TAGS = r"(?:amdgpu: |\[drm\S*(?: \[\w+\]\])? |\*ERROR\* |(?:Tile|GT)\d+: )*+"
_AMDGPU = rf"(?:amdgpu {PCI_DEVICE}: |(?=\[drm:amdgpu_))" + _TAGS
_I915 = rf"(?:i915 {PCI_DEVICE}: |(?=\[drm\] ))" + _TAGS
_SLOT = r"(?P<device>[0-9a-f:]{7,14})"
_NVIDIA = r"\((?:PCI:)?(?P<device>[^)]{1,30})\): "
_XE = rf"xe {PCI_DEVICE}: " + _TAGS

_EXPLANATIONS: dict[Severity, str] = {
    "notice": "A job ran too long and was cancelled. The GPU carried on.",
    "warning": "The GPU stopped answering, and the driver tried to reset it.",
    "error": "The GPU no longer answers, and is unusable until the machine is restarted.",
}


def _gpu(
    severity: Severity, title: str, pattern: str, trigger: str | tuple[str, ...], example: str
) -> Header:
    return fault(
        "gpu-error",
        severity,
        title,
        pattern=pattern,
        trigger=trigger,
        example=example,
        explanation=_EXPLANATIONS[severity],
        family=_GPU,
        details=(PCI_DEVICE, *_TASK),
    )


def _xid(
    severity: Severity, numbers: str, explanation: str, rest: str = "", *, hardware: bool = False
) -> Header:
    """NVIDIA's errors of these numbers, a regular expression whose last branch is the example.

    `rest` is a text that the line must also hold.
    """
    example = numbers.rpartition("|")[2].replace(r"\d+", "999")
    return fault(
        "xid",
        severity,
        "NVIDIA Xid {number}",
        pattern=rf"NVRM: Xid {_NVIDIA}(?P<number>{numbers})\b.*?{re.escape(rest)}",
        trigger="Xid ",
        example=f"NVRM: Xid (PCI:0000:3b:00): {example}, pid=412, name=gizmoctl, {rest}",
        explanation=explanation,
        family=_GPU,
        details=_TASK,
        hardware_fault=hardware,
    )


def _switch(severity: Severity, outcome: str, explanation: str) -> Header:
    return fault(
        "xid",
        severity,
        "NVIDIA SXid {number}",
        pattern=rf"nvidia-nvswitch\d+: SXid {_NVIDIA}(?P<number>\d+), {outcome}",
        trigger="Xid ",
        example=f"nvidia-nvswitch0: SXid (PCI:0000:a9:00.0): 20034, {outcome}, Link 30",
        explanation=explanation,
        hardware_fault=True,
    )


_OFF_THE_BUS = _xid("error", "79", "The GPU has fallen off the bus.")
_NVLINK_5 = "144|145|146|147|148|149|150"

HEADERS = (
    _gpu(
        "notice",
        "amdgpu: job timed out",
        _AMDGPU + r"ring \S+ timeout, but soft recovered",
        "soft recovered",
        "amdgpu 0000:03:00.0: amdgpu: ring gfx_0.0.0 timeout, but soft recovered",
    ),
    _gpu(
        "warning",
        "amdgpu: GPU hang",
        _AMDGPU + r"(?:ring \S+ timeout|GPU reset begin|MES(?:\(\d\))? failed to respond)",
        ("signaled seq", "GPU reset", "d to respond"),
        "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, signaled seq=7",
    ),
    _gpu(
        "error",
        "amdgpu: GPU reset failed",
        _AMDGPU + r"(?:GPU reset\(\d+\) failed|GPU Recovery Failed)",
        ("GPU reset", "GPU Recov"),
        "amdgpu 0000:03:00.0: amdgpu: GPU reset(3) failed",
    ),
    _gpu(
        "error",
        "amdgpu: GPU fell off the bus",
        _AMDGPU + "device lost from bus",
        "lost from bus",
        "amdgpu 0000:03:00.0: amdgpu: device lost from bus!",
    ),
    _gpu(
        "warning",
        "i915: GPU hang",
        _I915 + r"(?:GPU HANG: |Resetting \w+ for )",
        ("GPU HANG", "Resetting "),
        "i915 0000:00:02.0: [drm] GPU HANG: ecode 9:1:85dffffb, in Xorg [812]",
    ),
    _gpu(
        "error",
        "i915: GPU reset failed",
        _I915 + "(?:Failed to reset chip|Failed to .{1,30}, declaring it wedged)",
        ("reset chip", "wedged"),
        "i915 0000:00:02.0: [drm] *ERROR* GT0: Failed to reset chip",
    ),
    _gpu(
        "warning",
        "xe: GPU hang",
        _XE + "(?:Engine reset: |Timedout job: )",
        ("Engine reset", "Timedout job"),
        "xe 0000:03:00.0: [drm] GT0: Engine reset: engine_class=rcs, logical_mask: 0x1, guc_id=9",
    ),
    _gpu(
        "error",
        "xe: GPU reset failed",
        _XE + r"(?:reset failed \(|CRITICAL: Xe has declared device \S+ as wedged)",
        ("reset failed (", "wedged"),
        "xe 0000:03:00.0: [drm] *ERROR* GT0: reset failed (-ETIMEDOUT)",
    ),
    _gpu(
        "warning",
        "{driver}: GPU hang",
        rf"(?P<driver>radeon|nouveau) {PCI_DEVICE}: (?:DRM: )?GPU lockup",
        "GPU lockup",
        "radeon 0000:03:00.0: GPU lockup (current fence id 0x1 last fence id 0x2 on ring 0)",
    ),
    _OFF_THE_BUS,
    # The same fault without its Xid, in one line or three. An Xid leaves out the PCI function.
    replace(
        _OFF_THE_BUS,
        pattern=rf"NVRM: (?:GPU (?:at )?(?:PCI:)?{_SLOT}(?:\.\d)?:? (?:GPU )?has )?fallen off",
        details=(rf"The NVIDIA GPU {_SLOT}",),
        trigger="f the bus",
        example="NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.",
        title="NVIDIA Xid 79",
    ),
    _xid("error", "48|64|95|140", "The GPU's memory has uncorrected errors.", hardware=True),
    _xid("warning", "92|94", "The GPU's memory has errors, so far contained.", hardware=True),
    _xid("error", "54", "The GPU lacks its auxiliary power.", hardware=True),
    _xid("error", "74", "An NVLink connection of the GPU failed.", hardware=True),
    _xid("error", _NVLINK_5, "An NVLink connection of the GPU failed.", " Fatal", hardware=True),
    _xid("warning", _NVLINK_5, "An NVLink connection of the GPU has errors.", hardware=True),
    _xid("error", "62|119|120|143", "The GPU's firmware stopped."),
    _xid("error", "46|110|136|155|156|158", "The GPU needs a reset."),
    _xid("notice", "154", "The GPU needs no more recovery.", "to 0x0 (None)"),
    _xid("error", "154", "The driver asks for a recovery, which its message names."),
    _xid("warning", "8|32|38|44|61|109", "The GPU stopped on a job."),
    _xid("notice", "63|121", CORRECTED, hardware=True),
    _xid("notice", "11|13|25|31|43|45|68|69", "Usually a program's fault. The GPU carried on."),
    _xid("warning", r"\d+", "The driver reported an error. NVIDIA's Xid catalogue describes it."),
    _switch("error", "Fatal", "An NVSwitch failed, and the GPUs on it need a reset."),
    _switch("notice", "Non-fatal", "An NVSwitch reported an error, and carried on."),
)
