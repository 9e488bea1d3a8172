//! Offers this copy's runtime to the other copies of the SDK in the process. See [`crate::runtime`].

#![allow(unsafe_code)]

use crate::backend::dispatch::PortCalls;
use crate::backend::registry::RegistryCalls;
use crate::measure::{MeasureCalls, MeasuredWorkCalls};
use crate::recorder::RecorderCalls;
use crate::runtime::Table;
use crate::stacks::StackCalls;
use crate::table::{name, origin, scope, site};
use crate::thread::amounts::CounterCalls;
use crate::thread::{InstantCalls, KeyedCalls, RangeCalls, SuspendCalls, TokenCalls};
use crate::work::WorkCalls;
use crate::{clock, injection, setting, step, thread_names};

/// Nothing in Rust need refer to it, so `used` is what brings it and its note into the link. Under
/// feature `off` there is no note, because a program that only annotates must link nothing of ours.
#[cfg_attr(not(feature = "off"), used)]
static TABLE: Table = Table::new()
    .with::<clock::ClockCalls>()
    .with::<name::NameCalls>()
    .with::<site::SiteCalls>()
    .with::<scope::ScopeCalls>()
    .with::<step::StepCalls>()
    .with::<RangeCalls>()
    .with::<KeyedCalls>()
    .with::<InstantCalls>()
    .with::<SuspendCalls>()
    .with::<TokenCalls>()
    .with::<setting::SettingCalls>()
    .with::<PortCalls>()
    .with::<RegistryCalls>()
    .with::<origin::OriginCalls>()
    .with::<MeasureCalls>()
    .with::<RecorderCalls>()
    .with::<injection::InjectionCalls>()
    .with::<thread_names::ThreadNameCalls>()
    .with::<CounterCalls>()
    .with::<WorkCalls>()
    .with::<MeasuredWorkCalls>()
    .with::<StackCalls>();

// `runtime::notes` reads this, and has its layout.
#[cfg(not(feature = "off"))]
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
std::arch::global_asm!(
    ".pushsection .note.kernscope, \"a\", %note",
    ".balign 4",
    ".long 10, 8, {version}",
    ".asciz \"kernscope\"",
    ".balign 4",
    ".hidden {table}",
    ".quad {table} - .",
    ".popsection",
    version = const crate::runtime::VERSION,
    table = sym TABLE,
);

/// Makes sure that a program which calls this offers its runtime, even if it links the SDK as a C
/// static library, from which a linker takes only what is referred to.
pub fn link_runtime() {
    if crate::mode::ENABLED {
        std::hint::black_box(&TABLE);
    }
}
