//! The fields of spans and events: which matter, and what they say.

use std::fmt::{self, Write};

use kernscope_core::table::name;
use kernscope_core::trace::{SiteId, Value};
use kernscope_core::{Index, Name, color};
use tracing_core::field::{Field, Visit};

use crate::call_site::CallSite;

/// Text is cut where the recorder would cut it, so that formatting a large value stops early.
const MAX_TEXT_BYTES: usize = 256;

/// What a field is for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Index,
    Step,
    Color,
    Category,
    Payload,
    Argument(Name),
}

impl Role {
    /// Whether [`Numbers`](crate::numbers::Numbers) keeps it, and not [`Fields`].
    pub fn is_number(self) -> bool {
        matches!(self, Self::Step | Self::Payload)
    }
}

/// Which fields the user has given a role.
#[derive(Debug)]
pub struct FieldOptions {
    pub index: Vec<String>,
    pub step: String,
    pub arguments: bool,
    pub work: bool,
}

impl Default for FieldOptions {
    fn default() -> Self {
        Self { index: Vec::new(), step: "step".into(), arguments: false, work: true }
    }
}

impl FieldOptions {
    pub fn role(&self, field: &str, of_event: bool) -> Option<Role> {
        Some(match field {
            _ if self.index.iter().any(|chosen| chosen == field) => Role::Index,
            _ if field == self.step && !of_event => Role::Step,
            "color" => Role::Color,
            "category" => Role::Category,
            "payload" => Role::Payload,
            _ if self.arguments || (of_event && field == "message") => {
                Role::Argument(name::reserved(field))
            }
            _ => return None,
        })
    }
}

/// One field. Its string is reused by the next span, so that recording allocates nothing.
#[derive(Default)]
struct FieldValue {
    role: Option<Role>,
    /// `Text` here stands for `text`.
    value: Option<Value<'static>>,
    text: String,
}

/// The values of the fields that name a scope or are arguments, in the call site's order.
#[derive(Default)]
pub struct Fields(Box<[FieldValue]>);

impl Fields {
    /// Forgets every value, and gets ready for those of `call_site`.
    pub fn reset(&mut self, call_site: &CallSite) {
        if self.0.len() < call_site.roles.len() {
            self.0 = call_site.roles.iter().map(|_| FieldValue::default()).collect();
        }
        for (at, kept) in self.0.iter_mut().enumerate() {
            let role = call_site.roles.get(at).copied().flatten();
            (kept.role, kept.value) = (role.filter(|role| !role.is_number()), None);
        }
    }

    /// The site that the colour, the category and the indices make of `call_site`.
    pub fn site(&self, call_site: &CallSite) -> SiteId {
        let color = self.of(Role::Color).next().and_then(|value| match value {
            Value::Text(text) => color::parse(text),
            // As NVIDIA's layer takes it, with an alpha that we have no use for.
            Value::Uint(argb) => Some(u32::try_from(argb).ok()? & 0xFF_FFFF),
            Value::Int(argb) => Some(u32::try_from(argb).ok()? & 0xFF_FFFF),
            Value::Float(_) | Value::Bool(_) => None,
        });
        let category = match self.of(Role::Category).next() {
            Some(Value::Text(text)) => text,
            _ => "",
        };
        self.of(Role::Index).fold(call_site.styled(color, category), |site, value| match value {
            Value::Int(index) => index.index_of(site),
            Value::Uint(index) => index.index_of(site),
            Value::Text(index) => index.index_of(site),
            Value::Float(_) | Value::Bool(_) => site,
        })
    }

    pub fn arguments(&self) -> impl Iterator<Item = (Name, Value<'_>)> {
        self.values().filter_map(|(role, value)| match role {
            Role::Argument(key) => Some((key, value)),
            _ => None,
        })
    }

    fn of(&self, wanted: Role) -> impl Iterator<Item = Value<'_>> {
        self.values().filter(move |&(role, _)| role == wanted).map(|(_, value)| value)
    }

    fn values(&self) -> impl Iterator<Item = (Role, Value<'_>)> {
        self.0.iter().filter_map(|kept| match kept.value? {
            Value::Text(_) => Some((kept.role?, Value::Text(&kept.text))),
            value => Some((kept.role?, value)),
        })
    }

    fn wanted(&mut self, field: &Field) -> Option<&mut FieldValue> {
        self.0.get_mut(field.index()).filter(|kept| kept.role.is_some())
    }

    /// Keeps a number, as text where its role is to name something.
    fn keep(&mut self, field: &Field, value: Value<'static>, text: &dyn fmt::Display) {
        let Some(kept) = self.wanted(field) else { return };
        match (kept.role, value) {
            (Some(Role::Category), _) | (Some(Role::Index), Value::Float(_) | Value::Bool(_)) => {
                kept.write(format_args!("{text}"));
            }
            _ => kept.value = Some(value),
        }
    }
}

impl FieldValue {
    fn write(&mut self, text: fmt::Arguments<'_>) {
        self.text.clear();
        self.value = Some(Value::Text(""));
        // An error only means that the text was cut.
        let _ = Bounded(&mut self.text).write_fmt(text);
    }
}

struct Bounded<'a>(&'a mut String);

impl Write for Bounded<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let fits = text.floor_char_boundary(MAX_TEXT_BYTES - self.0.len());
        self.0.push_str(&text[..fits]);
        if fits == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}

impl Visit for Fields {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.keep(field, Value::Int(value), &value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.keep(field, Value::Uint(value), &value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.keep(field, Value::Float(value), &value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.keep(field, Value::Bool(value), &value);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if let Some(kept) = self.wanted(field) {
            kept.write(format_args!("{value:?}"));
        }
    }
}
