//! Domains, categories and registered strings, and the site that each title stands for.
//!
//! Everything here is interned and never freed, so a handle is a reference. A range finds its
//! [`Label`] in a lock-free cache. Only a miss takes the lock.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::ptr;
use std::sync::atomic::AtomicBool;

use kernscope_core::table::site::{self, Description};
use kernscope_core::trace::SiteId;
use kernscope_core::{RunTimeName, StaticRef, TableLock};
use kernscope_formats::nvtx_title;
use rustc_hash::FxBuildHasher;

use super::xla;

const CACHE_SLOTS: usize = 1 << 12;
/// More labels than the site table has room for. Later titles share one label for each style.
const MAX_LABELS: usize = 1 << 16;
/// How many names get a site of their own. Later ones are variants, whose budget folds them to `*`.
const MAX_OWN_SITES: usize = 1 << 13;
/// The name of a range whose message is empty or missing.
const UNNAMED: &str = "(unnamed)";

/// What an `nvtxDomainHandle_t` points to.
#[derive(Debug)]
pub struct Domain {
    name: String,
}

/// A number that tells a domain from the others. The default domain's is 0.
#[inline]
pub fn domain_id(domain: Option<&'static Domain>) -> usize {
    domain.map_or(0, |domain| ptr::from_ref(domain).addr())
}

/// What an `nvtxStringHandle_t` points to.
pub struct Registered {
    text: &'static [u8],
    /// The label that it had when it was last used.
    last: StaticRef<Label>,
}

/// An event's message.
#[derive(Clone, Copy)]
pub enum Title<'a> {
    Text(&'a [u8]),
    Registered(&'static Registered),
}

impl<'a> Title<'a> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        match self {
            Self::Text(text) => text,
            Self::Registered(registered) => registered.text,
        }
    }
}

/// The attributes that belong to a site, besides its name.
#[derive(Debug, Default, Clone, Copy)]
pub struct Style {
    pub domain: Option<&'static Domain>,
    /// The category, then [`HAS_COLOR`] and the colour. As one word, they stay in a register.
    look: u64,
}

const HAS_COLOR: u32 = 1 << 24;

type StyleKey = (usize, u64);

impl Style {
    /// Ignores the colour's alpha.
    #[inline]
    pub fn new(domain: Option<&'static Domain>, argb: Option<u32>, category: u32) -> Self {
        let color = argb.map_or(0, |argb| HAS_COLOR + argb % HAS_COLOR);
        Self { domain, look: u64::from(category) << 32 | u64::from(color) }
    }

    fn color(self) -> Option<u32> {
        (self.look as u32).checked_sub(HAS_COLOR)
    }

    fn category(self) -> u32 {
        (self.look >> 32) as u32
    }

    #[inline]
    fn key(self) -> StyleKey {
        (domain_id(self.domain), self.look)
    }
}

/// A name in one style.
pub struct Label {
    pub name: &'static [u8],
    style: StyleKey,
    pub meaning: Meaning,
    /// Whether a start/end range of it has left its thread or overlapped another range.
    pub is_span: AtomicBool,
}

#[derive(Clone, Copy)]
pub enum Meaning {
    Scope(SiteId),
    /// An XLA module or thunk, which names the kernels launched inside it and is no scope.
    XlaOp,
}

struct Tables {
    domains: HashMap<String, &'static Domain, FxBuildHasher>,
    categories: HashMap<(usize, u32), String, FxBuildHasher>,
    strings: HashMap<&'static [u8], &'static Registered, FxBuildHasher>,
    labels: HashMap<StyleKey, HashMap<&'static [u8], &'static Label, FxBuildHasher>, FxBuildHasher>,
    label_count: usize,
}

static TABLES: TableLock<Tables> = TableLock::new(Tables {
    domains: HashMap::with_hasher(FxBuildHasher),
    categories: HashMap::with_hasher(FxBuildHasher),
    strings: HashMap::with_hasher(FxBuildHasher),
    labels: HashMap::with_hasher(FxBuildHasher),
    label_count: 0,
});
static BY_ADDRESS: [StaticRef<Label>; CACHE_SLOTS] = [const { StaticRef::none() }; CACHE_SLOTS];
static BY_TEXT: [StaticRef<Label>; CACHE_SLOTS] = [const { StaticRef::none() }; CACHE_SLOTS];

/// The domain called `name`. Libraries that create the same name share it.
pub fn domain(name: String) -> Option<&'static Domain> {
    TABLES.with(|tables| {
        let create = |name: &String| &*Box::leak(Box::new(Domain { name: name.clone() }));
        *tables.domains.entry(name).or_insert_with_key(create)
    })
}

