//! The server's routes. `page/remote.js` is the other end.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxBuildHasher;

use super::http::{Request, Response};
use crate::details::Place;
use crate::frame::MAX_WINDOW_LINES;
use crate::row::Window;
use crate::search::Hits;
use crate::{Timeline, page, to_json};

pub(super) struct Routes<'a> {
    timeline: &'a Timeline,
    page: String,
    overview: Vec<u8>,
    /// A hash of the overview, by which a page notices that its port now serves another trace.
    pub trace_id: u64,
    /// The last query, which every window asks for again.
    last_search: Mutex<Option<(String, Arc<Hits>)>>,
}

impl<'a> Routes<'a> {
    pub fn new(timeline: &'a Timeline) -> Self {
        let overview = to_json(&timeline.overview());
        let trace_id = FxBuildHasher.hash_one(&overview);
        Self { timeline, page: page::served(), overview, trace_id, last_search: Mutex::default() }
    }

    pub fn answer(&self, request: &Request) -> Result<Response, Response> {
        if let Some(source) = request.path.strip_prefix("/page/").and_then(page::module) {
            return Ok(Response::script(source));
        }
        let timeline = self.timeline;
        Ok(Response::json(match request.path.as_str() {
            "/" => return Ok(Response::html(&self.page)),
            "/api/overview" => self.overview.clone(),
            "/api/window" => self.window(request)?,
            "/api/details" => {
                to_json(&timeline.details(request.number("line")?, request.number("index")?))
            }
            "/api/launched" => {
                to_json(&timeline.launched(request.number("line")?, request.number("index")?))
            }
            "/api/count" => to_json(&self.hits(request).map_or(0, |hits| hits.count)),
            "/api/next" => {
                let (start, back) = (request.number("start")?, request.text("back") == "true");
                let (line, index) = (request.number("line")?, request.number("index")?);
                let from = Place { start, line, index, end: start };
                to_json(&self.hits(request).and_then(|hits| timeline.next_hit(&hits, from, back)))
            }
            _ => return Err(Response::refusal("404 Not Found", "There is only the trace here.")),
        }))
    }

    fn window(&self, request: &Request) -> Result<Vec<u8>, Response> {
        let (from, to): (u64, u64) = (request.number("from")?, request.number("to")?);
        // No screen is wider, and a row's marks must stay few however fine the request.
        let pixels = request.number::<u64>("pixels")?.clamp(1, 16_384);
        let window =
            Window { from, to, resolution: to.saturating_sub(from).div_ceil(pixels).max(1) };

        let listed = request.text("lines").split_terminator(',');
        let known = |text: &str| text.parse().ok().filter(|&line| line < self.timeline.lines.len());
        let lines: Option<Vec<usize>> = listed.map(known).collect();
        let lines = lines.filter(|lines| lines.len() <= MAX_WINDOW_LINES).ok_or_else(|| {
            Response::bad_request(&format!("`lines` must list up to {MAX_WINDOW_LINES} lines."))
        })?;
        Ok(self.timeline.window(&lines, window, self.hits(request).as_deref()))
    }

    fn hits(&self, request: &Request) -> Option<Arc<Hits>> {
        let query = Some(request.text("query")).filter(|query| !query.is_empty())?;
        let mut last = self.last_search.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(last, _)| last != query);
        let search = || (query.to_owned(), Arc::new(self.timeline.search(query)));
        Some(last.get_or_insert_with(search).1.clone())
    }
}
