//! Finds where each op was built: in the embedded HLO, or failing that in the event's own stats.

use kernscope_trace::{self as record, OriginId, StringId};
use rustc_hash::FxHashMap;

use super::events::Event;
use super::memo::Memo;
use super::plane::Plane;
use super::stats::{Key, Stats};
use crate::hlo::{Module, OpSite};
use crate::import::error::Result;
use crate::import::limits;
use crate::import::model::{Origin, OriginPart, Trace};
use crate::import::names::{EMPTY, Names, next_id};
use crate::op_name::{self, OpName};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct OpKey {
    module: StringId,
    program_id: Option<u64>,
    instruction: StringId,
    /// The event's own `op_name`, which for a fusion is only its root's.
    op_name: StringId,
}

/// The plane with the HLO may come after the ops, so they are resolved at the end.
#[derive(Default)]
pub struct Origins {
    ids: FxHashMap<OpKey, OriginId>,
    keys: Vec<OpKey>,
    /// The innermost op of each annotation.
    annotated_ops: Memo<StringId>,
    /// Each `HloProto`, by a title like `jit_f(8)`: the module's name and its program ID.
    protos: FxHashMap<String, Vec<u8>>,
}

impl Origins {
    pub fn add_protos(&mut self, plane: &Plane<'_>) {
        for metadata in plane.event_metadata.values() {
            if let Some(proto) = Stats::new(&metadata.stats).bytes(Key::HloProto) {
                self.protos.insert(metadata.name.to_string(), proto.into());
            }
        }
    }

    pub fn of(&mut self, event: &Event<'_>, names: &mut Names) -> Result<Option<OriginId>> {
        let text = |stat| event.stats.text(stat).unwrap_or_default();
        let (tf_op, name) = (text(Key::TfOp), text(Key::Name));
        let instruction = names.intern(&text(Key::HloOp))?;
        let op_name = match framework_op(&tf_op).filter(|&op| op != "XlaModule") {
            _ if instruction != EMPTY && !name.is_empty() => names.intern(&name)?,
            Some(op) => names.intern(op)?,
            None => {
                let annotation = event.stats.bytes(Key::Annotation).unwrap_or_default();
                let parse = |text: &str| names.intern(innermost_op(text).unwrap_or_default());
                self.annotated_ops.get(annotation, parse)?
            }
        };
        let key = OpKey {
            module: names.intern(&text(Key::HloModule))?,
            program_id: event.stats.int(Key::ProgramId),
            instruction,
            op_name,
        };
        if key.instruction == EMPTY && key.op_name == EMPTY {
            return Ok(None);
        }
        let next = OriginId(next_id(self.keys.len(), "ops of programs")?);
        Ok(Some(*self.ids.entry(key).or_insert_with(|| {
            self.keys.push(key);
            next
        })))
    }

    pub fn resolve(self, trace: &mut Trace) -> Result<()> {
        let mut modules: FxHashMap<String, Option<Module>> = FxHashMap::default();
        for key in self.keys {
            let program = trace.names.get(key.module).to_owned();
            let instruction = trace.names.get(key.instruction).to_owned();
            let title =
                key.program_id.map_or_else(|| program.clone(), |id| format!("{program}({id})"));
            let module = modules.entry(title).or_insert_with_key(|title| {
                let decoded = Module::from_wrapped_proto(self.protos.get(title)?);
                let damaged =
                    || format!("The HLO of {title} is damaged, so its ops may lack scopes.");
                decoded.inspect_err(|_| trace.note(damaged())).ok()
            });
            let mut sites =
                module.as_ref().map(|module| module.sites(&instruction)).unwrap_or_default();
            if sites.is_empty() {
                sites.push(OpSite {
                    op_name: trace.names.get(key.op_name).into(),
                    ..OpSite::default()
                });
            }
            let origin = origin(program, instruction, module.as_ref(), &sites, &mut trace.names)?;
            trace.origins.push(origin);
        }
        Ok(())
    }
}

