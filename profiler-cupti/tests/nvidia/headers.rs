//! Every offset, size, constant and signature that the back end uses, as the compiler sees them.

use std::collections::BTreeSet;
use std::process::Command;

use kernscope_cupti::api::classify;
use kernscope_cupti::sys::layout::{self, FieldLayout};
use kernscope_cupti::sys::{CuptiFunctions, DriverFunctions, constants};

use crate::toolkit::{Toolkit, VERSIONS};

const MAIN: &str = "int main(void) { return 0; }\n";
/// A function whose digits are the sizes of a function's result and parameters.
pub const SIZES: &str =
    "template <class R, class... P> constexpr unsigned long sizes(R (*)(P...)) {
    unsigned long digits = sizeof(R);
    ((digits = digits * 10 + sizeof(P)), ...);
    return digits;
}\n";

fn field_check(owner: &str, member: &str, offset: usize, size: usize) -> String {
    format!(
        "_Static_assert(offsetof({owner}, {member}) == {offset} \
         && sizeof((({owner} *)0)->{member}) == {size}, \"{owner}.{member}\");\n"
    )
}

fn layout_check(toolkit: &Toolkit, field: &FieldLayout) -> String {
    field_check(&toolkit.type_name(field.owner), field.member, field.offset, field.size)
}

#[track_caller]
fn assert_compiles(toolkit: &Toolkit, compiler: &str, checks: impl IntoIterator<Item = String>) {
    let source: String = checks.into_iter().chain([MAIN.to_owned()]).collect();
    toolkit.run(compiler, &source).unwrap_or_else(|errors| panic!("{errors}"));
}

#[test]
#[ignore = "needs NVIDIA's headers and a C compiler"]
fn fields_lie_where_we_read_them() {
    for toolkit in VERSIONS.map(Toolkit::new) {
        // State callbacks came in 12.2.
        let exists =
            |field: &&FieldLayout| toolkit.version != "11.8" || field.owner != "CUpti_StateData";
        let fields = layout::ALL.iter().filter(exists);
        assert_compiles(&toolkit, "gcc", fields.map(|field| layout_check(&toolkit, field)));
    }
}

#[test]
#[ignore = "needs NVIDIA's headers and a C compiler"]
fn a_wrong_offset_fails_the_check() {
    let toolkit = Toolkit::new("12.9");
    let wrong =
        FieldLayout { owner: "CUpti_ActivityKernel*", member: "start", offset: 24, size: 8 };
    let errors = toolkit.run("gcc", &(layout_check(&toolkit, &wrong) + MAIN)).unwrap_err();
    assert!(
        errors.contains("static assertion failed: \"CUpti_ActivityKernel9.start\""),
        "{errors}"
    );
}

#[test]
#[ignore = "needs NVIDIA's headers and a C compiler"]
fn constants_have_nvidias_values() {
    for toolkit in VERSIONS.map(Toolkit::new) {
        let added_later = ["CUPTI_ERROR_MIG", "CUPTI_ERROR_SLI", "CUPTI_ERROR_WSL"];
        let absent = |name: &str| {
            let is_new_error = added_later.iter().any(|new| name.starts_with(new));
            match toolkit.version {
                "11.8" => is_new_error || name.contains("_STATE"),
                "12.4" => is_new_error,
                _ => false,
            }
        };
        let checks =
            constants::ALL.iter().filter(|(name, _)| !absent(name)).map(|(name, value)| {
                format!("_Static_assert((uint32_t)(uintptr_t)({name}) == {value}u, \"{name}\");\n")
            });
        assert_compiles(&toolkit, "gcc", checks);
    }
}

#[test]
#[ignore = "needs NVIDIA's headers and a C compiler"]
fn parameters_lie_where_we_read_them() {
    for toolkit in VERSIONS.map(Toolkit::new) {
        let mut checks = Vec::new();
        for name in toolkit.callback_names("DRIVER") {
            // An ID can outlive its function, and then has no struct and never fires.
            let owner = format!("{name}_params");
            let declared = toolkit.headers.contains(&format!(" {owner};"));
            for param in
                classify(name).filter(|_| declared).iter().flat_map(|api| api.role.params())
            {
                let member = match (name, param.member) {
                    ("cuGraphLaunch_ptsz", "hGraph") => "hGraphExec",
                    (_, member) => member,
                };
                checks.push(field_check(&owner, member, param.field.offset.into(), 8));
            }
        }
        assert!(checks.len() > 90, "only {} parameters in {}", checks.len(), toolkit.version);
        assert_compiles(&toolkit, "gcc", checks);
    }
}

#[test]
#[ignore = "needs NVIDIA's headers and a C++ compiler"]
fn functions_take_the_parameters_that_we_pass() {
    let mut unchecked = BTreeSet::new();
    for toolkit in VERSIONS.map(Toolkit::new) {
        let driver =
            std::fs::read_to_string(toolkit.files("include", "cuda.h").next().unwrap()).unwrap();
        let mut checks = vec![SIZES.to_owned()];
        for function in DriverFunctions::ALL.iter().chain(CuptiFunctions::ALL) {
            let name = function.name;
            // Some symbols are declared under an alias, as `#define cuDeviceTotalMem cuDeviceTotalMem_v2`.
            let mentions =
                [format!("CUDAAPI {name}("), format!(" {name}\n"), format!("CUPTIAPI {name}(")];
            if !mentions.iter().any(|text| driver.contains(text) || toolkit.headers.contains(text))
                && !name.ends_with("_v2")
            {
                unchecked.insert(name);
                continue;
            }
            let sizes: String = function.parameter_sizes.iter().map(usize::to_string).collect();
            checks.push(format!("static_assert(sizes(&{name}) == 4{sizes}ul, \"{name}\");\n"));
        }
        assert_compiles(&toolkit, "g++", checks);
    }
    // The first two take no parameters and have a header of their own. The others came in 12.9 and 12.3.
    let expected = [
        "cuProfilerStart",
        "cuProfilerStop",
        "cuptiActivityEnableCudaEventDeviceTimestamps",
        "cuptiGetGraphExecId",
    ];
    assert_eq!(Vec::from_iter(unchecked), expected);
}

#[test]
#[ignore = "needs NVIDIA's driver library"]
fn the_real_driver_exports_every_function_that_we_call() {
    let path = crate::toolkit::tools().join("cuda-driver/cuda-compat/libcuda.so.1");
    // SAFETY: the library is NVIDIA's, and its symbols are only looked up.
    unsafe {
        let driver = libloading::Library::new(path).unwrap();
        for function in DriverFunctions::ALL {
            assert!(driver.get::<usize>(function.name).is_ok(), "no {}", function.name);
        }
        std::mem::forget(driver);
    }
}

#[test]
#[ignore = "needs NVIDIA's ptxas"]
fn the_embedded_ptx_assembles_for_old_and_new_gpus() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let folder = tempfile::tempdir().unwrap();
    for (version, target) in
        [("11.8", "sm_52"), ("11.8", "sm_86"), ("12.9", "sm_90"), ("12.9", "sm_120")]
    {
        let ptxas = Toolkit::new(version).files("bin", "ptxas").next().unwrap();
        for source in [
            "profiler-cupti/src/probe.ptx",
            "examples/cuda/src/kernels.ptx",
            "examples/cuda/src/matmul.ptx",
        ] {
            let output = Command::new(&ptxas)
                .args(["--warning-as-error", "-arch", target, "-o"])
                .args([folder.path().join("out.cubin"), root.join(source)])
                .output()
                .unwrap();
            let errors = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "{source} for {target}: {errors}");
        }
    }
}
