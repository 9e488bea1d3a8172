//! Python's frames: what they are called, and whose code they are.

use kernscope_trace::FrameKind;

/// Kineto gives a module's call a frame of its own, such as `nn.Module: Linear_0`.
pub(super) const MODULE_PREFIX: &str = "nn.Module: ";

/// Kineto removes the entries of `sys.path` from a file's name, so only the first folder says that a
/// file is a library's. These are the packages, and the modules of the standard library, that are
/// common in a profile.
const LIBRARIES: &str = "\
    PIL IPython _collections_abc _weakrefset abc absl accelerate apex ast asyncio bitsandbytes chex \
    codecs collections concurrent contextlib copy cupy dataclasses datasets deepspeed diffusers \
    einops encodings enum equinox etils fbgemm_gpu flash_attn flashinfer flax fsspec functools \
    functorch genericpath gzip haiku huggingface_hub importlib inspect ipykernel jax jaxlib json \
    lightning lightning_fabric lightning_utilities linecache logging multiprocessing numpy optax \
    optree os pandas pathlib peft pickle posixpath pydantic pytorch_lightning queue random ray re \
    runpy safetensors scipy selectors sglang signal sklearn socket subprocess sympy tensorboard \
    tensorflow threading timm tokenizers torch torchaudio torchmetrics torchrec torchvision tornado \
    tqdm traceback traitlets transformer_engine transformers triton typing typing_extensions vllm \
    wandb warnings weakref xformers zmq";

/// Libraries' decorators and dispatchers, whose names say nothing of the work.
const WRAPPERS: [&str; 9] = [
    "__call__",
    "decorate_context",
    "decorate_fwd",
    "fn",
    "forward",
    "inner",
    "maybe_fallback",
    "wrapped",
    "wrapper",
];

/// A function in a call chain.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PythonFrame<'a> {
    pub function: &'a str,
    /// `nn.Module` for a module's frame, and otherwise empty.
    pub module: &'static str,
    pub file: &'a str,
    pub line: u32,
    pub kind: FrameKind,
}

impl<'a> PythonFrame<'a> {
    /// `name` may be qualified, as `rollout.<locals>.body` is.
    pub fn new(name: &'a str, file: &'a str, line: u32) -> Self {
        let function = name.rsplit("<locals>.").next().unwrap_or(name);
        let own_name = function.rsplit('.').next().unwrap_or(function);
        let is_private = own_name.starts_with('_') && !own_name.ends_with("__");
        let kind = if !is_library(file) {
            FrameKind::User
        } else if is_private || WRAPPERS.contains(&own_name) {
            FrameKind::System
        } else {
            FrameKind::Library
        };
        Self { function, module: "", file, line, kind }
    }

    /// Reads the name of one of Kineto's `python_function` events: `train.py(34): train_step`,
    /// `<built-in method randn` or `nn.Module: Linear_0`.
    pub fn of_kineto(name: &'a str) -> Self {
        let without_source =
            |function, kind| Self { function, module: "", file: "", line: 0, kind };
        if let Some(module) = name.strip_prefix(MODULE_PREFIX) {
            // The user put the layer there, whoever wrote its class.
            return Self { module: "nn.Module", ..without_source(module, FrameKind::User) };
        }
        if let Some(built_in) = name.strip_prefix("<built-in ") {
            let function = built_in.split([' ', '>']).nth(1).unwrap_or(built_in);
            return without_source(function, FrameKind::Library);
        }
        let located = name.rsplit_once("): ").and_then(|(place, function)| {
            let (file, line) = place.rsplit_once('(')?;
            Some(Self::new(function, file, line.parse().unwrap_or(0)))
        });
        located.unwrap_or(without_source(name, FrameKind::Library))
    }
}

/// A built-in's name without the object that it was called on, whose address differs in each call.
pub(super) fn without_receiver(name: &str) -> &str {
    match name.split_once(" of ") {
        Some((method, _)) if name.starts_with("<built-in ") => method,
        _ => name,
    }
}

fn is_library(file: &str) -> bool {
    const MARKS: [&str; 5] =
        ["site-packages", "dist-packages", "lib/python3", "torchinductor_", "<frozen "];
    let first = file.split(['/', '\\']).next().unwrap_or(file);
    let package = first.strip_suffix(".py").unwrap_or(first);
    MARKS.iter().any(|mark| file.contains(mark))
        || LIBRARIES.split(' ').any(|known| known == package)
}

#[cfg(test)]
mod tests {
    use kernscope_trace::FrameKind::{Library, System, User};

    use super::*;

    #[test]
    fn a_frame_is_the_users_unless_its_file_is_a_librarys() {
        let expected = [
            ("train.py(34): train_step", ("train_step", "train.py", 34, User)),
            ("my (old) dir/torch/a.py(1): _f", ("_f", "my (old) dir/torch/a.py", 1, User)),
            ("<ipython-input-3-ab>(2): run", ("run", "<ipython-input-3-ab>", 2, User)),
            ("torch/optim/adam.py(214): step", ("step", "torch/optim/adam.py", 214, Library)),
            (
                "/v/site-packages/gym/core.py(9): step",
                ("step", "/v/site-packages/gym/core.py", 9, Library),
            ),
            ("queue.py(154): get", ("get", "queue.py", 154, Library)),
            ("torch/nn/module.py(7): _call_impl", ("_call_impl", "torch/nn/module.py", 7, System)),
            ("<built-in method randn of type object at 0x7f>", ("randn", "", 0, Library)),
            ("<built-in function linear>", ("linear", "", 0, Library)),
            ("nn.Module: Linear_2", ("Linear_2", "", 0, User)),
        ];
        for (name, expected) in expected {
            let frame = PythonFrame::of_kineto(without_receiver(name));
            assert_eq!((frame.function, frame.file, frame.line, frame.kind), expected);
        }
    }
}
