//! Where an op was built.

use kernscope_trace::{BuiltWork, DataType, OriginPart, ScopeId, Work};

use crate::table::scope;
use crate::table::site::{self, Description};

/// Begins each declaration in a [`Place::work_suffix`].
const WORK_MARKER: &str = "__work_";

/// Where an op was built: a scope, relative to where the build began, and a source line.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Place {
    path: Vec<String>,
    file: String,
    line: u32,
    tag: String,
    work: Vec<PlaceWork>,
}

/// Work that a range declared around a [`Place`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct PlaceWork {
    /// The range's scope, relative to where the build began.
    pub path: Vec<String>,
    /// Tells the declarations of one build apart.
    pub id: u64,
    pub work: Work,
}

impl PlaceWork {
    /// The work as a trace stores it.
    pub fn built(&self) -> BuiltWork {
        BuiltWork { work: self.work, id: self.id, scope: intern(&self.path) }
    }
}

impl Place {
    /// A place that comes from elsewhere, such as another compiler's metadata. `path` has the
    /// outermost name first. An unknown file is empty, and an unknown line is 0.
    pub fn new(
        path: impl IntoIterator<Item = impl Into<String>>,
        file: impl Into<String>,
        line: u32,
    ) -> Self {
        let path = path.into_iter().map(Into::into).collect();
        Self { path, file: file.into(), line, tag: String::new(), work: Vec::new() }
    }

    /// The same place, for an op that a transform such as `jvp` derived from the one built there.
    #[must_use]
    pub fn with_tag(self, tag: impl Into<String>) -> Self {
        Self { tag: tag.into(), ..self }
    }

    /// The scope's names as they print, outermost first: `["model", "layer[3]"]`.
    pub fn path(&self) -> &[String] {
        &self.path
    }

    /// The source file.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The source line.
    pub fn line(&self) -> u32 {
        self.line
    }

    /// What [`with_tag`](Self::with_tag) set, or nothing.
    pub fn tag(&self) -> &str {
        &self.tag
    }

    /// The place's declared work as letters, digits and underscores, to append to an op's name where
    /// a compiler keeps nothing but names. It is empty if there is none.
    #[doc(hidden)]
    pub fn work_suffix(&self) -> String {
        let describe = |PlaceWork { path, id, work }: &PlaceWork| {
            let levels_up = self.path.len().saturating_sub(path.len());
            let [flops, bytes, items] =
                work.amounts().map(|amount| amount.map_or("x".into(), |amount| amount.to_string()));
            let data_type = work.data_type().name();
            format!("{WORK_MARKER}{levels_up}_{id}_{flops}_{bytes}_{items}_{data_type}")
        };
        self.work.iter().map(describe).collect()
    }

    /// The same place, with the work of the [`work_suffix`](Self::work_suffix) that `op` ends in.
    #[doc(hidden)]
    #[must_use]
    pub fn with_work_of(self, op: &str) -> Self {
        let parse = |text: &str| {
            let [levels_up, id, flops, bytes, items, data_type] =
                text.split('_').collect::<Vec<_>>().try_into().ok()?;
            let path = self.path[..self.path.len().checked_sub(levels_up.parse().ok()?)?].to_vec();
            let amounts = [flops, bytes, items].map(|amount| amount.parse().ok());
            let work = Work::new(amounts, DataType::named(data_type));
            Some(PlaceWork { path, id: id.parse().ok()?, work })
        };
        let work = op.split(WORK_MARKER).skip(1).filter_map(parse).collect();
        self.with_work(work)
    }

    pub(super) fn with_work(self, work: Vec<PlaceWork>) -> Self {
        Self { work, ..self }
    }

    pub(super) fn work(&self) -> &[PlaceWork] {
        &self.work
    }

    /// The place as a trace stores it.
    pub(super) fn part(&self) -> OriginPart {
        let (file, tag) = (self.file.clone(), self.tag.clone());
        OriginPart {
            scope: intern(&self.path),
            file,
            line: self.line,
            tag,
            ..OriginPart::default()
        }
    }
}

/// The scope with these names. A path that finds the tables full is cut short.
fn intern(path: &[String]) -> ScopeId {
    let child = |parent, name: &String| {
        let site = site::intern(Description { name, ..Description::default() });
        scope::child(parent, site).map_err(|_| parent)
    };
    let (Ok(scope) | Err(scope)) = path.iter().try_fold(ScopeId::ROOT, child);
    scope
}
