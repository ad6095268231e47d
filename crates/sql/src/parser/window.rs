//! The `WINDOW` clause.

use super::Parser;
use crate::{CalendarUnit, Error, Result, WindowClause, WindowKind};

const KINDS: [&str; 4] = ["TUMBLING", "HOPPING", "SESSION", "SLIDING"];

impl Parser<'_> {
    pub(super) fn window(&mut self) -> Result<WindowClause> {
        // ksqlDB accepts a name for the window, and never uses it.
        if self.is_name(0) && KINDS.contains(&self.spelling(1)) {
            self.advance();
        }
        let start = self.span();
        // With `SIZE` in days, `TIME ZONE` may still follow; longer units are the calendar's in any case.
        let mut calendar = None;
        let mut kind = if self.eat_phrase("TUMBLING ( SIZE")? {
            calendar = self.written().parse().ok().zip(CalendarUnit::from_word(self.spelling(1)));
            self.tumbling(calendar)?
        } else if self.eat_phrase("HOPPING ( SIZE")? {
            let size = self.duration()?;
            [",", "ADVANCE", "BY"].into_iter().try_for_each(|word| self.expect(word))?;
            WindowKind::Hopping { size, advance: self.duration()? }
        } else if self.eat_phrase("SESSION (")? {
            WindowKind::Session { gap: self.duration()? }
        } else if self.eat_phrase("SLIDING ( SIZE")? {
            WindowKind::Sliding { size: self.duration()? }
        } else {
            self.expected = KINDS.to_vec();
            return Err(self.unexpected());
        };
        let (mut retention, mut grace, mut has_zone) = (None, None, false);
        while self.eat(",") {
            let option = self.span();
            if retention.is_none() && self.eat("RETENTION") {
                retention = Some(self.duration()?);
            } else if grace.is_none() && self.eat_phrase("GRACE PERIOD")? {
                grace = Some(self.duration()?);
            } else if !has_zone && self.eat_phrase("TIME ZONE")? {
                let misplaced = || Error::at(option, "only a TUMBLING window of DAYS, WEEKS or MONTHS has a TIME ZONE");
                let (count, unit) = calendar.ok_or_else(misplaced)?;
                (kind, has_zone) = (WindowKind::Calendar { count, unit, zone: self.string()? }, true);
            } else {
                return Err(self.unexpected());
            }
        }
        self.expect(")")?;
        Ok(WindowClause { kind, retention, grace, span: self.since(start) })
    }

    fn tumbling(&mut self, calendar: Option<(u64, CalendarUnit)>) -> Result<WindowKind> {
        let Some((count, unit)) = calendar.filter(|&(_, unit)| unit != CalendarUnit::Days) else {
            return Ok(WindowKind::Tumbling { size: self.duration()? });
        };
        self.advance();
        self.advance();
        Ok(WindowKind::Calendar { count, unit, zone: "UTC".to_owned() })
    }
}
