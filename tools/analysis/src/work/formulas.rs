//! The work of PyTorch's operators, from their arguments.
//!
//! A multiply-add is two FLOPs, a bias is none, and causal attention is half. Bytes are the least
//! that must move: each input and output once. An operator has no model if its arguments don't
//! determine its work. Sizes are untrusted, so a product that overflows has no model either.

use kernscope_trace::DataType;

use super::arguments::{Arguments, Element};

/// How to find an operator's work. The numbers are the positions of arguments.
#[derive(Debug, Clone, Copy)]
pub(super) enum Formula {
    /// The second factor follows the first.
    Matmul {
        first: usize,
        bias: Option<usize>,
        output: Output,
    },
    /// The input and the weight come first. Padding and dilation follow the stride, and `transposed`
    /// is followed by the output's padding and the groups.
    Convolution {
        stride: usize,
        transposed: Option<usize>,
    },
    ConvolutionBackward,
    Attention(Attention),
    Collective,
}

/// What a matmul writes.
#[derive(Debug, Clone, Copy)]
pub(super) enum Output {
    /// A matrix for each batch, of the factors' type.
    Plain,
    /// The sum of the batches' matrices.
    Summed,
    /// 32-bit integers.
    Int32,
    /// The type whose `ScalarType` code is in this argument, if it has one.
    TypeAt(usize),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Attention {
    /// Whether a gradient comes before the query, the key and the value.
    backward: bool,
    /// Whether the shapes are batch, heads, sequence, depth. Otherwise the sequence is second.
    heads_second: bool,
    causal: usize,
    /// The left size of a sliding window, if the operator has one.
    window: Option<usize>,
}

impl Formula {
    /// The formula of the operator with this name. Composite operators such as `aten::linear` have
    /// none, since they call one that does.
    pub fn of(operator: &str) -> Option<Self> {
        let matmul = |first, bias, output| Self::Matmul { first, bias, output };
        let convolution = |stride, transposed| Self::Convolution { stride, transposed };
        let attention = |heads_second, causal, window| {
            let backward = operator.ends_with("backward");
            Self::Attention(Attention { backward, heads_second, causal, window })
        };
        Some(match operator.strip_prefix("aten::").unwrap_or("") {
            "mm" | "bmm" | "mv" => matmul(0, None, Output::Plain),
            "addmm" | "addmm_" | "_addmm_activation" | "baddbmm" | "baddbmm_" | "addmv"
            | "addmv_" => matmul(1, Some(0), Output::Plain),
            "addbmm" | "addbmm_" => matmul(1, Some(0), Output::Summed),
            "_int_mm" => matmul(0, None, Output::Int32),
            "_scaled_mm" => matmul(0, None, Output::TypeAt(6)),
            "_scaled_mm_v2" => matmul(0, None, Output::TypeAt(9)),

            "convolution" | "_convolution" => convolution(3, Some(6)),
            "cudnn_convolution_relu" | "miopen_convolution_relu" => convolution(3, None),
            "cudnn_convolution_add_relu" | "miopen_convolution_add_relu" => convolution(5, None),
            "convolution_backward" => Self::ConvolutionBackward,

            "_scaled_dot_product_flash_attention"
            | "_scaled_dot_product_flash_attention_for_cpu" => attention(true, 4, None),
            "_scaled_dot_product_efficient_attention" | "_scaled_dot_product_cudnn_attention" => {
                attention(true, 6, None)
            }
            "_scaled_dot_product_fused_attention_overrideable" => attention(true, 5, None),
            "_scaled_dot_product_flash_attention_backward"
            | "_scaled_dot_product_efficient_attention_backward" => attention(true, 11, None),
            "_scaled_dot_product_flash_attention_for_cpu_backward" => attention(true, 7, None),
            "_scaled_dot_product_cudnn_attention_backward" | "_cudnn_attention_backward" => {
                attention(true, 14, None)
            }
            "_scaled_dot_product_fused_attention_overrideable_backward" => {
                attention(true, 13, None)
            }
            "_cudnn_attention_forward" => attention(true, 10, None),
            "_flash_attention_forward" => attention(false, 8, Some(11)),
            "_flash_attention_backward" => attention(false, 11, Some(15)),
            _ => match operator {
                "flash_attn::_flash_attn_forward" => attention(false, 5, Some(6)),
                "flash_attn::_flash_attn_backward" => attention(false, 11, Some(12)),
                "record_param_comms" => Self::Collective,
                _ => return None,
            },
        })
    }

