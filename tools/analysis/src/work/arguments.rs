//! The arguments that PyTorch's profiler records for an operator.
//!
//! With `record_shapes=True` there are lists with an entry for each argument: `Input Dims`,
//! `Input type` and, since PyTorch 2.1, `Concrete Inputs`, which has scalars and short lists as text.

use kernscope_trace::{DataType, unpack_arguments};
use serde_json::Value;

pub(super) struct Arguments<'a> {
    packed: &'a str,
    dimensions: Value,
    types: Value,
    values: Value,
}

/// A tensor's element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Element {
    pub bytes: u128,
    /// `Unknown` for a type that no device has a peak for.
    pub data_type: DataType,
}

impl Element {
    /// The type with this name in C++, such as `c10::BFloat16`, or as a `ScalarType`, such as `Float`.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.trim_start_matches("c10::").to_ascii_lowercase();
        let (bytes, data_type) = match name.as_str() {
            "double" => (8, DataType::F64),
            "float" => (4, DataType::F32),
            "half" => (2, DataType::F16),
            "bfloat16" => (2, DataType::Bf16),
            "char" | "signed char" | "byte" | "unsigned char" => (1, DataType::Int8),
            "bool" => (1, DataType::Unknown),
            "short" | "short int" | "uint16" => (2, DataType::Unknown),
            "int" | "uint32" => (4, DataType::Unknown),
            "long" | "long int" | "long long" | "uint64" | "complexfloat" => (8, DataType::Unknown),
            "complexdouble" => (16, DataType::Unknown),
            _ if name.starts_with("float8") => (1, DataType::F8),
            _ => return None,
        };
        Some(Self { bytes, data_type })
    }
}

impl<'a> Arguments<'a> {
    pub fn new(packed: &'a str) -> Self {
        let list = |key| find(packed, key).and_then(|text| serde_json::from_str(text).ok());
        let [dimensions, types, values] = ["Input Dims", "Input type", "Concrete Inputs"]
            .map(|key| list(key).unwrap_or_default());
        Self { packed, dimensions, types, values }
    }

    /// An argument of the event itself, such as `Collective name`.
    pub fn text(&self, key: &str) -> Option<&'a str> {
        find(self.packed, key)
    }

    /// The sizes of a tensor. They are empty for an argument that is no tensor.
    pub fn shape(&self, at: usize) -> Option<Vec<u64>> {
        self.dimensions.get(at)?.as_array()?.iter().map(size).collect()
    }

    /// The type of a tensor as it was recorded. `None` in a trace that has no types.
    pub fn type_name(&self, at: usize) -> Option<&str> {
        self.types.get(at)?.as_str()
    }

    pub fn flag(&self, at: usize) -> Option<bool> {
        flag(self.value(at)?)
    }

    pub fn flags(&self, at: usize) -> Option<Vec<bool>> {
        self.items(at)?.map(flag).collect()
    }

    pub fn integer(&self, at: usize) -> Option<i64> {
        self.value(at)?.parse().ok()
    }

    /// The entry for one axis of a list such as a stride, in which one entry stands for all axes.
    pub fn along(&self, at: usize, axis: usize) -> Option<i64> {
        let items: Vec<_> = self.items(at)?.collect();
        items.get(if items.len() == 1 { 0 } else { axis })?.parse().ok()
    }

    fn value(&self, at: usize) -> Option<&str> {
        self.values.get(at)?.as_str()
    }

    fn items(&self, at: usize) -> Option<impl Iterator<Item = &str>> {
        Some(self.value(at)?.strip_prefix('[')?.strip_suffix(']')?.split(',').map(str::trim))
    }
}

/// Old traces write `Input dims`.
fn find<'a>(packed: &'a str, wanted: &str) -> Option<&'a str> {
    unpack_arguments(packed).find(|(key, _)| key.eq_ignore_ascii_case(wanted)).map(|(_, text)| text)
}

/// A tool that rewrites JSON may turn `512` into `512.0` or `"512"`.
fn size(value: &Value) -> Option<u64> {
    let whole = value.as_f64().filter(|size| *size >= 0.0 && size.fract() == 0.0);
    value.as_u64().or(whole.map(|size| size as u64)).or_else(|| value.as_str()?.parse().ok())
}

fn flag(text: &str) -> Option<bool> {
    match text {
        "True" | "true" | "1" => Some(true),
        "False" | "false" | "0" => Some(false),
        _ => None,
    }
}
