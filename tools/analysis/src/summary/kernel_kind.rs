//! What a kernel does, judged from its name, so that runs that share no kernels can be compared.

use serde::Serialize;

use crate::demangle;
use crate::names::is_communication;

/// The kind of work that a kernel does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum KernelKind {
    /// A product of matrices, or of a matrix and a vector.
    Matmul,
    /// Fused attention.
    Attention,
    /// A convolution or one of its gradients.
    Convolution,
    /// Layer, RMS, batch or group normalisation.
    Norm,
    /// A softmax or its logarithm.
    Softmax,
    /// Arithmetic on each element by itself.
    Elementwise,
    /// A sum, maximum, scan or pooling.
    Reduction,
    /// Moves or converts data: a copy, cast, transposition, concatenation or gather.
    Copy,
    /// Moves data between ranks.
    Communication,
    /// The name says none of these.
    Other,
}

/// What gives a kind away. Both lists are in lower case, and separated by spaces.
struct Rule {
    kind: KernelKind,
    /// Found anywhere in the name's letters and digits, so `layernorm` matches `layer_norm`.
    fragments: &'static str,
    /// Found only as whole words, because they are also parts of other words.
    words: &'static str,
}

/// The first rule that matches wins, so a fused kernel is of the kind of its heaviest part.
const RULES: [Rule; 10] = [
    // A rotary embedding is arithmetic, unlike the lookup that `embedding` means below.
    Rule { kind: KernelKind::Elementwise, fragments: "rotaryembedding", words: "" },
    // These write attention's cache or change a convolution's layout, and may be named after them.
    Rule { kind: KernelKind::Copy, fragments: "andcache nchwtonhwc nhwctonchw", words: "" },
    Rule {
        kind: KernelKind::Attention,
        fragments: "attn attention flashfwd flashbwd fmha sdpa prefillwith decodewith",
        words: "flash mha mla",
    },
    Rule {
        kind: KernelKind::Convolution,
        fragments: "conv1d conv2d conv3d convol asmconv fprop dgrad wgrad implicitgemm igemmfwd \
                    igemmbwd igemmwrw bwdweight scudnn hcudnn 884cudnn 1688cudnn 16816cudnn \
                    winograd im2col im2d2col im3d2col col2im fft2d",
        words: "conv",
    },
    Rule {
        kind: KernelKind::Matmul,
        fragments: "gemm gemv matmul mulmat nvjet splitkreduce marlin fusedmoekernel",
        words: "cijk mm bmm addmm dot",
    },
    Rule {
        kind: KernelKind::Norm,
        fragments: "layernorm rmsnorm batchnorm groupnorm instancenorm rowwisemoments gammabeta",
        words: "norm bn",
    },
    Rule { kind: KernelKind::Softmax, fragments: "softmax", words: "" },
    Rule {
        kind: KernelKind::Reduction,
        fragments: "reduce reduction argmax argmin cumsum fastmax fastmin",
        words: "sum mean scan pool pooling pool2d maxpool avgpool",
    },
    Rule {
        kind: KernelKind::Copy,
        fragments: "copy memcpy transpose catarray concat gather scatter indexselect \
                    indexelementwise embedding permute swapdimension",
        words: "cast slice pad",
    },
    Rule {
        kind: KernelKind::Elementwise,
        fragments: "elementwise pointwise cwise multitensorapply tensorop optensor eigenmetakernel \
                    gelu silu relu sigmoid tanh dropout rotary quant",
        // From `badd` on, these are candle's.
        words: "add sub subtract mul multiply div divide exp log sqrt rsqrt select compare convert \
                broadcast bias fill rope affine where badd bsub bmul bdiv bmaximum bminimum uneg \
                uabs uexp ulog usin ucos usqr usqrt urecip uerf uelu upowf eq ne lt le gt ge",
    },
];

