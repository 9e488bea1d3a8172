//! A tiny StableHLO builder. Each op takes its name from the current scope and its caller's line.

use std::fmt::Write;

use kernscope::program::Builder;
use kernscope_xla::{Marker, loc};

/// An `f32` matrix in a [`Graph`].
#[derive(Clone)]
pub struct Value {
    name: String,
    pub shape: [usize; 2],
}

impl Value {
    fn ty(&self) -> String {
        format!("tensor<{}x{}xf32>", self.shape[0], self.shape[1])
    }
}

pub struct Graph {
    name: &'static str,
    build: Builder,
    markers: bool,
    parameters: Vec<String>,
    body: String,
    values: usize,
}

impl Graph {
    /// Begins a program. Scopes that are open now are no part of its ops' names.
    pub fn new(name: &'static str, markers: bool) -> Self {
        let build = Builder::new(name);
        Self { name, build, markers, parameters: Vec::new(), body: String::new(), values: 0 }
    }

    pub fn parameter(&mut self, shape: [usize; 2]) -> Value {
        let value = Value { name: format!("%arg{}", self.parameters.len()), shape };
        self.parameters.push(format!("{}: {}", value.name, value.ty()));
        value
    }

    #[track_caller]
    pub fn dot(&mut self, a: &Value, b: &Value) -> Value {
        let operands = format!("{}, {}, contracting_dims = [1] x [0]", a.name, b.name);
        self.op("dot_general", &operands, &[a, b], [a.shape[0], b.shape[1]])
    }

    /// Repeats a row.
    #[track_caller]
    pub fn broadcast(&mut self, row: &Value, shape: [usize; 2]) -> Value {
        self.op("broadcast_in_dim", &format!("{}, dims = [0, 1]", row.name), &[row], shape)
    }

    #[track_caller]
    pub fn add(&mut self, a: &Value, b: &Value) -> Value {
        self.op("add", &format!("{}, {}", a.name, b.name), &[a, b], a.shape)
    }

    #[track_caller]
    pub fn tanh(&mut self, x: &Value) -> Value {
        self.op("tanh", &x.name, &[x], x.shape)
    }

    /// Builds `body` on `input`, between markers if this graph has them.
    #[track_caller]
    pub fn timed(&mut self, input: &Value, body: impl FnOnce(&mut Self, &Value) -> Value) -> Value {
        if !self.markers {
            return body(self, input);
        }
        let marker = Marker::new(&self.build.place());
        let input = self.push(&marker.begin(&[(&input.name, &input.ty())]), input.shape);
        let output = body(self, &input);
        self.push(&marker.end(&[(&output.name, &output.ty())]), output.shape)
    }

    /// The program's text.
    pub fn finish(self, result: &Value) -> String {
        let (name, parameters, body) = (self.name, self.parameters.join(", "), self.body);
        let (value, ty) = (&result.name, result.ty());
        format!(
            "module @{name} {{\n  func.func @main({parameters}) -> {ty} {{\n\
             {body}    return {value} : {ty}\n  }}\n}}\n"
        )
    }

    #[track_caller]
    fn op(&mut self, op: &str, operands: &str, inputs: &[&Value], shape: [usize; 2]) -> Value {
        let inputs = inputs.iter().map(|input| input.ty()).collect::<Vec<_>>().join(", ");
        let output = Value { name: String::new(), shape }.ty();
        let location = loc(&self.build.place(), op);
        self.push(&format!("stablehlo.{op} {operands} : ({inputs}) -> {output} {location}"), shape)
    }

    fn push(&mut self, op: &str, shape: [usize; 2]) -> Value {
        let name = format!("%{}", self.values);
        self.values += 1;
        let _ = writeln!(self.body, "    {name} = {op}");
        Value { name, shape }
    }
}