pub fn name_category(domain: Option<&'static Domain>, category: u32, name: String) {
    TABLES.with(|tables| tables.categories.insert((domain_id(domain), category), name));
}

pub fn register(text: &[u8]) -> Option<&'static Registered> {
    TABLES.with(|tables| {
        if let Some(&known) = tables.strings.get(text) {
            return known;
        }
        let text = &*text.to_vec().leak();
        let registered = &*Box::leak(Box::new(Registered { text, last: StaticRef::none() }));
        tables.strings.insert(text, registered);
        registered
    })
}

/// The label of `title`. `None` only in a signal handler that has interrupted a table's user.
#[inline(always)]
pub fn label(title: Title<'_>, style: Style) -> Option<&'static Label> {
    let registered = match title {
        Title::Registered(registered) => registered,
        Title::Text(text) => {
            // Most titles are literals, so the address finds the label without hashing the text.
            let slot = &BY_ADDRESS[text.as_ptr().addr() % CACHE_SLOTS];
            return match slot.get().filter(|it| it.style == style.key() && it.name == text) {
                None => label_of_text(text, style).inspect(|label| slot.set(label)),
                found => found,
            };
        }
    };
    if let Some(last) = registered.last.get().filter(|last| last.style == style.key()) {
        return Some(last);
    }
    label_of_text(registered.text, style).inspect(|label| registered.last.set(label))
}

#[inline(never)]
fn label_of_text(text: &[u8], style: Style) -> Option<&'static Label> {
    let slot = &BY_TEXT[FxBuildHasher.hash_one((text, style.look)) as usize % CACHE_SLOTS];
    if let Some(label) = slot.get().filter(|it| it.style == style.key() && it.name == text) {
        return Some(label);
    }
    let name = name_in(text);
    if name.len() < text.len() {
        return label_of_text(name, style);
    }
    find_or_add(name, style).inspect(|label| slot.set(label))
}

/// A title without the details that make each one unique.
#[cold]
fn name_in(title: &[u8]) -> &[u8] {
    match str::from_utf8(title) {
        Ok(title) => xla::without_fields(nvtx_title::without_details(title)).as_bytes(),
        Err(_) => title,
    }
}

#[cold]
fn find_or_add(name: &[u8], style: Style) -> Option<&'static Label> {
    let (known, count, category) = TABLES.with(|tables| {
        let known = tables.labels.get(&style.key()).and_then(|labels| labels.get(name)).copied();
        let category = tables.categories.get(&(domain_id(style.domain), style.category())).cloned();
        (known, tables.label_count, category)
    })?;
    if known.is_some() {
        return known;
    }
    if count >= MAX_LABELS && name != b"*" && !xla::is_op(name) {
        return find_or_add(b"*", style);
    }
    // The site table has a lock of its own, and tables don't nest.
    let meaning = if xla::is_op(name) {
        Meaning::XlaOp
    } else {
        Meaning::Scope(new_site(&String::from_utf8_lossy(name), style, category))
    };
    TABLES.with(|tables| {
        let name = &*name.to_vec().leak();
        let label = Label { name, style: style.key(), meaning, is_span: false.into() };
        tables.label_count += 1;
        let labels = tables.labels.entry(style.key()).or_default();
        *labels.entry(name).or_insert_with(|| Box::leak(Box::new(label)))
    })
}

/// Names that differ only in their digits are variants of one site. So `request 1`, `request 2` and
/// so on have a budget of their own, and can't crowd other names out.
fn new_site(name: &str, style: Style, category: Option<String>) -> SiteId {
    static OWN_SITES: TableLock<HashMap<(String, StyleKey), SiteId, FxBuildHasher>> =
        TableLock::new(HashMap::with_hasher(FxBuildHasher));
    let name = if name.is_empty() { UNNAMED } else { name };
    let numbered =
        || if style.category() == 0 { String::new() } else { style.category().to_string() };
    let category = category.unwrap_or_else(numbered);
    let intern = |name| {
        let domain = style.domain.map_or("", |domain| &domain.name);
        let (color, category) = (style.color(), category.as_str());
        site::intern(Description { name, color, domain, category, ..Description::default() })
    };
    let family = name.replace(|c: char| c.is_ascii_digit(), "");
    let key = (family.clone(), style.key());
    let found = OWN_SITES.with(|sites| (sites.get(&key).copied(), sites.len() < MAX_OWN_SITES));
    let base = match found.unwrap_or_default() {
        (Some(base), _) => base,
        (None, true) => {
            let base = intern(&family);
            OWN_SITES.with(|sites| sites.insert(key, base));
            base
        }
        (None, false) => return name.name_of(intern("NVTX")),
    };
    if family == name { base } else { name.name_of(base) }
}
