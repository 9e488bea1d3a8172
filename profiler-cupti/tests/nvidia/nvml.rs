//! Our declarations of NVML, against `nvml.h`.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use kernscope_core::trace::gpu_metrics::Throttling;
use kernscope_cupti::sys::nvml::{FieldValue, Memory, NvmlFunctions, constants};

use crate::headers::SIZES;
use crate::toolkit::tools;

/// Compiles an assertion of each condition, and returns the compiler's errors.
fn errors(conditions: impl IntoIterator<Item = String>) -> String {
    let mut compiler = Command::new("g++")
        .args(["-w", "-fsyntax-only", "-xc++", "-", "-I"])
        .arg(tools().join("nvml-13.0/nvidia/cu13/include"))
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("the compiler starts");
    let mut source = format!("#include <stddef.h>\n#include <nvml.h>\n{SIZES}");
    source.extend(conditions.into_iter().map(|it| format!("static_assert({it}, \"{it}\");\n")));
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    String::from_utf8(compiler.wait_with_output().unwrap().stderr).unwrap()
}

/// The conditions that a struct has the size of a C type, and each field its member's offset and size.
macro_rules! layout {
    ($ours:ty = $theirs:literal { $($field:ident = $member:literal),+ }) => {[
        format!("sizeof({}) == {}", $theirs, size_of::<$ours>()),
        $(format!(
            "offsetof({0}, {1}) == {2} && sizeof({0}::{1}) == {3}",
            $theirs, $member, offset_of!($ours, $field), size_of_val(&<$ours>::default().$field),
        )),+
    ]};
}

#[test]
#[ignore = "needs NVIDIA's headers and a C++ compiler"]
fn every_declaration_of_nvml_matches_its_header() {
    let mut conditions = vec![
        format!("nvmlMemory_v2 == {}", Memory::VERSION),
        format!("nvmlClocksThrottleReasonGpuIdle == {}", Throttling::IDLE),
    ];
    conditions.extend(constants::ALL.iter().map(|(name, value)| format!("{name} == {value}")));
    for (bit, name, _) in Throttling::REASONS {
        conditions.push(format!("nvmlClocksThrottleReason{name} == {bit}"));
    }
    for function in NvmlFunctions::ALL {
        let sizes: String = function.parameter_sizes.iter().map(usize::to_string).collect();
        conditions.push(format!("sizes(&{}) == 4{sizes}ul", function.name));
    }
    conditions.extend(layout!(Memory = "nvmlMemory_v2_t" { version = "version", used = "used" }));
    conditions.extend(layout!(FieldValue = "nvmlFieldValue_t" {
        field_id = "fieldId",
        scope_id = "scopeId",
        value_type = "valueType",
        status = "nvmlReturn",
        value = "value"
    }));
    assert_eq!(errors(conditions), "");
    assert!(errors(["NVML_CLOCK_SM == 0".into()]).contains("static assertion failed"));
}
