//! The rows of a table that no query holds, from all the changes in its topic.

use freshet_plan::Keys;
use freshet_state::OrderedId;
use freshet_types::Timestamp;
use freshet_types::codec::{read_row, write_row};
use freshet_types::key_codec::time_key;

use crate::operator::{Next, Operator, Side, until_enough};
use crate::paging::Entries;
use crate::row::joined;
use crate::{Result, Row, Task};

pub(super) struct Latest {
    pub keys: Vec<Keys>,
    /// By key and window.
    pub rows: OrderedId,
}

impl Operator for Latest {
    fn process<'a>(&'a self, row: Row<'a>, _: Side, next: Next<'a>, task: &mut Task) -> Result<()> {
        let key = row.present_key().map(|key| task.key_bytes(key, next.arena));
        let Some(mut key) = key.filter(|key| self.keys.iter().any(|wanted| wanted.contains(key))) else {
            return Ok(());
        };
        if let Some(window) = row.window {
            key = joined(key, [window.start, window.end].map(time_key).as_flattened(), next.arena);
        }
        let (mut rows, stored) = (task.state.ordered(self.rows).group(b""), &mut task.buffers.value);
        stored.clear();
        match row.values {
            Some(values) => {
                write_row(values, stored);
                rows.put(key, stored);
            }
            None => rows.delete(key),
        }
        Ok(())
    }

    fn finish(&self, _: Side, next: Next, task: &mut Task) -> Result<()> {
        until_enough(Entries::all(self.rows, b"").visit_all(task, |_, mut stored, arena, task| {
            next.using(arena).emit(Row::new(None, Timestamp(0), Some(read_row(&mut stored, arena)?)), task)
        }))?;
        next.finish(task)
    }
}
