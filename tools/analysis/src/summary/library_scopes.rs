//! The samples in scopes that a library opens, as candle's models do.
//!
//! The user made one call into the library, so folding gives every such sample the same function.
//! These samples are divided where their stacks part instead, which is usually in the function that
//! opened the scope.

use kernscope_model::join::{FunctionNode, Joined, ScopeNode, ScopeTree};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::stats::add;

/// By scope and function, the sampled time.
pub(super) type ByScope = FxHashMap<ScopeNode, FxHashMap<FunctionNode, u64>>;

/// The scopes that were declared in a crate which has none of the user's functions.
pub(super) fn find(joined: &Joined) -> FxHashSet<ScopeNode> {
    let (functions, scopes) = (&joined.functions, &joined.scopes);
    let own = functions.nodes().filter(|&node| !functions.is_library(node));
    let own: FxHashSet<_> = own.map(|node| crate_of(&functions.site(node).module)).collect();
    let is_library = |name: &str| !name.is_empty() && !own.contains(name);
    scopes.nodes().filter(|&node| is_library(crate_of(&scopes.site(node).module))).collect()
}

fn crate_of(module: &str) -> &str {
    module.split("::").next().unwrap_or(module)
}

/// Divides the samples of `scopes` among the functions of the tree that it returns.
pub(super) fn divide(
    joined: &Joined,
    scopes: &FxHashSet<ScopeNode>,
) -> (ScopeTree<FunctionNode>, ByScope) {
    let (tree, mut samples) = joined.samples_inside_libraries();
    samples.retain(|sample| scopes.contains(&sample.scope));

    // The stacks of a scope's children pass through the function that opened it, so they count too.
    let mut forks = FxHashMap::default();
    for sample in samples.iter().filter(|sample| sample.function != FunctionNode::ROOT) {
        for scope in joined.scopes.ancestors(sample.scope) {
            let fork = forks.entry(scope).or_insert(sample.function);
            *fork = tree.common_ancestor(*fork, sample.function);
        }
    }
    let mut by_scope = ByScope::default();
    for sample in samples {
        let fork = forks.get(&sample.scope);
        let callee = tree.ancestors(sample.function).take_while(|node| Some(node) != fork).last();
        let by_function = by_scope.entry(sample.scope).or_default();
        add(by_function.entry(callee.unwrap_or(sample.function)).or_default(), sample.cpu_ns);
    }
    (tree, by_scope)
}
