//! One client that has logged in: its messages, in order, and what lasts between them.

mod control;
mod copy_in;
mod delivery;
mod extended;
mod held;
mod portal;

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_types::Arena;
use pgwire::messages::PgWireFrontendMessage as Incoming;
use pgwire::messages::response::{EmptyQueryResponse, ReadyForQuery, TransactionStatus};

use self::extended::Prepared;
use self::held::Held;
use self::portal::Portal;
use crate::cancel::Cancellation;
use crate::error::{Error, Result, code};
use crate::settings::PgSettings;
use crate::statement::{Context, Statement};
use crate::transaction::Transaction;
use crate::wire::Wire;

/// A longer statement is read on a thread that may block.
const MAX_INLINE_BYTES: usize = 4096;

pub(crate) struct Connection {
    wire: Wire,
    context: Context,
    /// What `RESET ALL` goes back to: Postgres's parameters, and Freshet's settings.
    at_startup: (PgSettings, BTreeMap<String, String>),
    cancellation: Cancellation,
    statements: Held<Prepared>,
    /// A cursor is a portal too.
    portals: Held<Portal>,
    transaction: Option<Transaction>,
    phase: Phase,
    /// For one row at a time.
    arena: Arena,
    body: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The last message sent was `ReadyForQuery`.
    Ready,
    Working,
    /// A message of the extended protocol has failed, so those up to the next `Sync` are skipped.
    Skipping,
}

impl Connection {
    pub fn new(wire: Wire, context: Context, cancellation: Cancellation) -> Connection {
        let limit = context.gate.engine().settings().limits.request_bytes;
        Connection {
            wire,
            at_startup: (context.settings.clone(), context.session.properties.clone()),
            context,
            cancellation,
            statements: Held::new("prepared statements", limit),
            portals: Held::new("portals and cursors", limit),
            transaction: None,
            phase: Phase::Ready,
            arena: Arena::new(),
            body: Vec::new(),
        }
    }

    pub async fn serve(mut self) {
        let gate = self.context.gate.clone();
        let outcome = tokio::select! {
            biased;
            () = gate.stopping() => Err(Error::new(code::SHUTDOWN, "the server is shutting down")),
            outcome = self.converse() => outcome,
        };
        self.portals.retain(|_| false);
        self.wire.close(outcome.err()).await;
    }

    async fn converse(&mut self) -> Result<()> {
        self.say_ready();
        loop {
            let message = self.wire.receive().await?;
            if self.phase == Phase::Ready {
                self.cancellation.forget_requests();
                self.phase = Phase::Working;
            }
            let ends_batch = matches!(message, Incoming::Query(_) | Incoming::Sync(_));
            let outcome = match message {
                Incoming::Terminate(_) => return Ok(()),
                Incoming::Sync(_) => Ok(()),
                _ if self.phase == Phase::Skipping => continue,
                Incoming::Query(query) => self.run_script(&query.query).await,
                Incoming::Parse(parse) => self.parse(parse).await,
                Incoming::Bind(bind) => self.bind(bind),
                Incoming::Describe(describe) => self.describe(describe).await,
                Incoming::Execute(execute) => self.execute(execute).await,
                Incoming::Close(close) => self.close(close),
                Incoming::Flush(_) => self.wire.flush().await,
                // They were on their way when a `COPY` failed.
                Incoming::CopyData(_) | Incoming::CopyDone(_) | Incoming::CopyFail(_) => Ok(()),
                _ => Err(Error::violation("this message belongs to a login").fatal()),
            };
            match outcome {
                Err(error) if error.is_fatal => return Err(error),
                Err(error) => {
                    self.wire.send(error.into_message());
                    self.phase = Phase::Skipping;
                }
                Ok(()) => {}
            }
            if ends_batch {
                self.say_ready();
            }
        }
    }

    fn say_ready(&mut self) {
        if self.transaction.is_none() {
            self.end_transaction();
        }
        let status = if self.transaction.is_some() { TransactionStatus::Transaction } else { TransactionStatus::Idle };
        self.wire.send(ReadyForQuery::new(status));
        self.phase = Phase::Ready;
    }

    fn end_transaction(&mut self) -> Option<Transaction> {
        self.portals.retain(|portal| portal.outlives_transaction);
        self.context.settings.end_transaction();
        self.transaction.take()
    }

    /// The simple protocol. Each statement is run before the next is read.
    async fn run_script(&mut self, script: &str) -> Result<()> {
        let (spans, mut before, mut counted) = (freshet_sql::split(script), 0, 0);
        if spans.is_empty() {
            self.wire.send(EmptyQueryResponse::new());
        }
        for span in spans {
            before += script[std::mem::replace(&mut counted, span.start)..span.start].chars().count();
            let statement = self.read(&script[span.range()], before, Vec::new()).await?;
            if !statement.parameters.is_empty() {
                return Err(Error::new(code::UNKNOWN_PARAMETER, "the statement has a parameter, and no value for it"));
            }
            let mut portal = Portal::new(statement, Vec::new(), Vec::new());
            if let Some(columns) = self.columns_of(&mut portal).await? {
                self.wire.send(columns.description(&[]));
            }
            self.run(&mut portal, None).await?;
            if self.wire.is_full() {
                self.wire.flush().await?;
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    async fn read(&mut self, written: &str, before: usize, declared: Vec<u32>) -> Result<Arc<Statement>> {
        self.check_login()?;
        let statement = if written.len() <= MAX_INLINE_BYTES {
            Statement::read(written, before, &declared, &self.context)?
        } else {
            let written = written.to_owned();
            self.context.blocking(move |context| Statement::read(&written, before, &declared, &context)).await?
        };
        Ok(Arc::new(match statement.has_guesses() {
            true => self.context.blocking(move |context| Ok(statement.settle(&context))).await?,
            false => statement,
        }))
    }

    /// A connection lasts longer than a token, and than a line of the password file.
    fn check_login(&mut self) -> Result<()> {
        let caller = self.context.gate.caller(&self.context.visitor);
        self.context.session.caller = caller.map_err(|refusal| Error::from(refusal).fatal())?;
        Ok(())
    }
}
