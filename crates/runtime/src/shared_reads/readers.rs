//! The clients that one worker reads with. Each is made when it is first needed.

use std::sync::Arc;

use freshet_log::{InputId, Log, Reader, Result, TopicPartition, Waker};
use freshet_types::Offset;

use crate::pool::{Jobs, Kind};

/// At how many places a worker can read one partition.
pub(super) const READERS: usize = 4;

pub(super) struct Readers {
    log: Arc<dyn Log>,
    jobs: Jobs,
    /// Each with its number of inputs.
    open: [Option<(Box<dyn Reader>, usize)>; READERS],
}

impl Readers {
    pub fn new(log: Arc<dyn Log>, jobs: Jobs) -> Readers {
        Readers { log, jobs, open: Default::default() }
    }

    pub fn open_input(&mut self, number: usize, at: &TopicPartition, from: Offset, waker: Waker) -> Result<InputId> {
        let (reader, inputs) = match &mut self.open[number] {
            Some(open) => open,
            none => none.insert((self.log.reader(Arc::new(|| {}))?, 0)),
        };
        reader.open_input_waking(at, from, Some(waker)).inspect(|_| *inputs += 1)
    }

    pub fn close_input(&mut self, number: usize, input: InputId) {
        let (reader, inputs) = self.open[number].as_mut().expect("a reader with an input is open");
        *inputs -= 1;
        if let Err(error) = reader.close_input(input) {
            tracing::debug!("cannot close an input: {error}");
        }
    }

    /// It must have an input.
    pub fn get(&mut self, number: usize) -> &mut dyn Reader {
        &mut *self.open[number].as_mut().expect("a reader with an input is open").0
    }

    /// Closes those with no input.
    pub fn tend(&mut self) {
        for open in &mut self.open {
            // Closing waits for the client's threads.
            open.take_if(|(_, inputs)| *inputs == 0)
                .into_iter()
                .for_each(|it| self.jobs.do_later(Kind::Errand, || drop(it)));
            open.iter_mut().for_each(|(reader, _)| reader.tend());
        }
    }
}