fn origin(
    program: String,
    op: String,
    module: Option<&Module>,
    sites: &[OpSite],
    names: &mut Names,
) -> Result<Origin> {
    let loops = module.iter().flat_map(|module| module.loops_around(&op));
    let loops: Vec<_> = loops
        .flat_map(|found| {
            op_name::parse(&found.op_name).into_iter().map(|name| (name, &*found.label))
        })
        .collect();
    let mut origin = Origin { program, op, parts: Vec::new() };
    for site in sites {
        // A name with no scope is that of an argument, or of an op that the compiler added.
        for name in op_name::parse(&site.op_name).into_iter().filter(|name| !name.scopes.is_empty())
        {
            let scopes = with_labels(&name.scopes, &loops);
            let path = scopes.iter().take(limits::RANGE_DEPTH).map(|scope| names.intern(scope));
            let (file, line) = (site.file.clone(), site.line);
            origin.parts.push(OriginPart {
                path: path.collect::<Result<_>>()?,
                functions: functions(module, site.frame, names)?,
                rest: record::OriginPart { file, line, tag: name.tag, ..Default::default() },
            });
            if origin.op.is_empty() {
                origin.op = name.op;
            }
        }
    }
    // An op of a program is one even if the compiler made it up.
    if origin.parts.is_empty() && !origin.program.is_empty() {
        origin.parts.push(OriginPart::default());
    }
    if origin.parts.iter().all(|part| part.functions.is_empty())
        && let Some(frame) = module.and_then(|module| module.frame_around(&origin.op))
        && let Some(part) = origin.parts.first_mut()
    {
        part.functions = functions(module, frame, names)?;
    }
    let mut seen = rustc_hash::FxHashSet::default();
    origin.parts.retain(|part| seen.insert(part.clone()));
    Ok(origin)
}

/// `scopes`, with `while[label]` in place of each `while` that stands for one of `loops`.
fn with_labels(scopes: &[String], loops: &[(OpName, &str)]) -> Vec<String> {
    let mut labelled = scopes.to_vec();
    for (name, label) in loops {
        let depth = name.scopes.len();
        if scopes.starts_with(&name.scopes) && scopes.get(depth) == Some(&name.op) {
            labelled[depth] = format!("{}[{label}]", name.op);
        }
    }
    labelled
}

/// The call chain that ends in a stack frame of `module`, outermost first.
fn functions(
    module: Option<&Module>,
    frame: i32,
    names: &mut Names,
) -> Result<Vec<(StringId, StringId, u32)>> {
    let mut functions = Vec::new();
    for function in module.iter().flat_map(|module| module.call_chain(frame)) {
        functions.push((
            names.intern(&function.name)?,
            names.intern(&function.file)?,
            function.line,
        ));
    }
    Ok(without_repeats(functions.into_iter().rev()))
}

/// JAX joins the stack inside a loop or a nested `jit` to the stack at its call, and the two overlap:
/// `main, rollout` and `main, rollout, body`. This drops each sequence that repeats the one before it.
fn without_repeats<T: PartialEq>(chain: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in chain {
        kept.push(item);
        let len = kept.len();
        if let Some(count) = (1..=len / 2).find(|&n| kept[len - n..] == kept[len - 2 * n..len - n])
        {
            kept.truncate(len - count);
        }
    }
    kept
}

/// The path of a TensorFlow op written as `path:Type`. JAX leaves the type empty.
fn framework_op(text: &str) -> Option<&str> {
    text.rsplit_once(':').map(|(path, _)| path).filter(|path| !path.is_empty())
}

/// Old TensorFlow has no `tf_op`, only the annotations around the launch: `a:Op#key=value#::b`.
fn innermost_op(annotation: &str) -> Option<&str> {
    annotation.rsplit("::").find_map(|level| framework_op(level.split('#').next()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn overlapping_stacks_are_joined_and_a_helper_that_is_called_at_two_levels_stays() {
        let joined = |chain: &str| String::from_iter(super::without_repeats(chain.chars()));
        assert_eq!(joined("mtrtrtrbepbeps"), "mtrbeps");
        assert_eq!(joined("mhahb"), "mhahb");
    }
}
