//! What is worked out once for each `span!` and `event!` in the source.

use std::ptr;
use std::sync::OnceLock;

use kernscope_core::Name;
use kernscope_core::table::site::{self, Description};
use kernscope_core::trace::SiteId;
use tracing_core::Metadata;

use crate::fields::{FieldOptions, Role};
use crate::work::WorkFields;

const BUCKETS: usize = 1024;
/// How many pairs of colour and category one call site may have. Later ones get neither.
const STYLES: usize = 64;

/// Finds a call site without a lock. Call sites are static, so it only grows.
pub struct CallSites(Box<[Link]>);

type Link = OnceLock<Box<CallSite>>;

impl Default for CallSites {
    fn default() -> Self {
        Self((0..BUCKETS).map(|_| Link::new()).collect())
    }
}

impl CallSites {
    #[inline]
    pub fn get(&self, metadata: &'static Metadata<'static>, options: &FieldOptions) -> &CallSite {
        let mut link = &self.0[ptr::from_ref(metadata).addr() / size_of::<Metadata>() % BUCKETS];
        loop {
            let found = link.get_or_init(|| Box::new(CallSite::new(metadata, options)));
            if ptr::eq(found.metadata, metadata) {
                return found;
            }
            link = &found.next;
        }
    }
}

pub struct CallSite {
    metadata: &'static Metadata<'static>,
    /// Its site, where no field changes it.
    pub plain: SiteId,
    /// The role of each field, in order.
    pub roles: Box<[Option<Role>]>,
    /// Whether any field is a step or a payload.
    pub has_numbers: bool,
    /// Whether any field has another role.
    pub has_fields: bool,
    pub work: Option<WorkFields>,
    styles: Box<[OnceLock<Style>]>,
    next: Link,
}

struct Style {
    color: Option<u32>,
    category: Name,
    site: SiteId,
}

impl CallSite {
    #[cold]
    fn new(metadata: &'static Metadata<'static>, options: &FieldOptions) -> Self {
        let role = |field: tracing_core::Field| options.role(field.name(), metadata.is_event());
        let roles: Box<[_]> = metadata.fields().iter().map(role).collect();
        let is_styled = roles.iter().any(|role| matches!(role, Some(Role::Color | Role::Category)));
        Self {
            metadata,
            plain: site::intern(describe(metadata)),
            has_numbers: roles.iter().flatten().any(|role| role.is_number()),
            has_fields: roles.iter().flatten().any(|role| !role.is_number()),
            roles,
            work: WorkFields::of(metadata).filter(|_| options.work),
            styles: (0..if is_styled { STYLES } else { 0 }).map(|_| OnceLock::new()).collect(),
            next: Link::new(),
        }
    }

    /// Its site in a colour and a category.
    pub fn styled(&self, color: Option<u32>, category: &str) -> SiteId {
        if color.is_none() && category.is_empty() {
            return self.plain;
        }
        let new = || Style {
            color,
            category: Name::new(category),
            site: site::intern(Description { color, category, ..describe(self.metadata) }),
        };
        let mut styles = self.styles.iter().map(|style| style.get_or_init(new));
        styles
            .find(|style| style.color == color && style.category.as_str() == category)
            .map_or(self.plain, |style| style.site)
    }
}

fn describe(metadata: &'static Metadata<'static>) -> Description<'static> {
    let module = metadata.module_path().unwrap_or_default();
    Description {
        name: metadata.name(),
        // The default target is the module. A domain for each would tear the tree apart in Nsight.
        domain: if metadata.target() == module { "" } else { metadata.target() },
        module,
        file: metadata.file().unwrap_or_default(),
        line: metadata.line().unwrap_or(0),
        ..Description::default()
    }
}
