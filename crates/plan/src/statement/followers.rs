//! Takes a replaced source's properties to the queries that already use it. Each plan holds a copy of its sources.

use std::sync::Arc;

use crate::{Catalog, Change, Operation, PersistentQuery, QueryKind, Source};

/// A new plan for each query that would behave otherwise with `new`. It keeps the columns that it was planned with.
pub(super) fn followers(catalog: &Catalog, new: &Source) -> Vec<Change> {
    let others = catalog.queries().filter(|query| query.kind == QueryKind::InsertInto || query.target != new.name);
    let next_versions = catalog.next_versions().filter(|query| query.target != new.name);
    let next_versions = next_versions.filter_map(|query| following(catalog, query, new).map(Arc::new));
    let queries = others.filter_map(|query| following(catalog, query, new)).map(Change::put_query);
    queries.chain(next_versions.map(Change::PutNextVersion)).collect()
}

fn following(catalog: &Catalog, query: &PersistentQuery, new: &Source) -> Option<PersistentQuery> {
    query.plan.sources().chain(query.plan.targets()).find(|used| used.name == new.name)?;
    let (mut next, mut decodes_otherwise) = (query.clone(), false);
    for step in &mut next.plan.steps {
        let is_read = matches!(step.operation, Operation::Read { .. });
        let (Operation::Read { source: copy, .. } | Operation::Write { target: copy }) = &mut step.operation else {
            continue;
        };
        if !is_read && catalog.next_version(&query.id).is_some_and(|own| std::ptr::eq(&**own, query)) {
            continue;
        }
        // The others too, since an earlier change to one of them may only matter now.
        let now = if copy.name == new.name { new } else { catalog.find_source(&copy.name)? };
        decodes_otherwise |= is_read
            && (copy.max_ahead, &copy.key_encoding, &copy.value_encoding)
                != (now.max_ahead, &now.key_encoding, &now.value_encoding);
        take_properties(copy, now);
    }
    let moves_dead_letters = |source: &Arc<Source>| {
        query.plan.dead_letter_topic(&source.topic) != next.plan.dead_letter_topic(&source.topic)
    };
    (decodes_otherwise || query.plan.sources().any(moves_dead_letters)).then_some(next)
}

/// All that a replacement may change, but for the columns.
fn take_properties(copy: &mut Arc<Source>, new: &Source) {
    let copy = Arc::make_mut(copy);
    (copy.origin, copy.max_ahead, copy.dead_letter_topic) = (new.origin, new.max_ahead, new.dead_letter_topic.clone());
    (copy.key_encoding, copy.value_encoding) = (new.key_encoding.clone(), new.value_encoding.clone());
}
