//! The arguments of an NVTX call that begins something.

use kernscope_core::trace::SiteId;
use kernscope_core::{Annotation, Number};

use super::names::{Label, Style, Title};

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub title: Title<'a>,
    pub style: Style,
    pub payload: Option<Number>,
}

impl<'a> Event<'a> {
    /// The event of a call that takes only a message.
    #[inline(always)]
    pub fn plain(text: &'a [u8]) -> Self {
        Self { title: Title::Text(text), style: Style::default(), payload: None }
    }

    /// Whether the title says more than its label's name does.
    #[inline(always)]
    pub fn has_details(self, label: &Label) -> bool {
        self.title.bytes().len() > label.name.len()
    }

    pub fn annotation(self, site: SiteId) -> Annotation {
        let annotation = Annotation::of(site);
        match self.payload {
            None => annotation,
            Some(Number::Int(value)) => annotation.payload(&value),
            Some(Number::Uint(value)) => annotation.payload(&value),
            Some(Number::Float(value)) => annotation.payload(&value),
        }
    }
}
