//! Reads the titles of XLA's GPU runtime as the ops of a program, so that JAX's kernels land on its
//! `named_scope`s.
//!
//! On the thread that launches a module's kernels, or adds them to a CUDA graph, XLA opens
//!
//! ```text
//! XlaModule:#prefix=jit(step)/model,hlo_module=jit_step,program_id=7#
//!     Thunk:#name=attention/dot_general,hlo_op=gemm_fusion.1#
//! ```
//!
//! `prefix` is what the `op_name`s of all instructions begin with, and `name` is the rest of one. For
//! a fusion, it is what the fused instructions have in common.

use std::cell::Cell;
use std::collections::HashMap;

use kernscope_core::program::{Builder, OpId, Place, Program, Running};
use kernscope_core::{TableLock, backend};
use kernscope_formats::op_name;
use rustc_hash::FxBuildHasher;

const MODULE: &str = "XlaModule:#";
const THUNK: &str = "Thunk:#";

/// JAX's primitives that commonly end an `op_name`. A fusion's name may end in a scope instead, and
/// only this list tells the two apart. A primitive that it lacks shows as one more scope.
const PRIMITIVES: &str = "abs add add_any all_gather all_to_all and argmax argmin atan2 \
    bitcast_convert_type broadcast_in_dim ceil cholesky clamp concatenate conv_general_dilated \
    convert_element_type copy cos cumlogsumexp cummax cumprod cumsum custom_call div dot_general \
    dynamic_slice dynamic_update_slice eq erf erf_inv erfc exp exp2 expm1 ffi_call fft floor gather \
    ge gt integer_pow iota is_finite le log log1p logistic lt max min mul ne neg not or pad \
    pallas_call pow ppermute psum random_bits reduce reduce_and reduce_max reduce_min reduce_or \
    reduce_precision reduce_prod reduce_scatter reduce_sum reduce_window_max reduce_window_sum rem \
    reshape rev round rsqrt scatter scatter-add select_and_scatter_add select_n shift_left \
    shift_right_arithmetic shift_right_logical sign sin slice sort split sqrt square squeeze sub tan \
    tanh threefry2x32 top_k transpose triangular_solve xor";

/// A program of one op for each pair of titles, which are interned and so known by their addresses.
static PROGRAMS: TableLock<HashMap<[usize; 2], Program, FxBuildHasher>> =
    TableLock::new(HashMap::with_hasher(FxBuildHasher));

thread_local! {
    /// The title of the module that the thread is running.
    static MODULE_TITLE: Cell<&'static str> = const { Cell::new("") };
}

/// Whether `title` is a module's or a thunk's.
pub fn is_op(title: &[u8]) -> bool {
    [MODULE, THUNK].iter().any(|kind| title.starts_with(kind.as_bytes()))
}

/// The kind alone of XLA's other titles, such as `XlaPass` for `XlaPass:#name=cse,module=m#`.
pub fn without_fields(title: &str) -> &str {
    match title.split_once(":#") {
        Some((kind, _)) if kind.starts_with("Xla") && !is_op(title.as_bytes()) => kind,
        _ => title,
    }
}

/// Keeps a module or a thunk current on this thread.
pub struct OpenOp {
    domain: usize,
    outer_module: &'static str,
    _running: Option<Running>,
}

#[cold]
pub fn open(domain: usize, title: &'static [u8]) -> OpenOp {
    let title = str::from_utf8(title).unwrap_or_default();
    let outer_module = MODULE_TITLE.get();
    let running = if title.starts_with(MODULE) {
        MODULE_TITLE.set(title);
        run(title, "")
    } else {
        run(outer_module, title)
    };
    // `kernscope-xla` has the module itself. Where a program uses it, its ops replace these.
    backend::push_library_range(domain, title);
    OpenOp { domain, outer_module, _running: running }
}

impl Drop for OpenOp {
    fn drop(&mut self) {
        backend::pop_library_range(self.domain);
        MODULE_TITLE.set(self.outer_module);
    }
}

fn run(module: &'static str, thunk: &'static str) -> Option<Running> {
    let key = [module, thunk].map(|title| title.as_ptr().addr());
    let program = PROGRAMS.with(|programs| programs.get(&key).cloned())?.unwrap_or_else(|| {
        let mut builder = Builder::new(field(module, "hlo_module"));
        builder.op_at(field(thunk, "hlo_op"), places(module, thunk));
        let program = builder.finish();
        PROGRAMS.with(|programs| programs.insert(key, program.clone()));
        program
    });
    Some(program.run(OpId(0)))
}

fn places(module: &str, thunk: &str) -> Vec<Place> {
    let (prefix, name) = (field(module, "prefix"), field(thunk, "name"));
    // XLA gives the whole name if it doesn't begin with the prefix.
    let is_whole = prefix.is_empty() || name.split('/').next() == prefix.split('/').next();
    let mut whole = if is_whole { name.to_owned() } else { format!("{prefix}/{name}") };
    let last = whole.rsplit('/').next().unwrap_or_default();
    let primitive = last.split('[').next().unwrap_or_default();
    if !PRIMITIVES.split(' ').any(|known| known == primitive) {
        whole.push('/');
    }
    let place = |name: op_name::OpName| Place::new(name.scopes, "", 0).with_tag(name.tag);
    op_name::parse(&whole).into_iter().map(place).collect()
}

/// A value from `Kind:#key=value,key=value#`, or nothing. Only the first value may hold any text.
fn field<'a>(title: &'a str, key: &str) -> &'a str {
    let fields = title.split_once(":#").map_or("", |(_, rest)| rest.trim_end_matches('#'));
    let first_fixed = [",hlo_module=", ",hlo_op="].iter().find_map(|next| fields.rfind(next));
    let (free, fixed) = fields.split_at(first_fixed.unwrap_or(0));
    let mut fields = fixed.split(',').chain([free]);
    fields.find_map(|field| field.strip_prefix(key)?.strip_prefix('=')).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(module: &str, thunk: &str) -> String {
        places(module, thunk).iter().map(|place| place.path().join("/")).collect()
    }

    #[test]
    fn a_thunk_is_under_the_modules_prefix_and_its_own_scopes() {
        let module = "XlaModule:#prefix=jit(f)/model,hlo_module=jit_f,program_id=7#";
        let cases = [
            ("Thunk:#name=attn/dot_general,hlo_op=dot.1#", "jit(f)/model/attn"),
            ("Thunk:#name=transpose(jvp(mlp))/fft[n=(4, 4)],hlo_op=fft#", "jit(f)/model/mlp"),
            (
                "Thunk:#name=attn/softmax,hlo_op=fusion.2,unique_hlo_op_id=9#",
                "jit(f)/model/attn/softmax",
            ),
            ("Thunk:#name=jit(f)/loss/add,hlo_op=add#", "jit(f)/loss"),
            ("Thunk:#name=,hlo_op=fusion#", "jit(f)/model"),
            ("Thunk:#hlo_op=copy.3#", "jit(f)/model"),
            ("", "jit(f)/model"),
        ];
        for (thunk, expected) in cases {
            assert_eq!(path(module, thunk), expected, "{thunk}");
        }
        let bare = "XlaModule:#hlo_module=m,program_id=1#";
        assert_eq!(path(bare, "Thunk:#name=a/b/tanh,hlo_op=t#"), "a/b");
        assert_eq!((field(bare, "hlo_module"), field(module, "hlo_module")), ("m", "jit_f"));
    }
}