impl KernelKind {
    /// Its name in JSON and in text.
    pub fn name(self) -> &'static str {
        match self {
            Self::Matmul => "matmul",
            Self::Attention => "attention",
            Self::Convolution => "convolution",
            Self::Norm => "norm",
            Self::Softmax => "softmax",
            Self::Elementwise => "elementwise",
            Self::Reduction => "reduction",
            Self::Copy => "copy",
            Self::Communication => "communication",
            Self::Other => "other",
        }
    }

    /// The kind of the kernel with this name, mangled or not. The names are those of cuBLAS, cuDNN,
    /// CUTLASS, Triton, PyTorch, ROCm, XLA and candle.
    pub fn of(name: &str) -> Self {
        let name = demangle(name);
        if is_communication(&name) {
            return Self::Communication;
        }
        if let Some(generated) = name.strip_prefix("triton_").and_then(Self::of_inductor_kernel) {
            return generated;
        }
        // candle's `index_select`, `index_add` and `scatter_add`.
        if ["is_", "ia_", "sa_"].iter().any(|prefix| name.starts_with(prefix)) {
            return Self::Copy;
        }
        let (path, arguments) = split_function(&name);
        let (namespaces, function) = path.rsplit_once("::").unwrap_or(("", &path));
        match by_rules(function) {
            // PyTorch copies and casts with its elementwise kernels.
            Some(Self::Elementwise) if arguments.contains("copy_kernel") => Self::Copy,
            Some(kind) => kind,
            // XLA hands these to a CPU library, and they may hold anything.
            None if function.contains("nn_fusion") => Self::Other,
            // XLA names any other fusion after its root, and most roots have matched a rule by now.
            None if function.contains("_fusion") && !function.contains("sort") => Self::Elementwise,
            // A library's launcher, such as `cutlass::Kernel<...>`, has the work in its arguments.
            None => by_rules(namespaces)
                .or_else(|| is_launcher(function).then(|| by_rules(&arguments)).flatten())
                .unwrap_or(Self::Other),
        }
    }

    /// `torch.compile` names a kernel after every operator that contributes to it, so a pointwise
    /// kernel that adds a bias is called `poi_fused_convolution`. Its prefix says what it is.
    fn of_inductor_kernel(name: &str) -> Option<Self> {
        let named = by_rules(name);
        Some(match name.split('_').next()? {
            "poi" | "for" => Self::Elementwise,
            "red" | "per" | "spl" => {
                let is_named = |rule: &&Rule| {
                    matches!(rule.kind, Self::Norm | Self::Softmax)
                        && rule.matches(&Words::of(name))
                };
                RULES.iter().find(is_named).map_or(Self::Reduction, |rule| rule.kind)
            }
            "tem" if matches!(named, Some(Self::Attention | Self::Convolution)) => named?,
            "tem" => Self::Matmul,
            _ => return None,
        })
    }
}

fn is_launcher(function: &str) -> bool {
    let Words { words, .. } = Words::of(function);
    let generic = ["kernel", "kernel2", "device", "global", "entry", "kentry", "func"];
    words.iter().all(|word| generic.contains(&word.as_str()))
}

fn by_rules(text: &str) -> Option<KernelKind> {
    let words = Words::of(text);
    RULES.iter().find(|rule| rule.matches(&words)).map(|rule| rule.kind)
}

impl Rule {
    fn matches(&self, name: &Words) -> bool {
        self.fragments.split_whitespace().any(|fragment| name.joined.contains(fragment))
            || self.words.split_whitespace().any(|word| name.words.iter().any(|own| own == word))
    }
}

/// A name in lower case, split at punctuation and where a capital follows a small letter.
struct Words {
    words: Vec<String>,
    joined: String,
}

impl Words {
    fn of(text: &str) -> Self {
        let mut words = vec![String::new()];
        let mut previous = ' ';
        for c in text.chars() {
            if !c.is_ascii_alphanumeric() || c.is_ascii_uppercase() && previous.is_ascii_lowercase()
            {
                words.push(String::new());
            }
            if let Some(word) = words.last_mut().filter(|_| c.is_ascii_alphanumeric()) {
                word.push(c.to_ascii_lowercase());
            }
            previous = c;
        }
        words.retain(|word| !word.is_empty());
        Self { joined: words.concat(), words }
    }
}

