//! One client that waits for records on behalf of all idle readers, which would otherwise each ask many times a second.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use freshet_types::Offset;
use parking_lot::Mutex;

use super::KafkaSettings;
use super::native::{Client, Fetcher, Notice};
use super::settings::Role;
use crate::{Batch, Result, TopicPartition, Waker};

/// Its fetches name every idle partition. A record ends the wait at once, so only a watch that has just begun is delayed.
const SHORTEST_FETCH_WAIT: Duration = Duration::from_millis(200);

pub(super) struct Lookout {
    settings: KafkaSettings,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Only those with no news yet. A client fetches a partition once at a time.
    posts: HashMap<TopicPartition, (Arc<Post>, Fetcher)>,
    /// Made when it is first needed.
    client: Option<Client>,
}

/// Those who wait at one offset of one partition.
#[derive(Default)]
struct Post {
    position: Offset,
    /// Something has arrived, though perhaps only word that nothing has.
    is_stirred: AtomicBool,
    wakers: Mutex<Vec<Waker>>,
}

pub(super) struct Watch {
    at: TopicPartition,
    post: Arc<Post>,
    waker: Waker,
    lookout: Arc<Lookout>,
}

impl Lookout {
    pub fn new(settings: &KafkaSettings) -> Arc<Lookout> {
        Arc::new(Lookout { settings: settings.clone(), state: Mutex::default() })
    }

    /// Calls `waker` when there may be news from `position` on. `None` if the reader must go on looking by itself.
    /// Waits for no broker.
    pub fn watch(self: &Arc<Self>, at: &TopicPartition, position: Offset, waker: &Waker) -> Option<Watch> {
        let mut state = self.state.lock();
        let post = match state.quiet_post(at) {
            Some(post) => Some(post).filter(|post| post.position == position)?,
            None => self.open_post(&mut state, at, position)?,
        };
        post.wakers.lock().push(waker.clone());
        Some(Watch { at: at.clone(), post, waker: waker.clone(), lookout: self.clone() })
    }

    fn connect(&self) -> Result<Client> {
        let readers_wait = self.settings.duration(Role::Reader, "fetch.wait.max.ms")?.unwrap_or_default();
        let mut config = self.settings.config(Role::Reader)?;
        config.native.set("fetch.wait.max.ms", readers_wait.max(SHORTEST_FETCH_WAIT).as_millis().to_string());
        Client::consumer(&config)
    }

    fn open_post(&self, state: &mut State, at: &TopicPartition, position: Offset) -> Option<Arc<Post>> {
        let client = match &mut state.client {
            Some(client) => client,
            none => none.insert(self.connect().ok()?),
        };
        // Its reports of connections would pile up.
        client.serve(Duration::ZERO);
        let post = Arc::new(Post { position, ..Post::default() });
        let stirred = post.clone();
        let fetcher = Fetcher::start(client.topic(&at.topic).ok()?, at, position, Arc::new(move || stirred.stir()));
        state.posts.insert(at.clone(), (post.clone(), fetcher.ok()?));
        Some(post)
    }
}

impl State {
    /// The post at this partition, unless it has news, which ends it.
    fn quiet_post(&mut self, at: &TopicPartition) -> Option<Arc<Post>> {
        let (post, fetcher) = self.posts.get_mut(at)?;
        if post.is_stirred.swap(false, Ordering::AcqRel) {
            let mut batch = Batch::default();
            let is_news = |notice: &Notice| !matches!(notice, Notice::End(end) if *end == post.position);
            if fetcher.drain_into(&mut batch).iter().any(is_news)
                || !batch.is_empty()
                || fetcher.position().is_some_and(|past_markers| past_markers > post.position)
            {
                post.stir();
                self.posts.remove(at);
                return None;
            }
        }
        Some(post.clone())
    }
}

impl Post {
    fn stir(&self) {
        self.is_stirred.store(true, Ordering::Release);
        self.wakers.lock().iter().for_each(|wake| wake());
    }
}

impl Watch {
    /// Whether there is a record, a transaction's marker or an error. Ask once after the watch begins, and when woken.
    pub fn has_news(&self) -> bool {
        self.post.is_stirred.load(Ordering::Acquire)
            && self.lookout.state.lock().quiet_post(&self.at).is_none_or(|post| !Arc::ptr_eq(&post, &self.post))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut state = self.lookout.state.lock();
        let is_deserted = {
            let mut wakers = self.post.wakers.lock();
            if let Some(own) = wakers.iter().position(|waker| Arc::ptr_eq(waker, &self.waker)) {
                wakers.swap_remove(own);
            }
            wakers.is_empty()
        };
        if is_deserted && state.posts.get(&self.at).is_some_and(|(post, _)| Arc::ptr_eq(post, &self.post)) {
            state.posts.remove(&self.at);
        }
    }
}
