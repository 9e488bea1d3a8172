// What the Rust side sends. Times are nanoseconds from the job's start.

export type Role =
  | "steps" | "path" | "utilisation" | "memory" | "counter" | "projections" | "envelopes"
  | "kernels" | "copies" | "ranges" | "spans" | "marks" | "operators" | "calls";

export type Noun =
  | "scope" | "projection" | "operator" | "step" | "kernel" | "copy" | "memset" | "envelope"
  | "wait" | "launch" | "call" | "path";

export type Cause = "compute" | "copy" | "communication" | "launch" | "host" | "unknown";

export interface Lane {
  role: Role;
  lines: { start: number; end: number };
  peak: number;
  peak_time: number;
  /** The values that a counter's level 0 and its peak stand for. */
  range?: [number, number];
  unit?: string;
}

export interface Track {
  title: string;
  subtitle: string;
  lanes: Lane[];
}

export interface Group {
  rank: number;
  /** Its name, if it is no rank and so goes by that. */
  program: string | null;
  subtitle: string;
  tracks: Track[];
  path: { sentence: string; causes: Record<Cause, number> } | null;
}

export interface Finding {
  rule: string;
  cost_ns: number;
  message: string;
  remedy: string;
  scope?: string[];
  file: string;
  line: number;
  ranks: number[];
  window: { rank: number; start_ns: number; end_ns: number };
}

export interface Scope {
  parent: number | null;
  name: string;
  color: number | null;
  source: string | null;
  calls: number;
  host: number;
  host_self: number;
  ops: number;
  device: number;
  device_self: number;
  cpu: number;
  cpu_self: number;
  sampled: number;
  sampled_self: number;
  backward: number;
  /** Of one call's host time. */
  median: number | null;
  p99: number | null;
  max: number | null;
  /** What it declares, the time that its rates are over, and its share of the device's peak. */
  work: { flops: number; bytes: number; items: number; time: number; roof: number | null } | null;
}

/** The bins divide the span from the shortest run to the longest into equal ratios. */
export interface Distribution {
  min: number;
  max: number;
  bins: number[];
}

export interface Kernel {
  name: string;
  full_name: string;
  kind: string;
  count: number;
  untimed: number;
  sum: number;
  cpu: number;
  median: number;
  p99: number;
  distribution: Distribution;
  shape: { grid: number[]; block: number[] } | null;
  scopes: { path: string[]; count: number; sum_ns: number }[];
  scope_count: number;
}

/** A scope that declares its work, or the calls of an operator that have one shape. */
export interface Point {
  name: string;
  query: string;
  family: string;
  color: number | null;
  rates: {
    time_ns: number;
    flops_per_s: number;
    bytes_per_s: number;
    roof: { share: number; bound: string; data_type: string | null } | null;
  };
}

export interface Roofline {
  /** The longest first. */
  points: Point[];
  /** A peak is of a data type's FLOPs, or of `memory`. */
  peaks: { device: string; peaks: { of: string; per_s: number }[] }[];
}

export interface Overview {
  title: string;
  extent: [number, number];
  totals: { ops: number; sum_ns: number; cpu_ns: number; kernels: number };
  busy: [number, number];
  filter: string;
  warnings: string[];
  notes: string[];
  verdict: "healthy" | "findings" | "inconclusive";
  conclusion: string;
  summary: string[];
  findings: Finding[];
  groups: Group[];
  longest_path: number | null;
  scopes: Scope[];
  operators: Scope[];
  functions: Scope[];
  leads_with_functions: boolean;
  kernels: Kernel[];
  roofline: Roofline;
}

export interface Label {
  name: string;
  noun: Noun;
  color: number | null;
  /** Of a segment of a critical path: its cause, and the first line of the lane that it runs along. */
  cause?: Cause;
  line?: number;
}

export interface Description extends Label {
  full_name: string;
  short_name: string;
  scope: string[];
  /** Of a call, the path of the operator that made it. */
  operator: string[];
  /** Of an operation or a call, the path of the source function that launched or built it. */
  function: string[];
  source: string | null;
  bytes: number | null;
  facts: [string, string][];
}

export interface Place {
  start: number;
  end: number;
  line: number;
  index: number;
}

export interface Links {
  correlation?: string;
  step?: string;
  launch?: {
    api: string;
    thread: string;
    operator: string | null;
    queue_delay: number;
    place: Place | null;
  };
  arguments?: [string, string][];
  /** Of a segment of a critical path: the event whose time it is. */
  owner?: Place;
}

export interface Details {
  place: Place;
  kind: Description;
  links: Links;
}

export interface WireFrame {
  resolution: number;
  labels: Label[];
  lines: [number, number[]][];
}

export interface Embedded {
  overview: Overview;
  frame: WireFrame;
  kinds: Description[];
  links: (Links | null)[][];
}

// What the page makes of it.

/** One line's marks in order of start, as columns. */
export interface Marks {
  length: number;
  start: Float64Array;
  end: Float64Array;
  /** The latest end so far, which never falls even where marks overlap. */
  reach: Float64Array;
  label: Float64Array;
  /** The index of the mark's first event. */
  first: Float64Array;
  count: Float64Array;
  /** Busy time, or in a curve of levels the peak. */
  amount: Float64Array;
  hits: Float64Array;
}

export interface Frame {
  labels: Label[];
  lines: Map<number, Marks>;
  /** The search that `hits` are of. */
  query: string;
}

export interface WindowRequest {
  from: number;
  to: number;
  pixels: number;
  lines: number[];
  query: string;
}

/** Where the page's data comes from: the server, or the file itself. */
export interface Store {
  overview: Overview;
  window(request: WindowRequest): Promise<Frame>;
  details(line: number, index: number): Promise<Details | null>;
  /** The first few operations of a launch. */
  launched(launch: Place): Promise<Details[]>;
  count(query: string): Promise<number>;
  /** The hit after a place, or before it, and its number among the hits. */
  next(query: string, from: Place, back: boolean): Promise<[Place, number] | null>;
}

/** A horizontal strip of the timeline. */
export type Strip = { top: number; height: number } & (
  | { type: "group"; group: Group; index: number; isOpen: boolean }
  | { type: "track"; track: Track }
  | { type: "fold"; count: number }
  | { type: "line"; line: number; track: Track; lane: Lane; caption: string }
);

export type LineStrip = Extract<Strip, { type: "line" }>;
