//! The text form of trace-backs.

use super::TextOptions;
use super::format::{head, plural, time};
use super::page::{BOLD, DIM, PLAIN, Page};
use super::sections::shape;
use crate::{ScopePath, TraceBack, TracedCall, TracedOp, WaitReason, short_name};

const OPS: usize = 10;

fn field(page: &mut Page, label: &str, text: &str) {
    page.wrap(PLAIN, &format!("  {label:<12}"), &" ".repeat(14), text);
}

fn scope_at(path: &ScopePath, file: &str, line: u32) -> String {
    let path = if path.is_empty() { "(none)".into() } else { path.to_string() };
    if file.is_empty() { path } else { format!("{path} at {file}:{line}") }
}

fn describe(op: &TracedOp) -> String {
    let name = head(&short_name(&op.name), 80);
    let mut text = format!("{name} on device {}, stream {}", op.device, op.stream);
    text += &match op.start_ns.zip(op.duration_ns) {
        Some((start_ns, duration_ns)) => {
            format!(", at {} for {}", time(start_ns), time(duration_ns))
        }
        None => ", untimed".into(),
    };
    text
}

fn queue_delay(delay_ns: i64) -> String {
    let length = time(delay_ns.unsigned_abs());
    if delay_ns >= 0 {
        return length;
    }
    format!(
        "-{length}. Nothing starts before its launch, so the device's clock is skewed against the host's."
    )
}

fn write_call(page: &mut Page, call: &TracedCall) {
    field(page, "Scope", &scope_at(&call.scope, &call.file, call.line));
    if let Some(operator) = &call.operator {
        field(page, "Operator", &operator.to_string());
    }
    let step = call.step.map_or(String::new(), |step| format!(", in step {step}"));
    let (start, duration) = (time(call.start_ns), time(call.duration_ns));
    field(
        page,
        "Call",
        &format!("{} on thread {}, at {start} for {duration}{step}", call.api, call.thread),
    );
    if call.pending {
        field(page, "Ran", "nothing: the launch is pending");
    }
}

fn write_op(page: &mut Page, op: &TracedOp, launch_scope: Option<&ScopePath>) {
    let shape = op.shape.as_ref().map(shape).filter(|shape| !shape.is_empty());
    field(
        page,
        "Ran",
        &(describe(op) + &shape.map_or(String::new(), |shape| format!(", shape {shape}"))),
    );
    if op.class != "launch" || launch_scope != Some(&op.scope) {
        field(page, "Charged to", &format!("{}, class {}", scope_at(&op.scope, "", 0), op.class));
    }
    for site in &op.built_in {
        field(page, "Built in", &scope_at(&site.path, &site.file, site.line));
    }
}

impl TraceBack {
    /// The text form of some trace-backs.
    pub fn to_text(found: &[Self], options: &TextOptions) -> String {
        let mut page = Page::new(options);
        for back in found {
            page.gap();
            page.paragraph(
                BOLD,
                &format!("Correlation {} ({}, {})", back.correlation, back.source, back.label),
            );
            match &back.call {
                Some(call) => write_call(&mut page, call),
                None => field(&mut page, "Call", "none was recorded"),
            }
            if let Some(delay_ns) = back.ops.iter().filter_map(|op| op.queue_delay_ns).min() {
                field(&mut page, "Queue delay", &queue_delay(delay_ns));
            }
            let (shown, rest) = back.ops.split_at(page.limit(OPS).min(back.ops.len()));
            for op in shown {
                write_op(&mut page, op, back.call.as_ref().map(|call| &call.scope));
            }
            if !rest.is_empty() {
                let more = plural(rest.len() as u64, "more operation");
                page.wrap(DIM, "  ", "  ", &format!("… and {more} (--all)"));
            }
            for wait in &back.waited_for {
                let why = match wait.reason {
                    WaitReason::StreamOrder => "ahead on its stream",
                    WaitReason::Event => "through an event",
                    WaitReason::Synchronize => "by synchronising",
                    WaitReason::Inferred => "inferred from their times",
                };
                let id =
                    wait.op.correlation.map_or(String::new(), |id| format!(", correlation {id}"));
                field(&mut page, "Waited for", &format!("{} ({why}{id})", describe(&wait.op)));
            }
        }
        page.finish()
    }
}
