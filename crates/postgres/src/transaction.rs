//! `BEGIN` to `COMMIT`. Each write takes effect at once, so all that a transaction must know is whether it has written.

use crate::error::{Error, Result, code};

const MAX_SAVEPOINTS: usize = 100;

#[derive(Default)]
pub(crate) struct Transaction {
    /// `None` if the transaction does not say.
    pub is_read_only: Option<bool>,
    writes: u64,
    /// Each with the writes before it.
    savepoints: Vec<(String, u64)>,
}

impl Transaction {
    pub fn note_write(&mut self) {
        self.writes += 1;
    }

    pub fn roll_back(&self) -> Result<()> {
        self.check_no_write_since(0)
    }

    pub fn save(&mut self, name: &str) -> Result<()> {
        if self.savepoints.len() >= MAX_SAVEPOINTS {
            return Err(Error::new(
                code::LIMIT_REACHED,
                format!("a transaction has {MAX_SAVEPOINTS} savepoints at most"),
            ));
        }
        self.savepoints.push((name.to_owned(), self.writes));
        Ok(())
    }

    pub fn release(&mut self, name: &str) -> Result<()> {
        self.find(name).map(|position| self.savepoints.truncate(position))
    }

    pub fn roll_back_to(&mut self, name: &str) -> Result<()> {
        let position = self.find(name)?;
        self.savepoints.truncate(position + 1);
        self.check_no_write_since(self.savepoints[position].1)
    }

    fn find(&self, name: &str) -> Result<usize> {
        let found = self.savepoints.iter().rposition(|(known, _)| known == name);
        found.ok_or_else(|| Error::new(code::UNKNOWN_SAVEPOINT, format!("there is no savepoint {name}")))
    }

    fn check_no_write_since(&self, writes: u64) -> Result<()> {
        match self.writes == writes {
            true => Ok(()),
            false => Err(Error::unsupported("ROLLBACK cannot undo a write: each took effect when its statement ran")),
        }
    }
}
