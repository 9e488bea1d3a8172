// A tree of scopes, operators or functions, which the table and the flame graph share.

/** @import { Label, Overview, Scope } from "./types" */

/** @typedef {{ id: number, scope: Scope, label: Label, parent: Branch | null, children: Branch[] }} Branch */
/** @typedef {{ name: string, title: string, total: (scope: Scope) => number, self: (scope: Scope) => number }} Metric */

/** The figures of a row that include those of the rows under it, and the figures that don't. */
const INCLUSIVE = /** @type {const} */ (["host", "sampled", "ops", "device", "cpu", "backward"]);
const EXCLUSIVE = /** @type {const} */ (["calls", "host_self", "sampled_self", "device_self", "cpu_self"]);

/** @type {Scope} */
const BLANK = {
  parent: -1, name: "", color: null, source: null, calls: 0, ops: 0, median: null, p99: null, max: null, backward: 0, work: null,
  host: 0, host_self: 0, sampled: 0, sampled_self: 0, device: 0, device_self: 0, cpu: 0, cpu_self: 0,
};

/**
 * The kinds of time that a tree has, and host time if it has none. Time on a GPU and on a CPU
 * stream never share a total.
 * @param {Branch} root
 */
export function metricsOf({ scope: all }) {
  /** @type {Metric[]} */
  const metrics = [
    { name: "Device", title: "Device time", total: (s) => s.device - s.cpu, self: (s) => s.device_self - s.cpu_self },
    { name: all.device > all.cpu ? "CPU streams" : "Device", title: "Time on CPU streams", total: (s) => s.cpu, self: (s) => s.cpu_self },
    { name: "Host", title: "Host time", total: (s) => s.host, self: (s) => s.host_self },
    { name: "Sampled", title: "CPU time, estimated from samples", total: (s) => s.sampled, self: (s) => s.sampled_self },
  ];
  const present = metrics.filter(({ total }) => total(all) > 0);
  return present.length > 0 ? present : [metrics[2]];
}

/**
 * @param {number} id
 * @param {Scope} scope
 * @param {Branch | null} parent
 * @param {number | null} color
 */
function addBranch(id, scope, parent, color) {
  /** @type {Branch} */
  const branch = { id, scope, parent, children: [], label: { name: scope.name, noun: "scope", color } };
  parent?.children.push(branch);
  return branch;
}

/** @param {Branch} branch Whether it stands for the whole job, or for the work outside every scope. */
export const isMadeUp = (branch) => branch.scope.parent === -1;

/**
 * The root, which is the whole job. Work outside every scope is a child of its own, so that the
 * children's device times add up to the job's.
 * @param {Scope[]} scopes
 * @param {Overview["totals"]} totals
 * @param {string} outside The name of that child.
 */
export function growTree(scopes, totals, outside) {
  const grey = 0x808080;
  /** @param {"ops" | "device" | "cpu" | "host" | "sampled"} key */
  const inScopes = (key) => scopes.reduce((sum, scope) => sum + (scope.parent === null ? scope[key] : 0), 0);
  const all = { ops: totals.ops, device: totals.sum_ns, cpu: totals.cpu_ns };
  const root = addBranch(-1, { ...BLANK, ...all, name: "all", host: inScopes("host"), sampled: inScopes("sampled") }, null, grey);

  /** @type {Branch[]} */
  const branches = [];
  for (const scope of scopes) {
    branches.push(addBranch(branches.length, scope, scope.parent === null ? root : branches[scope.parent], scope.color));
  }
  const [ops, device, cpu] = [all.ops - inScopes("ops"), all.device - inScopes("device"), all.cpu - inScopes("cpu")];
  if (ops > 0) {
    addBranch(branches.length, { ...BLANK, name: outside, ops, device, cpu, device_self: device, cpu_self: cpu }, root, grey);
  }
  return root;
}

/**
 * The branch's ancestors under the root, and then itself.
 * @param {Branch} branch
 */
export function lineage(branch) {
  const line = [];
  for (let at = branch; at.parent; at = at.parent) line.unshift(at);
  return line;
}

/** @param {Branch} branch */
export const pathOf = (branch) => lineage(branch).map((at) => at.scope.name).join("/");

/**
 * @param {Branch} branch
 * @returns {Branch[]} It and everything under it.
 */
export const descendants = (branch) => [branch, ...branch.children.flatMap(descendants)];

/**
 * One row for each name, wherever it occurs. A name's time under itself, as in recursion, counts once.
 * Percentiles can't be added, so a name with several paths has only its longest call.
 * @param {Branch} root
 */
export function flatten(root) {
  /** @type {Map<string, Branch>} */
  const byName = new Map();
  /** @type {Set<string>} The names above the branch that is being added. */
  const above = new Set();
  /** @param {Branch} branch */
  const add = (branch) => {
    const { scope } = branch;
    const [all, isOutermost] = [byName.get(scope.name)?.scope, !above.has(scope.name)];
    if (all) {
      for (const key of [...EXCLUSIVE, ...(isOutermost ? INCLUSIVE : [])]) all[key] += scope[key];
      Object.assign(all, { median: null, p99: null, max: Math.max(all.max ?? 0, scope.max ?? 0) });
      if (isOutermost) all.work = addWork(all.work, scope.work);
    } else {
      byName.set(scope.name, { ...branch, scope: { ...scope }, parent: root, children: [] });
    }
    above.add(scope.name);
    branch.children.forEach(add);
    if (isOutermost) above.delete(scope.name);
  };
  root.children.forEach(add);
  return [...byName.values()];
}

/**
 * @param {Scope["work"]} a
 * @param {Scope["work"]} b
 * @returns {Scope["work"]}
 */
function addWork(a, b) {
  if (!a || !b) return a ?? b;
  const time = a.time + b.time;
  const roof = a.roof !== null && b.roof !== null ? (a.roof * a.time + b.roof * b.time) / time : null;
  return { flops: a.flops + b.flops, bytes: a.bytes + b.bytes, items: a.items + b.items, time, roof };
}