    /// The work of one call with these arguments.
    pub fn apply(self, arguments: &Arguments<'_>) -> Option<Model> {
        Some(Model::Compute(match self {
            Self::Matmul { first, bias, output } => matmul(arguments, first, bias, output)?,
            Self::Convolution { stride, transposed } => convolution(arguments, stride, transposed)?,
            Self::ConvolutionBackward => convolution_backward(arguments)?,
            Self::Attention(layout) => attention(arguments, layout)?,
            Self::Collective => return collective(arguments).map(Model::Collective),
        }))
    }
}

/// What one call of an operator does.
#[derive(Debug, Clone)]
pub(super) enum Model {
    Compute(Compute),
    Collective(Collective),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Compute {
    pub kind: &'static str,
    pub backward: bool,
    /// The inputs' sizes and whatever else decides the work, as people write them.
    pub shape: String,
    pub flops: u128,
    /// `None` if the trace has no types.
    pub bytes: Option<u128>,
    pub data_type: DataType,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Collective {
    pub name: &'static str,
    pub group_size: u64,
    /// The whole buffer: the larger of the input and the output.
    pub bytes: u128,
    /// The process group's name and ranks.
    pub group: String,
}

/// The product, if it leaves room to add up any number of calls.
fn product(sizes: impl IntoIterator<Item = u64>) -> Option<u128> {
    sizes.into_iter().try_fold(1_u64, u64::checked_mul).map(u128::from)
}

fn elements(shape: &[u64]) -> Option<u128> {
    product(shape.iter().copied())
}

fn written(shape: &[u64]) -> String {
    shape.iter().map(u64::to_string).collect::<Vec<_>>().join("×")
}

/// The element of the tensor at `at`, or `Some(None)` if the trace has no types. A type that we
/// don't know, such as a complex or a packed one, takes other arithmetic and gives `None`.
fn element(arguments: &Arguments<'_>, at: usize) -> Option<Option<Element>> {
    match arguments.type_name(at) {
        Some(name) => Element::named(name).map(Some),
        None => Some(None),
    }
}

fn data_type(element: Option<Element>) -> DataType {
    element.map_or(DataType::Unknown, |element| element.data_type)
}

fn matmul(
    arguments: &Arguments<'_>,
    first: usize,
    bias: Option<usize>,
    output: Output,
) -> Option<Compute> {
    let (a, b) = (arguments.shape(first)?, arguments.shape(first + 1)?);
    let (batches, m, k, n) = match (&a[..], &b[..]) {
        (&[m, k], &[rows]) if rows == k => (1, m, k, 1),
        (&[m, k], &[rows, n]) if rows == k => (1, m, k, n),
        (&[batches, m, k], &[_, rows, n]) if rows == k => (batches, m, k, n),
        _ => return None,
    };
    let element = element(arguments, first)?;
    let bytes = element.and_then(|Element { bytes: size, .. }| {
        let (matrices, output_size) = match output {
            Output::Plain => (batches, size),
            Output::Summed => (1, size),
            Output::Int32 => (batches, 4),
            Output::TypeAt(at) => match arguments.integer(at) {
                Some(5 | 15) => (batches, 2),
                Some(6) => (batches, 4),
                _ => (batches, size),
            },
        };
        let bias = match bias {
            Some(at) => elements(&arguments.shape(at)?)?,
            None => 0,
        };
        Some(
            size * (elements(&a)? + elements(&b)? + bias)
                + output_size * product([matrices, m, n])?,
        )
    });
    Some(Compute {
        kind: "matmul",
        backward: false,
        shape: format!("{} @ {}", written(&a), written(&b)),
        flops: 2 * product([batches, m, n, k])?,
        bytes,
        data_type: data_type(element),
    })
}

fn convolution(
    arguments: &Arguments<'_>,
    stride: usize,
    transposed: Option<usize>,
) -> Option<Compute> {
    let (x, w) = (arguments.shape(0)?, arguments.shape(1)?);
    if x.len() != w.len() || x.len() < 3 {
        return None;
    }
    let transposed = match transposed {
        Some(at) => arguments.flag(at)?.then_some(at),
        None => None,
    };
    let channels = match transposed {
        Some(at) => w[1].checked_mul(arguments.integer(at + 2)?.try_into().ok()?)?,
        None => w[0],
    };
    let mut y = vec![x[0], channels];
    for (axis, (&input, &kernel)) in x[2..].iter().zip(&w[2..]).enumerate() {
        let along = |at: usize| i32::try_from(arguments.along(at, axis)?).ok().map(i128::from);
        let (step, padding, dilation) = (along(stride)?, along(stride + 1)?, along(stride + 2)?);
        let (input, reach) = (i128::from(input), dilation * (i128::from(kernel) - 1) + 1);
        let output = match transposed {
            Some(at) => (input - 1) * step - 2 * padding + reach + along(at + 1)?,
            None => (input + 2 * padding - reach).checked_div_euclid(step)? + 1,
        };
        y.push(output.try_into().ok()?);
    }
    convolution_pass(element(arguments, 0)?, [&x, &w, &y], transposed.is_some())
}

/// The forward figure, once for the input's gradient and once for the weight's.
fn convolution_backward(arguments: &Arguments<'_>) -> Option<Compute> {
    let (y, x, w) = (arguments.shape(0)?, arguments.shape(1)?, arguments.shape(2)?);
    let mask = arguments.flags(10)?;
    let (passes, which) = match mask.get(..2)? {
        [true, true] => (2, ""),
        [true, false] => (1, ", input only"),
        [false, true] => (1, ", weight only"),
        _ => (0, ", bias only"),
    };
    let pass = convolution_pass(element(arguments, 0)?, [&x, &w, &y], arguments.flag(7)?)?;
    Some(Compute {
        backward: true,
        shape: pass.shape + which,
        flops: pass.flops * passes,
        bytes: pass.bytes.map(|bytes| bytes * passes),
        ..pass
    })
}

fn convolution_pass(
    element: Option<Element>,
    [x, w, y]: [&[u64]; 3],
    transposed: bool,
) -> Option<Compute> {
    let positions = if transposed { x } else { y };
    let all = elements(x)? + elements(w)? + elements(y)?;
    let remark = if transposed { ", transposed" } else { "" };
    let resized = match y.get(2..)? {
        sizes if Some(sizes) == x.get(2..) => String::new(),
        sizes => format!(" to {}", written(sizes)),
    };
    Some(Compute {
        kind: "convolution",
        backward: false,
        shape: format!("{} * {}{resized}{remark}", written(x), written(w)),
        flops: 2 * product(positions.iter().chain(w.get(1..)?).copied())?,
        bytes: element.map(|element| element.bytes * all),
        data_type: data_type(element),
    })
}

/// Sequences of several lengths that are packed into one have three dimensions, and have no model:
/// their lengths are in a tensor's values.
fn attention(arguments: &Arguments<'_>, layout: Attention) -> Option<Compute> {
    let query = usize::from(layout.backward);
    let sizes = |at: usize| {
        let [batches, second, third, depth] = arguments.shape(at)?.try_into().ok()?;
        let (heads, length) = if layout.heads_second { (second, third) } else { (third, second) };
        Some([batches, heads, length, depth])
    };
    let (q, k, v) = (sizes(query)?, sizes(query + 1)?, sizes(query + 2)?);
    let ([batches, heads, queries, depth], keys, value_depth) = (q, k[2], v[3]);
    let window = layout.window.and_then(|at| arguments.integer(at));
    if window.and_then(|left| u64::try_from(left).ok()).is_some_and(|left| left < keys) {
        return None;
    }
    let causal = arguments.flag(layout.causal)?;
    let pairs = product([batches, heads, queries, keys, depth.checked_add(value_depth)?])?;
    let flops = if causal { pairs } else { 2 * pairs };
    let output = product([batches, heads, queries, value_depth])?;
    let (element, all) =
        (element(arguments, query)?, elements(&q)? + elements(&k)? + elements(&v)? + output);
    let mut shape = format!("q {}", written(&q));
    for (name, sizes, like) in [("k", k, q), ("v", v, k)] {
        if sizes != like {
            shape += &format!(", {name} {}", written(&sizes));
        }
    }
    Some(Compute {
        kind: "attention",
        backward: layout.backward,
        shape: shape + if causal { ", causal" } else { "" },
        flops: if layout.backward { flops * 5 / 2 } else { flops },
        // The backward pass also moves a gradient for each of the four.
        bytes: element.map(|element| element.bytes * all * (1 + u128::from(layout.backward))),
        data_type: data_type(element),
    })
}

/// PyTorch has many names for each collective, such as `_allgather_base` and
/// `allgather_into_tensor_coalesced`. A name that contains another comes before it here.
const COLLECTIVES: [(&str, &str); 10] = [
    ("allreduce", "all_reduce"),
    ("allgather", "all_gather"),
    ("reducescatter", "reduce_scatter"),
    ("alltoall", "all_to_all"),
    ("broadcast", "broadcast"),
    ("reduce", "reduce"),
    ("gather", "gather"),
    ("scatter", "scatter"),
    ("send", "send"),
    ("recv", "recv"),
];

fn collective(arguments: &Arguments<'_>) -> Option<Collective> {
    let recorded = arguments.text("Collective name")?.replace('_', "").to_ascii_lowercase();
    let &(_, name) = COLLECTIVES.iter().find(|(word, _)| recorded.contains(word))?;
    let number = |key| arguments.text(key)?.parse::<u64>().ok();
    let elements = number("In msg nelems")?.max(number("Out msg nelems")?);
    let group = ["Process Group Name", "Process Group ID", "Process Group Ranks"];
    Some(Collective {
        name,
        group_size: number("Group size").filter(|&size| size > 0)?,
        bytes: u128::from(elements) * Element::named(arguments.text("dtype")?)?.bytes,
        group: group.map(|key| arguments.text(key).unwrap_or_default()).join(" "),
    })
}
