//! Where an op was built.

use kernscope_trace::{OriginPart, ScopeId};

use crate::table::scope;
use crate::table::site::{self, Description};

/// Where an op was built: a scope, relative to where the build began, and a source line.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Place {
    path: Vec<String>,
    file: String,
    line: u32,
    tag: String,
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
        Self { path, file: file.into(), line, tag: String::new() }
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

    /// The place as a trace stores it. A path that finds the tables full is cut short.
    pub(super) fn part(&self) -> OriginPart {
        let child = |parent, name: &String| {
            let site = site::intern(Description { name, ..Description::default() });
            scope::child(parent, site).map_err(|_| parent)
        };
        let (Ok(scope) | Err(scope)) = self.path.iter().try_fold(ScopeId::ROOT, child);
        let (file, tag) = (self.file.clone(), self.tag.clone());
        OriginPart { scope, file, line: self.line, tag, ..OriginPart::default() }
    }
}