/// A C++ function's qualified name and its template arguments, without its return type or its
/// parameters. Any other name is all function.
fn split_function(name: &str) -> (String, String) {
    let name = name.replace("(anonymous namespace)::", "").replace("<unnamed>::", "");
    // A return type may be `std::enable_if<...>::type`, with comparisons inside it.
    let name =
        name.split_once("::type ").filter(|_| name.starts_with("std::")).map_or(&*name, |it| it.1);
    let (path, rest) = name.split_at(name.find(['<', '(']).unwrap_or(name.len()));
    let arguments = if rest.starts_with('<') { rest } else { "" };
    (path.strip_prefix("void ").unwrap_or(path).into(), arguments.into())
}

#[cfg(test)]
mod tests {
    use super::KernelKind::{self, *};

    #[test]
    fn each_librarys_kernels_have_their_kind() {
        let expected = [
            ("ampere_sgemm_128x64_tn", Matmul),
            ("nvjet_tst_128x64_64x8_2x1_v_bz_TNT", Matmul),
            ("void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_64x64_tn>(Params)", Matmul),
            ("Cijk_Alik_Bljk_SB_Bias_MT64x16x32", Matmul),
            ("triton_tem_fused_addmm_relu_3", Matmul),
            ("gemm_fusion_dot_7", Matmul),
            ("dot_general.1", Matmul),
            ("mul_mat_vec_q4_0_q8_1_cuda1", Matmul),
            ("void pytorch_flash::flash_fwd_kernel<Traits<64>>(Params)", Attention),
            ("attn_fwd", Attention),
            ("triton_tem_fused_flex_attention_0", Attention),
            ("sm80_xmma_fprop_implicit_gemm_tf32", Convolution),
            ("cudnn_ampere_scudnn_128x64_relu_nn_v1", Convolution),
            ("igemm_wrw_gtcx3_nhwc_bf16", Convolution),
            ("im2col_f32", Convolution),
            (
                "void at::native::(anonymous namespace)::vectorized_layer_norm_kernel<float>(int)",
                Norm,
            ),
            ("void flashinfer::norm::RMSNormKernel<8u, half>(half*)", Norm),
            ("void cudnn::bn_fw_tr_1C11_kernel_NCHW<float>(float)", Norm),
            (
                "std::enable_if<((8)>(0)), void>::type vllm::fused_add_rms_norm_kernel<Half>(Half*)",
                Norm,
            ),
            ("triton_per_fused_addmm_native_layer_norm_2", Norm),
            ("rmsnorm_bf16", Norm),
            ("_Z20softmax_warp_forwardPf", Softmax),
            (
                "void at::native::vectorized_elementwise_kernel<4, CUDAFunctor_add<float>>(int)",
                Elementwise,
            ),
            ("triton_poi_fused_convolution_relu_0", Elementwise),
            ("loop_convert_fusion_2", Elementwise),
            ("void vllm::rotary_embedding_kernel<Half, true>(long const*)", Elementwise),
            ("badd_f32", Elementwise),
            ("ugelu_erf_f16", Elementwise),
            ("void at::native::reduce_kernel<512, 1, ReduceOp<float>>(ReduceOp<float>)", Reduction),
            ("input_reduce_fusion", Reduction),
            ("triton_red_fused_mul_sum_1", Reduction),
            ("fast_sum_f32", Reduction),
            ("void at::native::elementwise_kernel<128, direct_copy_kernel_cuda(It&)>(int)", Copy),
            ("void cudnn::ops::nchwToNhwcKernel<float>(float*)", Copy),
            ("void vllm::reshape_and_cache_flash_kernel<half>(half*)", Copy),
            ("ucopy_f32", Copy),
            ("is_u32_f32", Copy),
            (
                "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)",
                Communication,
            ),
            ("void solve<Gemm>(Gemm*)", Other),
            ("fusion.3", Other),
            ("ynn_fusion.5", Other),
            ("", Other),
        ];
        for (name, kind) in expected {
            assert_eq!(KernelKind::of(name), kind, "{name}");
        }
    }
}
